// The collectives of a job that spans nodes. The coordinator holds them, with the same rules and the same
// order of sums as worker/barrier.h. It does no I/O.
#pragma once

#include <functional>
#include <map>

#include "derail/core/collective.h"
#include "derail/core/history.h"

namespace derail {

class BarrierCoordinator {
 public:
  // Gets the bytes for one rank or for all, which begin with a protocol::Departure.
  using Answer = std::function<void(std::optional<int> rank, const std::string& bytes)>;

  BarrierCoordinator(const std::vector<TaskInfo>& tasks, Answer answer);

  // What a member has sent, which begins with a protocol::Arrival.
  void on_message(const std::string& bytes);

  void on_started(int rank, int attempt);
  void on_back(int rank);  // Within its attempt.
  void on_ended(int rank, const std::string& fate);

  // The collective in which it waits, if any.
  std::string awaited_by(int rank) const;

 private:
  struct Member {
    std::string name;
    int attempt = -1;
    uint64_t known_losses = 0;
    bool is_gone = false;
    std::string fate;
  };
  struct Waiter {
    Operation operation;
    std::string data;
  };

  void fail(int rank, const CollectiveFailure& failure);
  void report_loss(int rank);
  void time_out(int rank);
  void report_mismatch();
  void complete();

  Answer answer_;
  std::vector<Member> members_;
  std::map<int, Waiter> waiting_;
  uint64_t losses_ = 0;
  size_t gone_ = 0;
  int first_lost_ = 0;
};

}  // namespace derail
