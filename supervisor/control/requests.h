// The messages on a supervisor's socket. A connection carries one Request and its Answer.
//
// To add one: declare it here, list it in Query or Action, and give RequestHandler in server.cc a function
// for it. That returns its `Reply`, if it names such a type.
#pragma once

#include "derail/supervisor/job/job.h"

namespace derail {

struct TaskStatus {
  TaskInfo info;
  int attempt = -1;  // -1 if it was never started.
  int pid = 0;
  bool running = false;
  bool frozen = false;
  std::optional<ExitStatus> exit;
  std::optional<int64_t> last_step;
};

namespace requests {

struct Stacks {
  using Reply = Stalled;
};
struct Status {
  using Reply = std::vector<TaskStatus>;
};

// These two get a stream of frames in place of an Answer.
struct Events {};  // As lines of a stored history: the recent ones other than steps, then each as it happens.
struct Changes {};  // An empty frame whenever a task may have started, ended, frozen or thawed.

// The answer to these two comes when that has happened.
struct WhenThawed {
  std::string task;
};
struct WhenAnyEnds {};

// For a supervisor within the job.
struct TakeCrash {
  using Reply = std::optional<Crashed>;
  int pid = 0;
};
struct StacksOf {
  using Reply = std::vector<ProcessStacks>;
  std::vector<int> pids;
};

struct Inject {
  Fault fault;
};
struct Heal {
  using Reply = std::vector<std::string>;  // The tasks that had something to heal.
  std::string target;
};

// For a job that a test drives. An external task is played by the test's own process.
struct Start {
  Role role;
  int index = 0;
};
struct StartExternal {
  using Reply = Environment;
  std::string task;
};
struct EndExternal {
  std::string task;
  int code = 0;
};
struct Terminate {  // It is answered when they are gone.
  std::string target;
  bool may_restart = false;
};
struct Close {};
struct TimeOut {
  Duration limit{};
};

using Query = std::variant<Stacks, Status, Events, Changes, WhenThawed, WhenAnyEnds, TakeCrash, StacksOf>;
using Action = std::variant<Inject, Heal, Start, StartExternal, EndExternal, Terminate, Close, TimeOut>;
using Request = std::variant<Query, Action>;  // A baseline run refuses actions.

struct Refusal {
  std::string reason;
};
template <typename Reply = std::monostate>
using Answer = std::variant<Reply, Refusal>;

}  // namespace requests
}  // namespace derail
