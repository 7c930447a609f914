#include "derail/supervisor/local/local_executor.h"

#include <fmt/core.h>

#include <malloc.h>
#include <algorithm>
#include <csignal>

#include "derail/core/ranges.h"
#include "derail/core/signals.h"
#include "derail/supervisor/job/slurm.h"
#include "derail/supervisor/job/sockets.h"
#include "derail/supervisor/network/network.h"
#include "derail/supervisor/process/proc.h"
#include "derail/supervisor/python/hooks.h"

namespace derail {
namespace {

constexpr size_t most_recent_crashes = 64;
constexpr size_t most_tasks_caught_up = 8;
constexpr size_t most_added_tasks = 256;
constexpr size_t many_tasks = 32;

}  // namespace

LocalExecutor::LocalExecutor(const Job& job, Workspace& workspace, const RunOptions& options, EventLoop& loop,
                             Recorder& recorder, std::optional<OuterSupervisor> outer)
    : job_(job),
      workspace_(workspace),
      options_(options),
      recorder_(recorder),
      outer_(std::move(outer)),
      logs_(options.logs),
      tracer_(loop, options.trace,
              {std::bind_front(&LocalExecutor::on_signal, this),
               std::bind_front(&LocalExecutor::on_thread_ending, this),
               std::bind_front(&LocalExecutor::on_trapped_call, this),
               std::bind_front(&LocalExecutor::on_call_result, this),
               std::bind_front(&SyscallInterceptor::on_thread_gone, &interceptor_),
               std::bind_front(&LocalExecutor::on_exec, this),
               std::bind_front(&LocalExecutor::on_process_exit, this)}),
      crashes_(tracer_, {[this](ProcessTreeId tree, pid_t pid, int signal) {
                           all_[tree].tell_peers(pid, {0, signal});
                         },
                         std::bind_front(&LocalExecutor::on_crash, this)}),
      interceptor_(job, workspace, options, tracer_, recorder),
      tools_{loop, recorder, tracer_, crashes_},
      injector_(job, workspace, options, tools_, runs_, listener_),
      progress_(job, workspace, options, recorder, tracer_, injector_,
                [this](bool is_step) {
                  if (is_step) interceptor_.on_step();
                  listener_.on_progress(is_step);
                }),
      ranks_(tools_, logs_, std::bind_front(&ProgressReader::on_rank_line, &progress_)) {
  workspace.confine_supervisor();
  links_.emplace(loop, worker_socket(workspace.root()), link_listener());
  if (has_separate_networks(job)) {
    network_ = std::make_unique<Network>(all_tasks_of(job), job.seed.value_or(0), loop, recorder,
                                         [this] { listener_.on_loop_stall(); });
    injector_.set_network(*network_);
  }
  if (!options.trace) return;
  interceptor_.start(loop, injector_.schedule(), task_hooks());
  if (interceptor_.watches_files()) {
    injector_.note_files_watched();
    injector_.listen_for_power_loss([this] { interceptor_.before_power_loss(); });
    progress_.note_files_watched();
  }
  if (options.is_learning && !options.warm) survey_.emplace(tracer_, recorder);
  if (options.warm)
    warm_starter_.emplace(*options.warm, tracer_,
                          options.state && !options.state->watches_state() ? options.state->shared : "");
}

// The processes have to be gone before their shared memory is removed.
LocalExecutor::~LocalExecutor() { tracer_.shut_down(); }

TaskHooks LocalExecutor::task_hooks() {
  return {.task_of =
              [this](ProcessTreeId tree) {
                TaskRun& run = all_[tree];
                return CallingTask{run.info,         run.who,       run.was_stopped(), run.disk_faults,
                                   run.is_abandoned, run.last_step, run.last_epoch};
              },
          .workload_of = [this](ProcessTreeId tree) { return all_[tree].workload(); },
          .catch_up = [this](ProcessTreeId tree) { catch_up(all_[tree]); },
          .fire = std::bind_front(&Injector::fire, &injector_),
          .take_power_loss = std::bind_front(&Injector::take_power_loss, &injector_),
          .on_loop_stall = [this] { listener_.on_loop_stall(); }};
}

bool LocalExecutor::has_seen_a_save() const {
  if (!interceptor_.watches_files() || !options_.calls_to_first_save || !tracer_.is_tracing())
    return progress_.has_seen_a_save();
  return progress_.has_announced_a_save() ||
         interceptor_.most_changes_in_an_attempt() >= *options_.calls_to_first_save;
}

void LocalExecutor::begin_attempt(int attempt) {
  place(attempt, network_ ? network_->placement() : Placement());
}

void LocalExecutor::place(int attempt, const Placement& placement) {
  const std::vector<TaskInfo> tasks = tasks_of(job_, attempt);
  is_on_a_node_ = !placement.nodes.empty();
  environments_.emplace(job_, tasks, workspace_, placement);
  if (std::exchange(is_submitted_again_, false)) submitted_attempts_.push_back(attempt);
  if (!submitted_attempts_.empty())
    environments_->set_slurm_job(static_cast<int>(submitted_attempts_.size()), submitted_attempts_.back());
  for (const TaskInfo& task : added_tasks_) environments_->add(task);
  if (std::exchange(attempt_, attempt) == attempt) return;
  injector_.schedule().job_restarting();
  ranks_.begin_attempt();
  std::vector<std::string> names;
  for (const TaskInfo& task : tasks) names.push_back(task.name);
  if (options_.initial_tasks) names.resize(names.size() + most_added_tasks);
  segment_ = Segment::create(names, std::ranges::count(tasks, false, &TaskInfo::service));
}

void LocalExecutor::add_task(const TaskInfo& task) {
  if (runs_.size() >= segment_->tasks())
    throw InputError(fmt::format("at most {} tasks can be added", most_added_tasks));
  added_tasks_.push_back(task);
  environments_->add(task);
  injector_.schedule().add_task(task);
}

TaskState& LocalExecutor::add_run(const TaskInfo& task, int attempt) {
  return make_current(all_.emplace_back(tools_, task, attempt, static_cast<ProcessTreeId>(all_.size())));
}

void LocalExecutor::start(const std::vector<Start>& starts) {
  // Each fork copies the page tables, also of memory that has been freed since a large report.
  if (starts.size() > many_tasks) malloc_trim(0);
  for (const Start& one : starts) TaskRun::of(one.run).note_start(*segment_);
  for (const Start& one : starts) injector_.task_starting(one.run);
  for (const Start& one : starts) launch(TaskRun::of(one.run), one.role, one.may_resume);
}

Environment LocalExecutor::start_external(TaskState& run, const Role& role) {
  TaskRun::of(run).is_external = true;
  TaskRun::of(run).note_start(*segment_);
  recorder_.record(TaskStarted{run.who, 0});
  return environments_->of(run.info, role, run.who.number);
}

void LocalExecutor::end_external(TaskState& run, ExitStatus status) {
  const TaskRun& local = TaskRun::of(run);
  if (local.is_external && run.is_running()) on_process_exit(local.tree, 0, status, Clock::now());
}

void LocalExecutor::stop(TaskState& run) {
  if (!run.stalls.empty()) return kill(run);  // It could not answer.
  send_stop_signal(TaskRun::of(run), SIGTERM);
  TaskRun::of(run).signal_all(SIGCONT);
}

void LocalExecutor::kill(TaskState& run) {
  if (run.is_started) send_stop_signal(TaskRun::of(run), SIGKILL);
}

void LocalExecutor::send_stop_signal(TaskRun& run, int signal) {
  injector_.schedule().task_ending(run.info.rank);
  run.note_stop(recorder_);
  run.signal_all(signal);
  end_external(run, {0, signal});
}

void LocalExecutor::launch(TaskRun& run, const Role& role, bool may_resume) {
  Pipe pipe = make_pipe();
  run.output.open(std::move(pipe.reader), logs_.open(run.who),
                  {[this] { progress_.on_bytes(); },
                   [this, &run](std::string_view line) { progress_.on_line(run, line); }});
  run.output.set_paused(output_paused_);
  const auto confine = [this, &run](bool is_traced) {
    if (network_) network_->enter(run.info.rank);
    workspace_.confine_task();
    for (const Filter* filter : interceptor_.filters()) {
      if (is_traced) filter->install();
    }
    if (survey_ && is_traced) survey_->filter().install();
  };
  Environment environment = environments_->of(run.info, role, run.who.number);
  interceptor_.add_bucket_variables(role, environment);
  const bool has_a_fault_in_python = std::ranges::any_of(job_.faults, [&](const Fault& fault) {
    return needs_python_hook(fault) && fault.when.attempt.value_or(run.who.number) == run.who.number;
  });
  if (options_.state && (options_.state->watches_state() || options_.state->lists_lines ||
                         !options_.state->memory_folder.empty() || has_a_fault_in_python)) {
    add_hook(options_.state->shared, environment);
    environment[state_variable] = options_.state->folder;
  }
  if (!options_.import_recorder.empty()) add_hook(options_.import_recorder, environment);
  const Command resume = may_resume ? resume_command_of(role, workspace_.folder()) : Command();
  run.is_resuming = !resume.empty();
  Command command = resume.empty() ? role.command : resume;
  if (job_.runs_under(Scheduler::slurm)) note_batch_script(workspace_.folder(), command, environment);
  run.pid = spawn({std::move(command), std::move(environment), workspace_.folder(), pipe.writer.get(),
                   descriptor_limit_, confine},
                  [&](pid_t child) {
                    tracer_.adopt(child, run.tree);
                    return tracer_.is_tracing();
                  });
  recorder_.record(TaskStarted{run.who, run.pid});
  if (tracer_.is_tracing()) return;
  on_exec(run.tree, run.pid);
  if (!std::exchange(has_spawned_, true) && !outer_) {
    recorder_.record(Limitation{
        fmt::format("tasks are not traced ({}): there are no stacks, and neither a crash below a task's "
                    "first process nor leaked shared memory is seen",
                    tracer_.why_not_tracing())});
  }
}

// In a large job, the first rank's reports stand for the others'.
void LocalExecutor::catch_up(TaskRun& caller) {
  find_ranks(caller, 0);
  for (TaskState* state : runs_.size() <= most_tasks_caught_up ? runs_ : CurrentRuns{runs_[0], &caller}) {
    TaskRun& run = TaskRun::of(*state);
    if (run.is_linked) links_->drain(run.tree);
    run.output.catch_up();
  }
}

void LocalExecutor::on_exec(ProcessTreeId tree, pid_t pid) {
  if (tree == Tracer::no_tree) return;
  TaskRun& run = all_[tree];
  run.note_exec(pid);
  if (const auto rank = injector_.schedule().has_rank_targets() ? tracer_.own_rank(pid) : std::nullopt)
    injector_.schedule().rank_found(*rank, run.info.rank);
  if (warm_starter_ && tracer_.is_tracing() &&
      warm_starter_->on_exec(pid, run.who.number, interceptor_.filters()))
    recorder_.record(StartedWarm{run.who});
  if (survey_) survey_->on_exec(pid);
  find_ranks(run, pid);
  if (!run.has_begun) injector_.task_began(run);
}

// The ranks of torch.multiprocessing show only once they have met, so this is called again and again.
void LocalExecutor::find_ranks(TaskRun& run, pid_t process) {
  if (!ranks_.is_concerned(run, process)) return;
  for (const int rank : ranks_.update(run)) injector_.schedule().rank_found(rank, run.info.rank);
}

void LocalExecutor::on_signal(pid_t thread, int signal) {
  crashes_.on_signal(thread, signal);
  const ProcessTreeId tree = tracer_.tree_of(thread);
  if (tree == Tracer::no_tree || !contains(warning_signals(), signal)) return;
  const TaskRun& run = all_[tree];
  const pid_t process = tracer_.process_of(thread);
  const std::optional<int> rank = tracer_.own_rank(process);
  if (!run.is_running() || run.was_stopped() || std::ranges::none_of(runs_, &TaskState::was_hit)) return;
  if (rank && ranks_.has_lost_a_rank(run) && listener_.on_launcher_stopping) listener_.on_launcher_stopping();
  if (process == find_trainer(tracer_, run, rank))
    recorder_.record(SignalReceived{run.who, signal, rank,
                                    proc::status(process).value_or(proc::Status{}).catches(signal)});
}

void LocalExecutor::on_thread_ending(pid_t thread) {
  interceptor_.on_thread_ending(thread);
  crashes_.on_thread_ending(thread);
  if (survey_ && tracer_.process_of(thread) == thread && tracer_.tree_of(thread) != Tracer::no_tree)
    survey_->on_process_ending(all_[tracer_.tree_of(thread)], thread);
}

Tracer::Next LocalExecutor::on_trapped_call(pid_t thread) {
  const Tracer::Next next = interceptor_.on_trapped_call(thread);
  const ProcessTreeId tree = tracer_.tree_of(thread);
  if (tree == Tracer::no_tree) return next;
  if (survey_) survey_->on_trapped_call(all_[tree], thread);
  if (!ranks_.is_printing(thread)) return next;
  find_ranks(all_[tree], 0);
  return std::max(next, Tracer::Next::await_result);
}

void LocalExecutor::on_call_result(pid_t thread) {
  if (const ProcessTreeId tree = tracer_.tree_of(thread); tree != Tracer::no_tree)
    ranks_.copy_output(all_[tree], thread);
  interceptor_.on_call_result(thread);
}

void LocalExecutor::on_process_exit(ProcessTreeId tree, pid_t pid, ExitStatus status,
                                    Clock::time_point ending_since) {
  crashes_.on_exit(pid);
  interceptor_.on_exit(pid, status);
  if (tree == Tracer::no_tree) return;
  TaskRun& run = all_[tree];
  if (run.is_linked && pid != run.pid) links_->drain(tree);
  ranks_.on_exit(run, pid, status);
  if (run.outlasts_its_first_process && run.is_running()) {
    if (pid == run.pid) run.first_process_status = status;
    if (ranks_.has_a_living_rank(run)) {
      if (pid == run.pid) return;
    } else if (run.first_process_status) {
      std::tie(pid, status) = std::pair(run.pid, *run.first_process_status);
    }
  }
  if (run.is_running() && pid == run.pid) {
    injector_.schedule().task_ending(run.info.rank);
    links_->drain(tree);
    run.output.drain();
    if (outer_ && !tracer_.is_tracing() && is_crash_signal(status.signal)) {
      if (auto crash = outer_->take_crash(pid)) on_crash(tree, std::move(*crash), ending_since);
    }
  }
  if (run.note_exit(pid, status, ending_since) && !run.is_abandoned) listener_.on_exit(run);
}

void LocalExecutor::on_crash(ProcessTreeId tree, Crashed crash, Clock::time_point when) {
  listener_.on_loop_stall();
  TaskRun& run = all_[tree];
  if (crash.process.pid == run.pid && !run.is_abandoned) injector_.schedule().task_ending(run.info.rank);
  links_->drain(tree);
  run.output.drain();
  crash.who = run.who;
  crash.last_step = last_step_of(run, runs_);
  if (crash.signal == SIGABRT && crash.detail.empty())
    crash.detail = run.output.traceback().terminate_message();
  if (crash.process.pid != run.pid) recent_crashes_.push_back(crash);
  if (recent_crashes_.size() > most_recent_crashes) recent_crashes_.pop_front();
  recorder_.record(std::move(crash), when);
}

std::optional<Crashed> LocalExecutor::hand_over_crash(pid_t process) {
  for (const Crashed& crash : recent_crashes_) {
    if (crash.process.pid != process) continue;
    recorder_.record(CrashHandedOver{process});
    return crash;
  }
  return outer_ && !tracer_.is_tracing() ? outer_->take_crash(process) : std::nullopt;
}

bool LocalExecutor::heal(TaskState& run) {
  const bool was_cut_off = network_ && network_->heal(run.who);
  return TaskRun::of(run).heal() || was_cut_off;
}

Executor::Freeze LocalExecutor::freeze_of(const TaskState& run) {
  // A task that is slowed down stands still most of the time, and yet gets on.
  const auto is_slow = [this](int fault) { return injector_.schedule().kind(fault).only_slows; };
  if (!run.is_running() || (!run.stalls.empty() && std::ranges::all_of(run.stalls, is_slow)))
    return Freeze::none;
  if (tracer_.is_halted(TaskRun::of(run).workload())) return Freeze::frozen;
  // Only a tracer hears of the stop.
  return tracer_.is_tracing() && !run.stalls.empty() ? Freeze::pending : Freeze::none;
}

void LocalExecutor::after_turn(bool is_congested) {
  if (std::exchange(output_paused_, is_congested) == is_congested) return;
  for (TaskState* run : runs_) TaskRun::of(*run).output.set_paused(is_congested);
}

void LocalExecutor::record_leaked_processes() {
  const auto record = [this](const Attempt& who, ProcessTreeId tree) {
    for (const pid_t pid : tracer_.members(tree)) {
      if (proc::status(pid).value_or(proc::Status{.state = 'Z'}).state == 'Z') continue;
      recorder_.record(Leaked{who, fmt::format("process {} ({})", pid, proc::command_line(pid))});
    }
  };
  for (const TaskState* run : runs_) {
    if (run->ended_by_itself()) record(run->who, TaskRun::of(*run).tree);
  }
  record({}, Tracer::no_tree);
}

void LocalExecutor::read_last_output(const CurrentRuns& ended) {
  for (TaskState* run : ended) {
    TaskRun::of(*run).output.drain();
    progress_.on_ended(TaskRun::of(*run));
  }
}

void LocalExecutor::finalize(const CurrentRuns& ended) {
  read_last_output(ended);
  for (const TaskState* run : ended) {
    if (network_) network_->on_replaced(run->who);
  }
  interceptor_.between_attempts();
}

bool LocalExecutor::close() {
  if (network_) network_->catch_up();
  read_last_output(runs_);
  interceptor_.wrap_up();
  return tracer_.is_tracing();
}

void LocalExecutor::remove_leaked_memory() {
  for (SharedMemoryWatch::Leftover& leftover : interceptor_.remove_leaked_memory()) {
    const TaskRun* maker = leftover.tree != Tracer::no_tree ? &all_[leftover.tree] : nullptr;
    const bool had_no_chance = leftover.was_maker_killed ||
                               (maker != nullptr && (!maker->ended_by_itself() || maker->exit->signal != 0));
    recorder_.record(
        Leaked{maker != nullptr ? maker->who : Attempt{}, std::move(leftover.what), had_no_chance});
  }
}

}  // namespace derail
