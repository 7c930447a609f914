#include "derail/supervisor/remote/node_agent.h"

#include <sys/socket.h>

#include <cstring>

#include "derail/core/local_socket.h"
#include "derail/supervisor/job/sockets.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail {

NodeAgent::NodeAgent(const Job& job, const Path& root, FrameReader& coordinator, LocalExecutor& executor,
                     EventLoop& loop, Recorder& recorder)
    : job_(job),
      coordinator_(coordinator),
      executor_(executor),
      loop_(loop),
      recorder_(recorder),
      shutdown_(loop, recorder, executor, job.grace),
      barrier_socket_(listen_at(barrier_socket(root), SOCK_SEQPACKET)) {
  const auto on_progress = [this](bool is_step) {
    progress_ = from_agent::Progress{is_step || (progress_ && progress_->is_step)};
  };
  // The coordinator learns the rest from the events.
  executor.set_listener({[](const TaskState&) {}, on_progress, [] {}, [] {}});
  executor.injector().set_node_loss([this] { has_lost_the_node_ = true; });
  for (const TaskInfo& task : all_tasks_of(job)) executor.add_run(task, 0);
  recorder.redirect(
      {std::bind_front(&NodeAgent::on_event, this), [this](std::string_view prefix, std::string_view line) {
         outbox_.emplace_back(from_agent::Line{std::string(prefix), std::string(line)});
       }});
  coordinator_watch_ = loop.on_readable(coordinator.descriptor(),
                                        [this] { coordinator_.fill() ? execute_received() : disconnect(); });
  barrier_watch_ = loop.on_readable(barrier_socket_.get(), [this] {
    while (ScopedFd socket{accept4(barrier_socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)}) {
      Member& member = members_.emplace_back(Member{std::move(socket)});
      member.watch = loop_.on_readable(member.socket.get(), [this, &member] { read_from(member); });
    }
  });
}

void NodeAgent::run() {
  const InterruptionWatch interruptions(loop_, [this] { shutdown_.begin(Shutdown::Goal::interrupt); });
  execute_received();  // What came right behind the JobSpec.
  loop_.run([this] {
    report();
    return !shutdown_.advance() && !recorder_.is_abandoned();
  });
  if (recorder_.is_abandoned()) return;
  const bool was_traced = executor_.close();
  executor_.remove_leaked_memory();
  outbox_.emplace_back(from_agent::Closed{was_traced});
  report();
}

void NodeAgent::disconnect() {
  coordinator_watch_ = {};
  shutdown(coordinator_.descriptor(), SHUT_RDWR);
  shutdown_.kill_now();
}

void NodeAgent::execute_received() {
  while (const auto batch = coordinator_.take()) {
    for (const to_agent::Message& message : decode_message<std::vector<to_agent::Message>>(*batch))
      std::visit([this](const auto& one) { execute(one); }, message);
  }
}

void NodeAgent::execute(const to_agent::Ping& ping) {
  const std::vector<from_agent::Message> pong = {
      from_agent::Pong{ping.sent, recorder_.since_start(Clock::now())}};
  send_frame(coordinator_.descriptor(), encode_message(pong));
}

void NodeAgent::execute(const to_agent::Start& start) {
  TaskState& task = executor_.add_run(executor_.runs().at(start.rank)->info, start.attempt);
  executor_.start({{task, role_of(job_, task.info), start.may_resume}});
  live_runs_[&task] = false;
}

void NodeAgent::execute(const to_agent::Control& control) {
  using Action = to_agent::Control::Action;
  TaskState& task = *executor_.runs().at(control.rank);
  if (control.action == Action::stop) executor_.stop(task);
  if (control.action == Action::kill) executor_.kill(task);
  if (control.action == Action::heal) executor_.heal(task);
}

void NodeAgent::execute(const to_agent::Fire& fire) {
  Injector& injector = executor_.injector();
  fire.is_done ? injector.schedule().note_fired(fire.firing) : injector.fire({fire.firing});
}

void NodeAgent::execute(const to_agent::CollectiveEnded& ended) {
  std::erase_if(waiting_, [&](const auto& member) {
    const bool is_meant = !ended.rank || ended.rank == member.first;
    if (is_meant) send_message(member.second, ended.bytes);
    return is_meant;
  });
}

void NodeAgent::execute(const to_agent::Finalize& finalize) {
  CurrentRuns ended;
  for (const int rank : finalize.ranks) ended.push_back(executor_.runs().at(rank));
  executor_.finalize(ended);
  outbox_.emplace_back(from_agent::Answer{});
}

void NodeAgent::on_event(const Event& event) {
  from_agent::Recorded recorded{event};
  if (const auto* exit = std::get_if<TaskExited>(&event.data))
    recorded.has_lost_its_workload = find_run(executor_.runs(), exit->who.task)->has_lost_its_workload;
  if (const auto* step = std::get_if<StepReported>(&event.data))
    recorded.is_linked = find_run(executor_.runs(), step->who.task)->is_linked;
  outbox_.emplace_back(std::move(recorded));
}

void NodeAgent::read_from(Member& member) {
  protocol::Arrival arrival;
  std::string bytes(sizeof(arrival) + protocol::max_piece_bytes, '\0');
  const ssize_t size = receive_message(member.socket.get(), bytes);
  if (size < 0 && errno == EAGAIN) return;
  if (std::cmp_less(size, sizeof(arrival))) {
    std::erase_if(waiting_, [&](const auto& entry) { return entry.second == member.socket.get(); });
    members_.remove_if([&](const Member& other) { return &other == &member; });
    return;
  }
  bytes.resize(size);
  std::memcpy(&arrival, bytes.data(), sizeof(arrival));
  if (arrival.withdraws == 0) waiting_[arrival.rank] = member.socket.get();
  report_members();
  outbox_.emplace_back(from_agent::MemberArrived{std::move(bytes)});
}

// The segment knows also of a worker that has died, or come back, under a wrapper that lives on.
void NodeAgent::report_members() {
  for (auto& [task, is_gone] : live_runs_) {
    const TaskSlot* slot = task->is_running() ? &TaskRun::of(*task).slot() : nullptr;
    if (slot == nullptr || slot->gone == is_gone) continue;
    is_gone = !is_gone;
    from_agent::MemberChanged changed{task->info.rank};
    if (is_gone) changed.fate.emplace(slot->fate.data(), strnlen(slot->fate.data(), slot->fate.size()));
    outbox_.emplace_back(std::move(changed));
  }
}

void NodeAgent::report() {
  report_members();
  std::erase_if(live_runs_, [this](const auto& entry) {
    const TaskState& task = *entry.first;
    if (task.is_running() || executor_.has_processes(task)) return false;
    outbox_.emplace_back(from_agent::ProcessesGone{task.info.rank, task.who.number});
    return true;
  });
  if (progress_) outbox_.emplace_back(*std::exchange(progress_, std::nullopt));
  const bool is_connected =
      outbox_.empty() || send_frame(coordinator_.descriptor(), encode_message(std::exchange(outbox_, {})));
  // A lost node says nothing more: the coordinator has to find out as it would about a real loss.
  if (!is_connected || has_lost_the_node_) disconnect();
}

}  // namespace derail
