// The part of the LocalExecutor that answers the worker library, derail's hook in Python, and its stand-ins
// for Slurm's commands.
#include <fmt/core.h>

#include <csignal>

#include "derail/core/history_format.h"
#include "derail/supervisor/local/local_executor.h"

namespace derail {
namespace {

constexpr Duration until_a_requeue_acts = std::chrono::milliseconds(200);
constexpr Duration slurms_kill_wait = std::chrono::seconds(30);

}  // namespace

WorkerLinks::Listener LocalExecutor::link_listener() {
  return {std::bind_front(&LocalExecutor::on_hello, this),
          [this](ProcessTreeId tree, pid_t pid, const protocol::Message& message, std::string_view text) {
            const auto known = linked_ranks_.find(pid);
            return progress_.on_message(
                all_[tree], known != linked_ranks_.end() ? known->second : std::nullopt, message, text);
          },
          std::bind_front(&LocalExecutor::on_lone_message, this)};
}

TaskRun* LocalExecutor::running(const Attempt& who) {
  TaskState* run = find_run(runs_, who.task);
  return run != nullptr && run->who == who && run->is_running() ? &TaskRun::of(*run) : nullptr;
}

std::optional<WorkerLinks::HelloReply> LocalExecutor::on_hello(const Attempt& who, pid_t pid,
                                                               bool accepts_a_rank) {
  TaskRun* run = running(who);
  if (run == nullptr) return std::nullopt;
  find_ranks(*run, 0);
  run->is_linked = true;
  run->linked_pid = pid;
  segment_->declare_back(run->info.rank);  // A wrapper may have started it again.
  injector_.schedule().task_linked(run->info.rank);
  const std::optional<int> rank = linked_ranks_[pid] = tracer_.own_rank(pid);
  // A rank that connected before it was known as one would never come to the others' barrier.
  const bool meets_as_a_rank = rank && accepts_a_rank && !run->is_linked_as_a_task && !is_on_a_node_;
  if (const auto segment = meets_as_a_rank ? ranks_.join_barrier(*run, *rank) : nullptr) {
    run->add_rank_slot(segment, *rank);
    return WorkerLinks::HelloReply{run->tree, segment->descriptor(),
                                   static_cast<int64_t>(segment->header().state.load().losses), rank};
  }
  run->is_linked_as_a_task = true;
  return WorkerLinks::HelloReply{run->tree, segment_->descriptor(), run->losses_at_start};
}

protocol::Answer LocalExecutor::on_lone_message(const Attempt& who, pid_t pid,
                                                const protocol::Message& message, std::string_view text) {
  using protocol::Topic;
  TaskRun* run = running(who);
  if (run == nullptr) return {};
  find_ranks(*run, 0);
  if (message.topic == Topic::requeue)
    return {.argument = requeue(*run, static_cast<protocol::Requeue>(message.number)) ? 0 : 1};
  if (message.topic == Topic::source_line) {
    catch_up(*run);
    const std::optional<int> fault = injector_.on_source_line(*run, pid, text, message.number);
    if (fault) recorder_.record(FaultFelt{*fault, who, fmt::format("line {}", text)});
    return {.argument = fault.value_or(-1) + 1};
  }
  if (message.topic == Topic::cannot_raise)
    recorder_.record(FaultMisfired{static_cast<int>(message.number), std::string(text)});
  if (run->is_linked || message.topic == Topic::cannot_raise) return {};
  if (message.topic == Topic::watched_step) progress_.on_watched_step(*run, message.number);
  if (const std::optional<int> rank = tracer_.own_rank(pid))
    progress_.on_rank_step(*run, *rank, bounded_step(message.number));
  return {};
}

// Slurm ends a job that it requeues. derail does so only after a fault, since the job would never finish
// otherwise.
bool LocalExecutor::requeue(TaskRun& run, protocol::Requeue how) {
  const bool ends_it = how == protocol::Requeue::end_and_restart;
  const bool is_another_job = how == protocol::Requeue::submit_another;
  if (!job_.deployment || (ends_it && !job_.deployment->may_requeue)) return false;
  recorder_.record(RequeueRequested{run.who, is_another_job});
  if (!is_another_job) is_submitted_again_ = !ends_it;
  if (!run.was_hit || is_another_job) return true;
  run.wants_relaunch = true;
  if (!ends_it) return true;
  run.after(until_a_requeue_acts, [&run] { run.signal_all(SIGTERM); });
  run.after(slurms_kill_wait, [&run] { run.signal_all(SIGKILL); });
  return true;
}

}  // namespace derail
