#include "derail/supervisor/local/local_executor.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "derail/core/signals.h"
#include "derail/supervisor/control/outer.h"
#include "derail/supervisor/job/sockets.h"
#include "derail/supervisor/network/network.h"
#include "derail/supervisor/process/spawn.h"
#include "derail/supervisor/python/hooks.h"
#include "derail/supervisor/task/inspection.h"

namespace derail {
namespace {

constexpr size_t most_recent_crashes = 64;
constexpr size_t most_tasks_caught_up = 8;

}  // namespace

LocalExecutor::LocalExecutor(const Job& job, Workspace& workspace, const RunOptions& options, EventLoop& loop,
                             Recorder& recorder, const CurrentRuns& current, Listener listener,
                             std::function<void()> on_fault)
    : job_(job),
      workspace_(workspace),
      options_(options),
      recorder_(recorder),
      current_(current),
      listener_(std::move(listener)),
      tracer_(loop, options.trace,
              {[this](pid_t thread, int signal) { crashes_.on_signal(thread, signal); },
               [this](pid_t thread) {
                 interceptor_.on_thread_ending(thread);
                 crashes_.on_thread_ending(thread);
               },
               std::bind_front(&SyscallInterceptor::on_trapped_call, &interceptor_),
               std::bind_front(&SyscallInterceptor::on_call_result, &interceptor_),
               std::bind_front(&SyscallInterceptor::on_thread_gone, &interceptor_),
               std::bind_front(&LocalExecutor::on_exec, this),
               std::bind_front(&LocalExecutor::on_process_exit, this)}),
      crashes_(tracer_, {[this](ProcessTreeId tree, pid_t pid, int signal) {
                           all_[tree].tell_peers(pid, {0, signal});
                         },
                         std::bind_front(&LocalExecutor::on_crash, this)}),
      interceptor_(job, workspace, options, tracer_, recorder),
      tools_{loop, recorder, tracer_, crashes_},
      injector_(job, workspace, options, tools_, current_, std::move(on_fault)),
      progress_(job, workspace, options, recorder, tracer_, injector_, [this](bool is_step) {
        if (is_step) interceptor_.on_step();
        listener_.on_progress(is_step);
      }) {
  // Each task takes a few descriptors here. The tasks themselves get the limit that derail was given.
  getrlimit(RLIMIT_NOFILE, &descriptor_limit_);
  const rlimit raised{descriptor_limit_.rlim_max, descriptor_limit_.rlim_max};
  setrlimit(RLIMIT_NOFILE, &raised);

  // Before the confinement, which may hide that folder.
  programs_folder();
  workspace.confine_supervisor();
  links_.emplace(loop, worker_socket(workspace.root()),
                 WorkerLinks::Listener{
                     std::bind_front(&LocalExecutor::on_hello, this),
                     [this](ProcessTreeId tree, const protocol::Message& message, std::string_view text) {
                       return progress_.on_message(all_[tree], message, text);
                     }});
  if (has_separate_networks(job)) {
    network_ = std::make_unique<Network>(all_tasks_of(job), job.seed.value_or(0), loop, recorder,
                                         listener_.on_loop_stall);
    injector_.use(*network_);
  }
  if (!options.trace || job.nodes > 0) return;
  interceptor_.start(loop, injector_.schedule(), task_hooks());
  if (interceptor_.watches_files()) {
    injector_.note_files_watched();
    progress_.note_files_watched();
  }
  if (options.warm) hand_over_.emplace(*options.warm, tracer_);
}

// The processes have to be gone before their shared memory is removed.
LocalExecutor::~LocalExecutor() { tracer_.shut_down(); }

TaskHooks LocalExecutor::task_hooks() {
  return {.task_of =
              [this](ProcessTreeId tree) {
                TaskRun& run = all_[tree];
                return CallingTask{run.info, run.who, run.was_stopped(), run.disk_faults};
              },
          .workload_of = [this](ProcessTreeId tree) { return all_[tree].workload(); },
          .catch_up = [this](ProcessTreeId tree) { catch_up(all_[tree]); },
          .fire = std::bind_front(&Injector::fire, &injector_),
          .take_power_loss = std::bind_front(&Injector::take_power_loss, &injector_),
          .on_loop_stall = listener_.on_loop_stall};
}

bool LocalExecutor::has_seen_a_save() const {
  if (!interceptor_.watches_files() || !options_.calls_to_first_save || !tracer_.is_tracing())
    return progress_.has_seen_a_save();
  return progress_.has_announced_a_save() ||
         interceptor_.most_changes_in_an_attempt() >= *options_.calls_to_first_save;
}

Placement LocalExecutor::placement() const { return network_ ? network_->placement() : Placement(); }

void LocalExecutor::leave_tasks_to(RemoteTasks& remote) {
  tools_.remote = &remote;
  injector_.leave_tasks_to(remote);
}

TaskRun& LocalExecutor::add_run(const TaskInfo& task, int attempt, std::shared_ptr<Segment> segment) {
  return all_.emplace_back(tools_, task, attempt, static_cast<ProcessTreeId>(all_.size()),
                           std::move(segment));
}

void LocalExecutor::launch(TaskRun& run, Start start) {
  const Role& role = start.role;
  Pipe pipe = make_pipe();
  run.output.open(std::move(pipe.reader), std::move(start.log),
                  {[this] { progress_.on_bytes(); },
                   [this, &run](std::string_view line) { progress_.on_line(run, line); }});
  run.output.set_paused(output_paused_);
  const auto confine = [this, &run](bool is_traced) {
    if (network_) network_->enter(run.info.rank);
    workspace_.confine_task();
    for (const Filter* filter : interceptor_.filters()) {
      if (is_traced) filter->install();
    }
  };
  Environment environment = start.environments.of(run.info, role, run.who.number);
  if (!options_.import_recorder.empty()) add_hook(options_.import_recorder, environment);
  const Command resume = run.is_resuming ? resume_command_of(role, workspace_.folder()) : Command();
  run.pid = spawn({resume.empty() ? role.command : resume, std::move(environment), workspace_.folder(),
                   pipe.writer.get(), descriptor_limit_, confine},
                  [&](pid_t child) {
                    tracer_.adopt(child, run.tree);
                    return tracer_.is_tracing();
                  });
  recorder_.record(TaskStarted{run.who, run.pid});
  if (tracer_.is_tracing()) return;
  on_exec(run.tree, run.pid);
  if (!std::exchange(has_spawned_, true) && !outer::is_tracing_us()) {
    recorder_.record(Limitation{
        fmt::format("tasks are not traced ({}): there are no stacks, and neither a crash below a task's "
                    "first process nor leaked shared memory is seen",
                    tracer_.why_not_tracing())});
  }
}

// In a large job, the first rank's reports stand for the others'.
void LocalExecutor::catch_up(TaskRun& caller) {
  for (TaskRun* run :
       current_.size() <= most_tasks_caught_up ? current_ : CurrentRuns{current_[0], &caller}) {
    if (run->has_library()) links_->drain(run->tree);
    run->output.catch_up();
  }
}

void LocalExecutor::on_exec(ProcessTreeId tree, pid_t pid) {
  if (tree == Tracer::no_tree) return;
  TaskRun& run = all_[tree];
  run.note_exec(pid);
  if (const auto rank = injector_.schedule().has_rank_targets() ? tracer_.own_rank(pid) : std::nullopt)
    injector_.schedule().rank_found(*rank, run.info.rank);
  if (hand_over_ && tracer_.is_tracing() && hand_over_->on_exec(pid, run.who.number, interceptor_.filters()))
    recorder_.record(StartedWarm{run.who});
  if (!std::exchange(run.has_begun, true)) injector_.task_began(run);
}

std::optional<WorkerLinks::Welcome> LocalExecutor::on_hello(const Attempt& who, pid_t pid) {
  TaskRun* run = find_run(current_, who.task);
  if (run == nullptr || run->who != who || !run->is_running()) return std::nullopt;
  run->linked_pid = pid;
  run->segment->declare_back(run->info.rank);  // A wrapper may have started it again.
  injector_.schedule().task_linked(run->info.rank);
  return WorkerLinks::Welcome{run->tree, run->segment->descriptor(), run->losses_at_start};
}

void LocalExecutor::on_process_exit(ProcessTreeId tree, pid_t pid, ExitStatus status,
                                    Clock::time_point ending_since) {
  crashes_.on_exit(pid);
  interceptor_.on_exit(pid, status);
  if (tree == Tracer::no_tree) return;
  TaskRun& run = all_[tree];
  if (run.is_running() && pid == run.pid) {
    injector_.schedule().task_ending(run.info.rank);
    links_->drain(tree);
    run.output.drain();
    if (!tracer_.is_tracing() && is_crash_signal(status.signal)) {
      if (auto crash = outer::take_crash(pid)) on_crash(tree, std::move(*crash), ending_since);
    }
  }
  if (run.note_exit(pid, status, ending_since)) listener_.on_exit(run);
}

void LocalExecutor::end_without_process(TaskRun& run, ExitStatus status) {
  on_process_exit(run.tree, 0, status, Clock::now());
}

void LocalExecutor::on_crash(ProcessTreeId tree, Crashed crash, Clock::time_point when) {
  listener_.on_loop_stall();
  TaskRun& run = all_[tree];
  if (crash.process.pid == run.pid) injector_.schedule().task_ending(run.info.rank);
  links_->drain(tree);
  run.output.drain();
  crash.who = run.who;
  crash.last_step = last_step_of(run, current_);
  if (crash.signal == SIGABRT && crash.detail.empty())
    crash.detail = run.output.traceback().terminate_message();
  if (crash.process.pid != run.pid) recent_crashes_.push_back(crash);
  if (recent_crashes_.size() > most_recent_crashes) recent_crashes_.pop_front();
  recorder_.record(std::move(crash), when);
}

std::optional<Crashed> LocalExecutor::hand_over_crash(pid_t pid) {
  for (const Crashed& crash : recent_crashes_) {
    if (crash.process.pid != pid) continue;
    recorder_.record(CrashHandedOver{pid});
    return crash;
  }
  return std::nullopt;
}

bool LocalExecutor::heal(TaskRun& run) {
  const bool was_cut_off = network_ && network_->heal(run);
  return run.heal() || was_cut_off;
}

Stalled LocalExecutor::inspect() { return derail::inspect(current_, tracer_); }

void LocalExecutor::set_output_paused(bool paused) {
  output_paused_ = paused;
  for (TaskRun* run : current_) run->output.set_paused(paused);
}

void LocalExecutor::finalize(const std::vector<TaskRun*>& ended) {
  for (TaskRun* run : ended) {
    run->output.drain();
    progress_.on_ended(*run);
    if (network_) network_->on_replaced(*run);
  }
  interceptor_.between_attempts();
}

void LocalExecutor::close() {
  if (network_) network_->catch_up();
  for (TaskRun* run : current_) {
    run->output.drain();
    progress_.on_ended(*run);
  }
  interceptor_.wrap_up();
}

void LocalExecutor::sweep_shared_memory() {
  for (SharedMemoryWatch::Leftover& leftover : interceptor_.remove_leaked_memory()) {
    const TaskRun* maker = leftover.tree != Tracer::no_tree ? &all_[leftover.tree] : nullptr;
    const bool had_no_chance = leftover.was_maker_killed ||
                               (maker != nullptr && (!maker->ended_by_itself() || maker->exit->signal != 0));
    recorder_.record(
        Leaked{maker != nullptr ? maker->who : Attempt{}, std::move(leftover.what), had_no_chance});
  }
}

}  // namespace derail
