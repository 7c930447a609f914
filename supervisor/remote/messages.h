// The messages between the coordinator and its agents. An agent's first is a Hello, which the coordinator
// answers with a JobSpec. All else goes in batches: a vector of Messages in each frame.
#pragma once

#include "derail/inject/schedule.h"
#include "derail/supervisor/job/conventions.h"

namespace derail::to_agent {

struct Ping {
  Duration sent{};
};
// An attempt of the job begins, or tasks have moved within one.
struct Place {
  int attempt = 0;
  Placement placement;
};
struct Start {
  int rank = 0;
  int attempt = 0;
  bool may_resume = false;
};
struct Control {
  enum class Action { stop, kill, heal };
  Action action = Action::stop;
  int rank = 0;
};
struct AddFault {
  Fault fault;
};
struct Fire {
  Firing firing;
  bool is_done = false;  // True: it fired on another node, so only count it. False: fire it here.
};
struct CollectiveEnded {
  std::optional<int> rank;  // By default all that wait.
  std::string bytes;        // They begin with a protocol::Departure.
};

// Each of these three is answered: the first two with an Answer, and the last with Closed.
struct Inspect {};
struct Finalize {
  std::vector<int> ranks;
};
struct Close {};

using Message =
    std::variant<Ping, Place, Start, Control, AddFault, Fire, CollectiveEnded, Inspect, Finalize, Close>;

}  // namespace derail::to_agent

namespace derail::from_agent {

struct Hello {
  std::string version;
  std::string name;
  std::string address;
  std::string interface;
  int64_t order = 0;  // As the launcher counts.
};
struct Failure {
  std::string text;
};
struct Pong {
  Duration sent{};
  Duration time{};  // Of the agent's recorder.
};
struct Recorded {
  Event event;
  // As in the TaskState of the task whose end or step this is.
  bool has_lost_its_workload = false;
  bool is_linked = false;
};
struct Line {
  std::string prefix;
  std::string text;
};
struct Progress {
  bool is_step = false;
};
struct ProcessesGone {
  int rank = 0;
  int attempt = 0;
};

// Of the members of collectives.
struct MemberArrived {
  std::string bytes;  // They begin with a protocol::Arrival.
};
struct MemberChanged {
  int rank = 0;
  std::optional<std::string> fate;  // How it has ended, unless it is back.
};

struct Answer {
  std::vector<StalledTask> tasks;
};
// The agent's last message. It also comes unasked, if the agent is interrupted.
struct Closed {
  bool was_traced = false;
};

using Message = std::variant<Hello, Failure, Pong, Recorded, Line, Progress, ProcessesGone, MemberArrived,
                             MemberChanged, Answer, Closed>;

}  // namespace derail::from_agent

// Between the coordinator and the hub, which carries `bytes` across the network and looks no further. An
// agent's uplink needs no such messages: there each frame is those bytes.
namespace derail::hub {

struct ForAgents {
  std::optional<int> node;  // By default all.
  std::string bytes;
};

struct FromAgent {
  int node = 0;
  std::string bytes;
};
struct AgentGone {
  int node = 0;
};
struct Failure {
  std::string text;
};
using Report = std::variant<FromAgent, AgentGone, Failure>;

}  // namespace derail::hub
