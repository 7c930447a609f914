// A cluster that keeps its processes between calls, for tests that cannot afford to start them each time.
#pragma once

#include <poll.h>

#include <mutex>

#include "derail/testing/cluster.h"

namespace derail::testing {

// It starts at its first call, so it may be a global. A task that uses such a pool gets one of its own.
// Calls from several threads take turns.
class Pool {
 public:
  // `initializer` runs once in each process. `options.timeout` applies to each call.
  explicit Pool(ClusterSpec spec, std::optional<Task> initializer = {}, Options options = {});
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  // Calls the function in every task, and returns the values in the order of the ranks.
  //
  // After a TaskThrew the pool goes on with the same processes, unless others wait for the thrower at a
  // collective. After a death or a time-out it is shut down, and the next call starts it afresh.
  template <typename Function, typename... Arguments>
  auto run(Function function, const Arguments&... arguments) {
    [[maybe_unused]] const std::vector<internal::ReturnValue> returned = call(Task(function, arguments...));
    using Value = internal::Returned<Function, Arguments...>;
    if constexpr (!std::is_void_v<Value>) {
      std::vector<Value> values;
      for (const internal::ReturnValue& each : returned) values.push_back(each.as<Value>());
      return values;
    }
  }

  // Kills the processes, and never waits for them to finish anything. Unless the program is exiting, a
  // finding that no call has reported fails the running test.
  void shut_down();

 private:
  struct Session;

  std::vector<internal::ReturnValue> call(const Task& task);
  void start();
  std::vector<internal::ReturnValue> exchange(const Task& task);
  bool await(std::vector<pollfd>& watched, Clock::time_point deadline);
  [[noreturn]] void give_up_after_a_death();
  [[noreturn]] void give_up_waiting(const std::vector<Thrown>& exceptions);

  ClusterSpec spec_;
  std::optional<Task> initializer_;
  Options options_;
  Duration timeout_;
  std::mutex mutex_;
  std::unique_ptr<Session> session_;
};

}  // namespace derail::testing
