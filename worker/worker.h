// What a training process links to tell derail where it is and to run collectives with its peers.
//
// Outside derail the same calls work for a job of one rank: points do nothing, and so do collectives.
// Points may be called from any thread, collectives from one thread at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "derail/core/clock.h"
#include "derail/inject/interrupted.h"
#include "derail/worker/errors.h"

namespace derail {

struct NamedValue {
  std::string_view name;
  double value;
};

// No value means to wait for as long as the peers live.
using Timeout = std::optional<Duration>;

class Worker {
 public:
  // Connects on the first call. Throws an Error if derail started the process and cannot be reached.
  static Worker& current();

  bool is_supervised() const;
  const std::string& task() const;
  int rank() const;
  int world_size() const;
  int attempt() const;
  bool is_chief() const { return rank() == 0; }

  // Points. A fault that is due fires inside the call, so any of them may throw Interrupted or not return.
  void step(int64_t finished_step, std::initializer_list<NamedValue> values = {});
  void epoch(int64_t beginning_epoch);
  void point(std::string_view name);
  void point(std::string_view name, std::span<float> buffer);  // `nan` and `bit-flip` may change it.
  void saved(int64_t step);    // The checkpoint of `step` is complete. Also the point "saved".
  void resumed(int64_t step);  // The state of `step` has been restored. Also the point "resumed".

  // Adds a value to those that the next `step` reports.
  void report(std::string_view name, double value);

  // Offers a part of the job's state under a name, in place of any earlier offer of that name. When derail
  // looks for lost state, it reads the bytes within `step` and `saved`, and compares and may overwrite them
  // within `resumed`. They have to stay where they are until an empty span withdraws them.
  void state(std::string_view name, std::span<std::byte> bytes);

  // Collectives. Every rank has to make the same calls in the same order. They throw PeerLost,
  // CollectiveTimeout or CollectiveMismatch, after which the data is unspecified and they can be used again.
  void barrier(Timeout timeout = {});

  // Sums in the order of the ranks, so that every rank and every run gets the same bits. Integers wrap.
  void all_reduce(std::span<float> values, Timeout timeout = {});
  void all_reduce(std::span<double> values, Timeout timeout = {});
  void all_reduce(std::span<int32_t> values, Timeout timeout = {});
  void all_reduce(std::span<int64_t> values, Timeout timeout = {});

  void broadcast(std::span<std::byte> bytes, int root = 0, Timeout timeout = {});

  // Becomes the task that these variables describe. For a test that plays a task in its own process, while
  // no other thread uses the library.
  void reconnect(const std::function<std::string(const std::string&)>& variable);

 private:
  struct State;

  Worker();
  ~Worker();

  std::unique_ptr<State> state_;
};

}  // namespace derail
