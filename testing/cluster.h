// A cluster of processes that a test starts, breaks and asserts on. docs/testing.md is the guide.
//
// One thread at a time may use a Cluster. Misuse throws an InputError. Whatever happens to the test's
// process, no task outlives it.
#pragma once

#include <memory>
#include <set>

#include "derail/core/files.h"
#include "derail/inject/fault.h"
#include "derail/supervisor/restart_policy.h"
#include "derail/testing/result.h"
#include "derail/testing/shared.h"

namespace derail {
class HostedRun;
struct Role;
struct TaskStatus;
}  // namespace derail

namespace derail::testing {

// The tasks are chief-0, worker-0, worker-1, ..., ps-0, ... and evaluator-0, and are ranked in that order.
struct ClusterSpec {
  int chief = 0;
  int workers = 0;
  int ps = 0;
  int evaluator = 0;
};

// The names and meanings are those of a scenario file.
struct Options {
  std::vector<Fault> faults;
  RestartPolicy restart = RestartPolicy::none;
  int max_restarts = 3;
  Timeout timeout;  // From the start, whether or not anybody joins.
  Timeout hang_timeout;
  Timeout start_timeout;
  Duration grace = std::chrono::seconds(3);
  std::optional<std::string> progress;
  std::map<std::string, std::string> environment;

  // With any of the first four, the tasks run in a fresh folder: a copy of `source`, or an empty one.
  // Otherwise they run in the test's own.
  Path source;
  std::vector<std::string> checkpoints;
  std::vector<std::string> same_as_baseline;
  bool baseline = false;  // Compare steps and values with a baseline even if no output is named.
  double tolerance = 0;

  bool share_gpus = true;  // Otherwise task i of n sees GPUs i, i + n, ... of those that it would have seen.
  bool stream_output = false;
};

inline constexpr Duration default_timeout = std::chrono::seconds(200);

class Cluster {
 public:
  // Starts nothing.
  Cluster(ClusterSpec spec, Task task, Options options = {});
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  // Kills what still runs. If nobody has joined, the tasks' crashes and failed expectations fail the test
  // now.
  ~Cluster();

  // Gives a role another task than the common one. Only before the first start.
  void assign(const std::string& role, Task task);

  void start();

  // Starts one task: of the spec or beyond it, for the first time or again. `task` is for this start alone.
  // A task beyond the spec takes no part in the barrier.
  void start(const std::string& name, std::optional<Task> task = {});

  // Starts the others, and runs this one here, where a debugger can follow it. Its output is not captured,
  // and no fault fires on it.
  void start_in_process_as(const std::string& name);

  // Both kill, also what is frozen, and return when it is gone. That is no error. With RestartPolicy::task,
  // the first leads to a restart.
  void terminate(const std::string& name);
  void terminate_all();

  // A fault without a trigger fires at once.
  void inject(const Fault& fault);
  void heal(const std::string& target);

  // Of the latest attempt. `pid` is empty for a task that was never started, and the others throw for it.
  std::optional<int> pid(const std::string& name);
  bool is_running(const std::string& name);
  std::optional<ExitStatus> exit_status(const std::string& name);

  // Of all running tasks, which go on afterwards.
  Stalled stacks();

  // Both wait for the end, once, and start the cluster if need be. At the time-out they take every stack
  // and stop the tasks. `join` throws a ClusterError unless all went well. `wait` leaves that to matchers.
  Result join(Timeout timeout = default_timeout);
  Result wait(Timeout timeout = default_timeout);

 private:
  friend class Pool;

  HostedRun& host();
  const Task& task_of(const std::string& role) const;
  Role make_role(const std::string& name, int count, const Task& task);
  void begin(const std::set<std::string>& initial_tasks);
  std::set<std::string> names() const;
  void require_open() const;
  std::optional<TaskStatus> status_of(const std::string& name);
  Result collect();

  std::vector<std::pair<std::string, int>> roles_;
  Task task_;
  std::map<std::string, Task> assigned_;
  Options options_;
  std::unique_ptr<HostedRun> host_;
  std::set<std::string> commands_;  // Tasks that were started with a command of their own.
  int calls_ = 0;
  bool has_begun_ = false;
  bool is_joined_ = false;
};

// Starts a cluster and joins it.
Result run(ClusterSpec spec, Task task, Options options = {});

}  // namespace derail::testing
