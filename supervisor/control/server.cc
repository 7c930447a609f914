#include "derail/supervisor/control/server.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "derail/core/local_socket.h"
#include "derail/inject/kinds.h"
#include "derail/supervisor/control/outer.h"
#include "derail/supervisor/control/wire.h"
#include "derail/supervisor/job/sockets.h"
#include "derail/supervisor/task/inspection.h"

namespace derail {
namespace {

constexpr size_t max_request_bytes = size_t{4} << 20;
constexpr size_t max_stream_backlog = size_t{64} << 20;
constexpr size_t max_recent_bytes = size_t{1} << 20;

std::vector<TaskRun*> named(TaskGroup& task_group, const std::string& target) {
  std::vector<TaskRun*> runs = task_group.runs();
  std::erase_if(runs, [&](const TaskRun* run) { return !is_named_by(run->info, target); });
  if (runs.empty()) throw InputError(target + " does not exist");
  return runs;
}

bool is_frozen(TaskGroup& task_group, const TaskRun& run) {
  // A task that is slowed down stands still most of the time, and yet gets on.
  const bool is_only_slow =
      !run.stalls.empty() && std::all_of(run.stalls.begin(), run.stalls.end(), [&](int fault) {
        return type_of(task_group.injector().schedule().kind(fault).name) == FaultType::slow;
      });
  return run.is_running() && !is_only_slow && task_group.tracer().is_halted(run.workload());
}

Json status_of(TaskGroup& task_group) {
  Json tasks = Json::array();
  for (const TaskRun* run : task_group.runs()) {
    tasks.push_back(TaskStatus{run->info, run->who.number, run->pid, run->is_running(),
                               is_frozen(task_group, *run), run->exit, run->last_step});
  }
  return tasks;
}

// Nothing if the request is no question. An answer waits for `is_due` if that gets set.
std::optional<Json> answer_question(const std::string& order, const Json& request, TaskGroup& task_group,
                                    std::function<bool()>& is_due) {
  if (order == "status") return status_of(task_group);
  if (order == "stacks") return as_json(task_group.inspect());
  if (order == "take-crash") {
    auto crash = task_group.hand_over_crash(request.at("pid"));
    if (!crash && !task_group.tracer().is_tracing()) crash = outer::take_crash(request.at("pid"));
    return crash ? as_json(*crash) : Json();
  }
  if (order == "stacks-of") {
    Json stacks = Json::array();
    for (const ProcessStacks& process :
         take_stacks(request.at("pids").get<std::vector<pid_t>>(), task_group.tracer()))
      stacks.push_back(encode(process));
    return stacks;
  }
  if (order == "when-thawed") {
    is_due = [&task_group, run = named(task_group, request.at("task")).front()] {
      return !is_frozen(task_group, *run);
    };
  } else if (order == "when-any-ends") {
    is_due = [&task_group] {
      return std::any_of(task_group.runs().begin(), task_group.runs().end(),
                         [](const TaskRun* run) { return run->exit.has_value(); });
    };
  } else {
    return std::nullopt;
  }
  return Json();
}

Json execute(const std::string& order, const Json& request, Supervisor& supervisor,
             std::function<bool()>& is_due) {
  TaskGroup& task_group = supervisor.task_group();
  if (order == "inject") {
    const auto fault = request.at("fault").get<Fault>();
    task_group.injector().add(fault);
    // So that whoever freezes a task finds it frozen next.
    if (type_of(fault.kind) == FaultType::freeze && task_group.tracer().is_tracing()) {
      is_due = [&task_group, runs = named(task_group, fault.target)] {
        return std::all_of(runs.begin(), runs.end(), [&](const TaskRun* run) {
          return !run->is_running() || run->stalls.empty() || is_frozen(task_group, *run);
        });
      };
    }
  } else if (order == "heal") {
    Json healed = Json::array();
    for (TaskRun* run : named(task_group, request.at("target"))) {
      if (task_group.heal(*run)) healed.push_back(run->info.name);
    }
    is_due = [&task_group, healed] {
      return std::none_of(healed.begin(), healed.end(),
                          [&](const Json& task) { return is_frozen(task_group, *task_group.find(task)); });
    };
    return healed;
  } else if (order == "start") {
    supervisor.require_running();
    task_group.start_one(request.at("role").get<Role>(), request.at("index"));
  } else if (order == "lend") {
    supervisor.require_running();
    return task_group.lend(*named(task_group, request.at("task")).front());
  } else if (order == "take-back") {
    task_group.take_back(*named(task_group, request.at("task")).front(), {request.at("code")});
  } else if (order == "terminate") {
    const std::vector<TaskRun*> runs = named(task_group, request.at("target"));
    for (TaskRun* run : runs) supervisor.terminate(*run, request.at("may_restart"));
    is_due = [runs] {
      return std::none_of(runs.begin(), runs.end(),
                          [](const TaskRun* run) { return run->is_running() || run->has_processes(); });
    };
  } else if (order == "close") {
    supervisor.close();
  } else if (order == "time-out") {
    supervisor.time_out(request.at("limit").get<Duration>());
  } else {
    throw InputError("unknown order " + order);
  }
  return {};
}

}  // namespace

ControlServer::ControlServer(EventLoop& loop, Recorder& recorder, Supervisor& supervisor, const Path& root,
                             bool takes_orders)
    : loop_(loop), recorder_(recorder), supervisor_(supervisor), takes_orders_(takes_orders) {
  remove_tree(supervisor_socket(root));
  socket_ = listen_at(supervisor_socket(root), SOCK_STREAM);
  watch_ = loop_.on_readable(socket_.get(), [this] { accept_callers(); });
  recorder_.set_tap([this](const Event& event) { on_event(encode(event)); });
}

ControlServer::~ControlServer() {
  recorder_.set_tap(nullptr);
  for (Caller& caller : callers_)
    send(caller.socket.get(), caller.backlog.data(), caller.backlog.size(), MSG_NOSIGNAL);
}

void ControlServer::accept_callers() {
  while (ScopedFd socket{accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)}) {
    watch(callers_.emplace_back(Caller{std::move(socket)}), false);
  }
}

