#include "derail/supervisor/policy/supervisor.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "derail/core/error.h"
#include "derail/supervisor/loop/interruption.h"
#include "derail/supervisor/process/proc.h"

namespace derail {
namespace {

constexpr Duration longest_wait_after_kill = std::chrono::seconds(30);

bool is_working(const TaskRun& run) { return run.is_running() && !run.info.service; }

}  // namespace

Supervisor::Supervisor(const Job& job, Workspace& workspace, const RunOptions& options, EventLoop& loop,
                       Recorder& recorder)
    : job_(job),
      options_(options),
      loop_(loop),
      recorder_(recorder),
      watchdog_(loop, job, std::bind_front(&Supervisor::on_hang, this)),
      task_group_(job, workspace, options, loop, recorder,
                  {std::bind_front(&Supervisor::on_exit, this),
                   std::bind_front(&Supervisor::on_progress, this), [this] { watchdog_.extend_deadline(); }}),
      is_open_(options.initial_tasks.has_value()) {}

void Supervisor::run(const std::function<void()>& after_each_turn) {
  if (job_.timeout) timeout_ = loop_.after(*job_.timeout, [this] { time_out(*job_.timeout); });
  if (interruption_descriptor() >= 0)
    interruptions_ = loop_.on_readable(interruption_descriptor(), [this] { on_interruption(); });
  task_group_.start_first_attempt();
  watchdog_.start();
  loop_.run([&] {
    while (advance()) continue;
    after_each_turn();
    task_group_.after_turn();
    if (recorder_.is_congested()) watchdog_.extend_deadline();
    recorder_.flush();
    task_group_.set_output_paused(recorder_.is_congested());
    return (phase_ != Phase::done || is_open_) && !recorder_.is_abandoned();
  });
  if (recorder_.is_abandoned()) return;
  task_group_.wrap_up();
  recorder_.record(JobEnded{next_.outcome.value_or(Outcome::interrupted), task_group_.is_tracing()});
}

bool Supervisor::any_run(const std::function<bool(const TaskRun&)>& test) const {
  return std::any_of(task_group_.runs().begin(), task_group_.runs().end(),
                     [&](const TaskRun* run) { return test(*run); });
}

void Supervisor::set_deadline(Clock::time_point time, EventLoop::Callback action) {
  deadline_ = loop_.at(time, std::move(action));
}

bool Supervisor::take_restart(const TaskRun* only) {
  int& used = restarts_[only != nullptr ? only->info.rank : -1];
  if (used >= job_.max_restarts) return false;
  ++used;
  return true;
}

void Supervisor::on_exit(TaskRun& run) {
  if (being_replaced_.contains(run.info.rank) || options_.coordinator >= 0) return;
  if (phase_ != Phase::running) {
    // The chief's success ends the job, but does not make up for a peer's failure.
    const bool has_failed = !run.exit->succeeded() && !run.was_stopped();
    if (has_failed && next_.outcome == Outcome::completed) next_.outcome = Outcome::failed;
    return;
  }
  if (run.was_stopped()) return;  // On an order, and for good.
  const bool hides_a_death = run.has_lost_its_workload() && job_.relaunch != false;
  if (!run.exit->succeeded() || hides_a_death) return on_failure(run);
  // A bad disk stays bad until the job has ended by itself, so the last task to end sets the relaunch off.
  const bool is_last = run.info.chief || !any_run(is_working);
  const bool is_alone = job_.restart == RestartPolicy::task;
  if (run.wants_relaunch && (run.disk_faults.empty() || is_alone)) return on_failure(run);
  if (is_last && !is_alone &&
      any_run([](const TaskRun& other) { return other.wants_relaunch && other.exit; }))
    return on_failure(run);
  if (run.info.chief) linger({has_failed_ ? Outcome::failed : Outcome::completed}, job_.grace);
}

void Supervisor::require_running() const {
  if (phase_ != Phase::running) throw InputError("the job is ending or restarting");
}

void Supervisor::terminate(TaskRun& run, bool may_restart) {
  const bool restarts =
      may_restart && run.is_running() && phase_ == Phase::running && job_.restart == RestartPolicy::task;
  if (restarts && take_restart(&run)) being_replaced_[run.info.rank] = true;
  if (!may_restart) being_replaced_.erase(run.info.rank);
  task_group_.spare(run);
  run.kill();
  task_group_.take_back(run, {0, SIGKILL});
}

// Whether this attempt has failed before its first step, exactly as the one before. The next would too.
bool Supervisor::repeats_a_failed_resume(const TaskRun& run) {
  const bool was_hit = any_run([](const TaskRun& other) { return other.was_hit; });
  const bool is_own = has_had_a_fault_ && !was_hit && run.exit &&
                      !any_run([](const TaskRun& other) { return other.last_step.has_value(); }) &&
                      (job_.restart != RestartPolicy::task || task_group_.runs().size() == 1);
  has_had_a_fault_ = has_had_a_fault_ || was_hit;
  const std::vector<std::string> lines = run.output.last_lines();
  const std::string end =
      is_own && !lines.empty() ? describe(run.exit.value_or(ExitStatus())) + lines.back() : "";
  return std::exchange(last_failed_resume_, end) == end && !end.empty();
}

void Supervisor::on_failure(TaskRun& run) {
  const bool alone = job_.restart == RestartPolicy::task;
  // Many scripts cannot resume before there is something to resume from. That costs no restart.
  const auto is_affected = [&](const TaskRun& other) { return !alone || &other == &run; };
  const bool falls_back =
      any_run([&](const TaskRun& other) { return is_affected(other) && other.is_resuming; }) &&
      !any_run(
          [&](const TaskRun& other) { return is_affected(other) && (other.was_hit || other.last_step); }) &&
      !task_group_.has_seen_a_save();
  const bool may_restart = job_.restart != RestartPolicy::none ||
                           any_run([](const TaskRun& other) { return other.wants_relaunch; });
  const bool is_hopeless = repeats_a_failed_resume(run);
  if (!falls_back && !(may_restart && !is_hopeless && take_restart(alone ? &run : nullptr))) {
    has_failed_ = true;
    if (options_.initial_tasks && !run.info.chief) return;
    return linger({Outcome::failed}, options_.patience_with_peers.value_or(job_.grace));
  }
  if (!alone)
    return linger({.may_resume = !falls_back}, options_.patience_with_peers.value_or(Duration::zero()));
  being_replaced_[run.info.rank] = !falls_back;
  run.kill();
}

void Supervisor::on_progress(bool is_step) {
  watchdog_.note_progress();
  progress_ = {progress_.signs + 1, progress_.steps + (is_step ? 1 : 0)};
  const bool is_doomed = next_.outcome == Outcome::failed;
  if (is_step && phase_ == Phase::lingering && is_doomed) patient_until_ = Clock::now() + patience_;
}

void Supervisor::on_hang(Duration limit, bool before_first_progress) {
  if (recorder_.is_congested()) return watchdog_.start();
  if (!any_run([](const TaskRun& run) { return run.is_running(); })) return watchdog_.start();
  Stalled stall = task_group_.inspect();
  stall.limit = limit;
  stall.before_first_progress = before_first_progress;
  recorder_.record(std::move(stall));
  if (phase_ == Phase::lingering) return stop(next_.outcome ? NextAction{Outcome::hung} : next_);
  const bool may_restart =
      job_.restart != RestartPolicy::none || any_run([](const TaskRun& run) { return run.wants_relaunch; });
  if (!may_restart || !take_restart(nullptr)) return stop({Outcome::hung});
  if (job_.restart != RestartPolicy::task) return stop({});
  // The whole job is silent, so every task that has not finished is stuck.
  for (TaskRun* run : task_group_.runs()) {
    if (!is_working(*run) && !(run->is_running() && run->is_still_stalled())) continue;
    being_replaced_[run->info.rank] = true;
    task_group_.spare(*run);
    run->kill();
  }
}

void Supervisor::time_out(Duration limit) {
  if (phase_ >= Phase::stopping && next_.outcome) return;
  if (phase_ == Phase::lingering && next_.outcome && !options_.watch_peers_for_hangs) return stop(next_);
  Stalled stall = task_group_.inspect();
  stall.limit = limit;
  stall.whole_run_timed_out = true;
  recorder_.record(std::move(stall));
  stop({Outcome::timed_out});
}

void Supervisor::on_interruption() {
  char byte = 0;
  const ssize_t count = read(interruption_descriptor(), &byte, 1);
  if (count == 0) interruptions_ = {};
  if (count <= 0) return;
  is_open_ = false;
  if (phase_ == Phase::done) return;
  next_ = {Outcome::interrupted};
  if (std::exchange(was_interrupted_, true) || phase_ >= Phase::sweeping) return kill_the_rest();
  stop(next_);
}

void Supervisor::abandon() {
  is_open_ = false;
  next_ = {Outcome::interrupted};
  if (phase_ < Phase::killing) kill_the_rest();
  while (advance()) continue;
}

void Supervisor::linger(NextAction next, Duration patience) {
  phase_ = Phase::lingering;
  next_ = next;
  patience_ = patience;
  patient_until_ = Clock::now() + patience;
  if (!options_.watch_peers_for_hangs) watchdog_.stop();
}

void Supervisor::stop(NextAction next) {
  next_ = next;
  if (next.outcome) timeout_ = {};
  if (phase_ >= Phase::stopping) return;
  phase_ = Phase::stopping;
  watchdog_.stop();
  being_replaced_.clear();
  for (TaskRun* run : task_group_.runs()) {
    task_group_.spare(*run);
    if (run->is_running()) {
      run->stop();
      task_group_.take_back(*run, {0, SIGTERM});  // One that was lent has no process of ours to wait for.
    } else if (!next.outcome || !run->ended_by_itself()) {
      run->kill();
    }
  }
  set_deadline(Clock::now() + job_.grace, [this] {
    for (TaskRun* run : task_group_.runs()) {
      if (run->was_stopped()) run->kill();
    }
    set_deadline(Clock::now() + longest_wait_after_kill, [this] {
      next_.outcome = next_.outcome.value_or(Outcome::hung);
      kill_the_rest();
    });
  });
}

void Supervisor::sweep() {
  if (next_.outcome == Outcome::interrupted) return kill_the_rest();
  phase_ = Phase::sweeping;
  set_deadline(Clock::now() + job_.grace, [this] {
    report_leaks();
    kill_the_rest();
  });
}

void Supervisor::report_leaks() {
  const auto report = [this](const Attempt& who, ProcessTreeId tree) {
    for (const pid_t pid : task_group_.tracer().members(tree)) {
      if (proc::status(pid).value_or(proc::Status{.state = 'Z'}).state == 'Z') continue;
      recorder_.record(Leaked{who, fmt::format("process {} ({})", pid, proc::command_line(pid))});
    }
  };
  for (const TaskRun* run : task_group_.runs()) {
    if (run->ended_by_itself()) report(run->who, run->tree);
  }
  report({}, Tracer::no_tree);
}

void Supervisor::kill_the_rest() {
  phase_ = Phase::killing;
  for (TaskRun* run : task_group_.runs()) run->kill();
  set_deadline(Clock::now() + longest_wait_after_kill, [this] {
    recorder_.record(Limitation{
        "some processes did not die of SIGKILL; the kernel may be stuck on a device or a mount", true});
    phase_ = Phase::done;
  });
}

void Supervisor::replace_ended_tasks() {
  std::vector<TaskRun*> ended;
  bool may_resume = true;
  for (const auto& [rank, resumes] : being_replaced_) {
    TaskRun* run = task_group_.runs()[rank];
    if (run->is_running() || run->has_processes()) return;
    ended.push_back(run);
    may_resume = may_resume && resumes;
  }
  being_replaced_.clear();
  task_group_.restart(ended, may_resume);
  watchdog_.start();
}

// Takes the next step that needs no waiting. False if there is none.
bool Supervisor::advance() {
  switch (phase_) {
    case Phase::running:
      if (!being_replaced_.empty()) replace_ended_tasks();
      if (is_open_ || any_run([&](const TaskRun& run) {
            return is_working(run) || (!run.info.service && being_replaced_.contains(run.info.rank));
          }))
        return false;
      stop({has_failed_ ? Outcome::failed : Outcome::completed});
      return true;
    case Phase::lingering: {
      std::optional<Clock::time_point> until;
      for (const TaskRun* run : task_group_.runs()) {
        if (run->is_running())
          until = std::max({until.value_or(Clock::time_point()), run->spared_until,
                            is_working(*run) ? patient_until_ : Clock::time_point()});
      }
      if (until && *until > Clock::now()) {
        set_deadline(*until, [] {});
        return false;
      }
      stop(next_);
      return true;
    }
    case Phase::stopping:
      if (any_run([&](const TaskRun& run) {
            return run.is_running() || ((!next_.outcome || !run.ended_by_itself()) && run.has_processes());
          })) {
        return false;
      }
      if (next_.outcome) {
        sweep();
        return true;
      }
      phase_ = Phase::running;
      deadline_ = {};
      task_group_.restart_all(next_.may_resume);
      watchdog_.start();
      return false;
    case Phase::sweeping:
    case Phase::killing:
      if (!task_group_.tracer().has_children()) {
        phase_ = Phase::done;
        deadline_ = {};
      } else if (phase_ == Phase::killing) {
        task_group_.tracer().kill_all();
      }
      return false;
    case Phase::done:
      break;
  }
  return false;
}

}  // namespace derail
