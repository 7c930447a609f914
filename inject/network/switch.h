// Decides what becomes of each frame between two tasks. It does no I/O, and is for one thread at a time.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <random>
#include <set>

#include "derail/inject/network/frame.h"
#include "derail/inject/victim.h"

namespace derail {

struct Rng : std::mt19937_64 {
  explicit Rng(uint64_t value) : std::mt19937_64(value) {}
};

class Switch {
 public:
  // One fault on one task.
  struct Rule {
    int fault = 0;  // Its place in the job's list.
    int rank = 0;
    std::set<int> peers;
    NetworkFault effect;
  };
  struct Listener {
    std::function<void(int rank, std::string_view frame)> send;
    std::function<void(const Rule&, const Flow&)> on_felt;  // At the first traffic that a rule affects.
  };

  Switch(Listener listener, uint64_t seed) : listener_(std::move(listener)), random_(seed) {}

  void add(Rule rule);
  void remove(int fault, int rank);

  void take(std::string_view frame);

  // Sends the delayed frames that are due, and says when the next is.
  std::optional<Clock::time_point> send_due();

 private:
  struct Active : Rule {
    bool was_felt = false;
    std::map<Flow, std::deque<std::string>> lost;  // The last few, for when a partition heals.

    bool applies_to(const Flow& flow) const;
  };
  // One direction of an open TCP connection.
  struct Stream {
    uint32_t next = 0;  // The sequence number that a reset must have.
    bool is_closed = false;
    bool was_reset = false;
  };

  void note_felt(Active& rule, const Flow& flow) const;
  bool refuse(const Packet& packet);
  void deliver(const Packet& packet, std::string_view frame);

  Listener listener_;
  Rng random_;
  std::list<Active> rules_;
  std::map<Flow, Stream> streams_;
  std::multimap<Clock::time_point, std::string> delayed_;
  size_t delayed_bytes_ = 0;
  std::map<std::pair<int, int>, Clock::time_point> busy_until_;  // So that no frame overtakes another.
};

}  // namespace derail