void ControlServer::watch(Caller& caller, bool for_room) {
  caller.awaits_room = for_room;
  caller.watch = {};
  caller.watch = for_room ? loop_.on_writable(caller.socket.get(), [] {})
                          : loop_.on_readable(caller.socket.get(), [this, &caller] { read_request(caller); });
}

void ControlServer::read_request(Caller& caller) {
  std::array<char, 65536> buffer;
  const ssize_t count = read(caller.socket.get(), buffer.data(), buffer.size());
  if (count < 0 && errno == EAGAIN) return;
  caller.is_gone = count <= 0 || caller.request.size() > max_request_bytes || caller.request.ends_with('\n');
  if (!caller.is_gone && caller.request.append(buffer.data(), count).ends_with('\n')) serve(caller);
}

void ControlServer::serve(Caller& caller) {
  Json reply;
  try {
    const Json request = parse_json(caller.request);
    const std::string order = request.at("order");
    if (order == "events") {
      caller.is_subscribed = true;
      for (const std::string& line : recent_events_) caller.backlog += line;
      return;
    }
    if (order == "changes") {
      caller.changes_told = 0;
      return;
    }
    const auto answer = answer_question(order, request, supervisor_.task_group(), caller.is_due);
    if (!answer && !takes_orders_) throw InputError("this is a baseline run, which must not be disturbed");
    reply["answer"] = answer ? *answer : execute(order, request, supervisor_, caller.is_due);
  } catch (const InputError& error) {
    reply["refusal"] = error.what();
  } catch (const Json::exception& error) {
    reply["refusal"] = error.what();
  }
  caller.backlog = dump_json(reply) + '\n';
}

void ControlServer::on_event(std::string_view line) {
  for (Caller& caller : callers_) {
    if (!caller.is_subscribed) continue;
    caller.backlog += line;
    caller.is_gone = caller.is_gone || caller.backlog.size() > max_stream_backlog;
  }
  if (line.find(R"("event":"step")") != std::string_view::npos) return;
  for (recent_bytes_ += recent_events_.emplace_back(line).size(); recent_bytes_ > max_recent_bytes;
       recent_events_.pop_front()) {
    recent_bytes_ -= recent_events_.front().size();
  }
}

void ControlServer::after_turn() {
  for (Caller& caller : callers_) {
    if (caller.is_gone || (caller.is_due && !caller.is_due())) continue;
    caller.is_due = nullptr;
    const uint64_t changes = supervisor_.task_group().tracer().changes();
    if (caller.changes_told && std::exchange(*caller.changes_told, changes) != changes &&
        caller.backlog.empty())
      caller.backlog += '\n';
    if (!caller.backlog.empty()) {
      const ssize_t sent =
          send(caller.socket.get(), caller.backlog.data(), caller.backlog.size(), MSG_NOSIGNAL);
      caller.is_gone = sent < 0 && errno != EAGAIN;
      caller.backlog.erase(0, std::max<ssize_t>(sent, 0));
    }
    if (caller.awaits_room == caller.backlog.empty()) watch(caller, !caller.backlog.empty());
  }
  callers_.remove_if([](const Caller& caller) { return caller.is_gone; });
}

}  // namespace derail
