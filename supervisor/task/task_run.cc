#include "derail/supervisor/task/task_run.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>

#include "derail/core/error.h"
#include "derail/core/ranges.h"
#include "derail/supervisor/process/proc.h"
#include "derail/supervisor/process/workload.h"

namespace derail {
namespace {

// A wrapper that fails like its child, and this soon after it, failed when the child did.
constexpr Duration wrapper_delay = std::chrono::milliseconds(500);

bool passes_on(ExitStatus wrapper, ExitStatus child) {
  const auto shell_code = [](ExitStatus status) {
    return status.signal != 0 ? 128 + status.signal : status.code;
  };
  return !wrapper.succeeded() && shell_code(wrapper) == shell_code(child);
}

}  // namespace

TaskRun::TaskRun(const Tools& tools, TaskInfo task, int attempt, ProcessTreeId id)
    : TaskState(std::move(task), attempt),
      tree(id),
      output(tools.loop, tools.recorder, info.name),
      tools_(tools) {}

void TaskRun::note_start(const Segment& segment) {
  is_started = true;
  segment_ = &segment;
  segment.declare_back(info.rank);
  losses_at_start = segment.header().state.load().losses;
}

pid_t TaskRun::workload() const {
  const std::vector<pid_t> members = tools_.tracer.members(tree);
  const bool is_linked_alive = contains(members, linked_pid);
  return is_linked_alive ? linked_pid : find_workload(tools_.tracer, members);
}

void TaskRun::tell_peers(pid_t process, ExitStatus status) const {
  const bool is_loss = process == pid || (process == linked_pid && !status.succeeded());
  if (is_running() && is_loss) segment_->declare_gone(info.rank, describe(status));
}

bool TaskRun::note_exit(pid_t process, ExitStatus status, Clock::time_point ending_since) {
  if (exit) return false;
  tell_peers(process, status);
  if (process != pid) {
    if (process == victim_) {
      output.catch_up();
      has_lost_its_workload = true;
    }
    last_child_status_ = status;
    last_child_ending_ = ending_since;
    return false;
  }
  exit = status;  // So that its last lines fire no fault.
  output.drain();
  // A script may have ended a child of its own with the signal that derail has now sent to it.
  const bool has_died_of_stop = was_stopped() && (status.signal == SIGTERM || status.signal == SIGKILL);
  if (!has_died_of_stop && passes_on(status, last_child_status_) &&
      ending_since - last_child_ending_ < wrapper_delay) {
    ending_since = std::min(ending_since, last_child_ending_);
  }
  TaskExited exited{who, status};
  if (!status.succeeded()) exited.last_lines = output.last_lines();
  // An interpreter closes its sockets long before it exits, so its peers may well exit first.
  if (auto traceback = output.traceback().behind(status)) {
    exited.exception = std::move(traceback->exception);
    ending_since = std::min(ending_since, traceback->began);
  }
  exited.ending_since = tools_.recorder.since_start(ending_since);
  note_end(exited);
  tools_.recorder.record(std::move(exited));
  return true;
}

void TaskRun::note_fatal_fault(pid_t victim, std::string program) {
  victim_ = victim;
  victims_program_ = std::move(program);
}

void TaskRun::note_exec(pid_t process) {
  if (process == pid) last_child_ending_ = {};  // The new program passes on nothing that the old one has run.
  if (victim_ == 0 || proc::program(process) != victims_program_) return;
  victim_ = 0;
  has_lost_its_workload = false;
  tools_.recorder.record(RunAgain{who});
}

void TaskRun::note_healed(int fault) {
  if (stalls.erase(fault) > 0) tools_.recorder.record(FaultHealed{fault, who});
}

bool TaskRun::heal() {
  if (!is_running() || stalls.empty() || is_hung_in_call_) return false;
  tools_.tracer.release(tree);
  signal_all(SIGCONT);
  sleep_at_each_step(Duration::zero());
  while (!stalls.empty()) note_healed(*stalls.begin());
  return true;
}

protocol::Answer TaskRun::answer_call(const protocol::Message& message, std::string_view text,
                                      std::optional<int> own_rank, const std::function<void()>& handle) {
  const bool awaits_answer = message.awaits_answer != 0;
  in_call_ = awaits_answer;
  handle();
  in_call_ = false;
  protocol::Answer answer;
  const auto fault = std::ranges::find_if(buffer_faults_, [&](const BufferFault& one) {
    return message.topic == protocol::Topic::offer && message.number > 0 &&
           (!one.rank || one.rank == own_rank) && (one.buffer.empty() || one.buffer == text);
  });
  if (awaits_answer && fault != buffer_faults_.end()) {
    const auto index = static_cast<int64_t>(fault->index % message.number);
    answer = {fault->action, 32 * index + fault->bit};
    tools_.recorder.record(FaultFelt{fault->number, who, fmt::format("value {} at '{}'", index, text)});
    buffer_faults_.erase(fault);
  } else if (awaits_answer && !pending_actions_.empty()) {
    answer = pending_actions_.front();
    pending_actions_.pop_front();
  } else if (message.topic == protocol::Topic::step && sleep_per_step_ > Duration::zero()) {
    answer = {protocol::Action::sleep, sleep_per_step_.count()};
  }
  update_must_ask();
  return answer;
}

void TaskRun::update_must_ask() const {
  if (!is_running()) return;
  slot().must_ask = points_watched_ || !pending_actions_.empty() || !buffer_faults_.empty() ||
                    sleep_per_step_ > Duration::zero();
  for (const auto& [own_rank, segment] : rank_slots_)
    segment->slot(own_rank).must_ask = slot().must_ask.load();
}

void TaskRun::add_rank_slot(std::shared_ptr<const Segment> segment, int own_rank) {
  rank_slots_[own_rank] = std::move(segment);
  update_must_ask();
}

void TaskRun::set_points_watched(bool watched) {
  points_watched_ = watched;
  update_must_ask();
}

void TaskRun::add_buffer_fault(BufferFault fault) {
  buffer_faults_.push_back(std::move(fault));
  update_must_ask();
}

void TaskRun::act(protocol::Answer answer) {
  pending_actions_.push_back(answer);
  is_hung_in_call_ = is_hung_in_call_ || answer.action == protocol::Action::hang;
  update_must_ask();
}

void TaskRun::sleep_at_each_step(Duration duration) {
  sleep_per_step_ = duration;
  update_must_ask();
}

void TaskRun::signal_workload(int signal) {
  if (const pid_t process = workload()) ::kill(process, signal);
}

void TaskRun::signal_all(int signal) {
  signal == SIGKILL ? tools_.tracer.kill(tree) : tools_.tracer.signal(tree, signal);
}

bool TaskRun::divert(pid_t process, ForcedAction forced) const {
  if (!tools_.tracer.is_tracing()) return false;
  tools_.crashes.divert(process, forced);
  return true;
}

void TaskRun::limit_memory_of(pid_t process, uint64_t headroom) {
  const auto status = proc::status(process);
  if (!status) throw Error("the task had ended");
  rlimit limit{};
  checked(prlimit(process, RLIMIT_AS, nullptr, &limit), "read the task's memory limit");
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_cur, status->mapped_bytes + headroom);
  checked(prlimit(process, RLIMIT_AS, &limit, nullptr), "limit the task's memory");
}

}  // namespace derail
