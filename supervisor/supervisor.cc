#include "derail/supervisor/supervisor.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "derail/supervisor/interruption.h"
#include "derail/supervisor/process/proc.h"

namespace derail {
namespace {

constexpr Duration longest_wait_after_kill = std::chrono::seconds(30);

bool is_working(const TaskRun& run) { return run.is_running() && !run.info.service; }

// What such a task leaves running is its own doing.
bool ended_by_itself(const TaskRun& run) {
  return run.exit && !run.was_stopped() && (run.exit->succeeded() || !run.is_injured);
}

}  // namespace

Supervisor::Supervisor(const Job& job, Workspace& workspace, const RunOptions& options, EventLoop& loop,
                       Recorder& recorder)
    : job_(job),
      options_(options),
      loop_(loop),
      recorder_(recorder),
      watchdog_(loop, job, std::bind_front(&Supervisor::on_hang, this)),
      crew_(job, workspace, options, loop, recorder,
            {std::bind_front(&Supervisor::on_exit, this), std::bind_front(&Supervisor::on_progress, this),
             [this] { watchdog_.forgive(); }}) {}

void Supervisor::run() {
  if (job_.timeout) timeout_ = loop_.after(*job_.timeout, [this] { on_timeout(); });
  if (interruption_descriptor() >= 0)
    interruptions_ = loop_.on_readable(interruption_descriptor(), [this] { on_interruption(); });
  crew_.start_all(true);
  watchdog_.start();
  loop_.run([this] {
    while (advance()) continue;
    if (recorder_.is_congested()) watchdog_.forgive();
    recorder_.flush();
    crew_.set_output_paused(recorder_.is_congested());
    return phase_ != Phase::done && !recorder_.is_abandoned();
  });
  crew_.drain_output();
  crew_.look_at_files(FilesSeen::Moment::end);
  recorder_.record(JobEnded{sequel_.outcome.value_or(Outcome::interrupted)});
}

bool Supervisor::any_run(const std::function<bool(const TaskRun&)>& test) const {
  return std::any_of(crew_.runs().begin(), crew_.runs().end(),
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
  if (being_replaced_.contains(run.info.rank)) return;
  if (phase_ != Phase::running) {
    // The chief's success ends the job, but does not make up for a peer's failure.
    const bool has_failed = !run.exit->succeeded() && !run.was_stopped();
    if (has_failed && sequel_.outcome == Outcome::completed) sequel_.outcome = Outcome::failed;
    return;
  }
  if (!run.exit->succeeded() || run.wants_relaunch) return on_failure(run);
  if (run.info.chief) return linger({Outcome::completed}, job_.grace);
  if (!run.info.service && being_replaced_.empty() && !any_run(is_working)) stop({Outcome::completed});
}

void Supervisor::on_failure(TaskRun& run) {
  const bool alone = job_.restart == RestartPolicy::task;
  // Many scripts cannot resume before there is something to resume from. That costs no restart.
  const bool falls_back = any_run([](const TaskRun& other) { return other.is_resuming; }) &&
                          !crew_.has_seen_a_save() && !any_run([&](const TaskRun& other) {
                            return (!alone || &other == &run) && (other.is_injured || other.last_step);
                          });
  const bool may_restart = job_.restart != RestartPolicy::none ||
                           any_run([](const TaskRun& other) { return other.wants_relaunch; });
  if (!falls_back && !(may_restart && take_restart(alone ? &run : nullptr))) {
    return linger({Outcome::failed}, options_.patience_with_peers.value_or(job_.grace));
  }
  if (!alone)
    return linger({.may_resume = !falls_back}, options_.patience_with_peers.value_or(Duration::zero()));
  being_replaced_[run.info.rank] = !falls_back;
  run.kill();
}

void Supervisor::on_progress(bool is_step) {
  watchdog_.note_progress();
  const bool is_doomed = sequel_.outcome == Outcome::failed;
  if (is_step && phase_ == Phase::lingering && is_doomed) patient_until_ = Clock::now() + patience_;
}

void Supervisor::on_hang(Duration limit, bool before_first_progress) {
  if (recorder_.is_congested()) return watchdog_.start();
  recorder_.record(Stalled{false, before_first_progress, limit, crew_.take_stacks()});
  if (phase_ == Phase::lingering) return stop(sequel_.outcome ? Sequel{Outcome::hung} : sequel_);
  const bool may_restart =
      job_.restart != RestartPolicy::none || any_run([](const TaskRun& run) { return run.wants_relaunch; });
  if (!may_restart || !take_restart(nullptr)) return stop({Outcome::hung});
  if (job_.restart != RestartPolicy::task) return stop({});
  // The whole job is silent, so every task that has not finished is stuck.
  for (TaskRun* run : crew_.runs()) {
    if (!is_working(*run) && !(run->is_running() && run->is_stalled)) continue;
    being_replaced_[run->info.rank] = true;
    crew_.spare(*run);
    run->kill();
  }
}

void Supervisor::on_timeout() {
  if (phase_ == Phase::lingering && sequel_.outcome && !options_.watch_peers_for_hangs) return stop(sequel_);
  recorder_.record(Stalled{true, false, job_.timeout.value_or(forever), crew_.take_stacks()});
  stop({Outcome::timed_out});
}

void Supervisor::on_interruption() {
  char byte = 0;
  const ssize_t count = read(interruption_descriptor(), &byte, 1);
  if (count == 0) interruptions_ = {};
  if (count <= 0) return;
  sequel_ = {Outcome::interrupted};
  if (std::exchange(was_interrupted_, true) || phase_ >= Phase::sweeping) return kill_the_rest();
  stop(sequel_);
}

void Supervisor::linger(Sequel sequel, Duration patience) {
  phase_ = Phase::lingering;
  sequel_ = sequel;
  patience_ = patience;
  patient_until_ = Clock::now() + patience;
  if (!options_.watch_peers_for_hangs) watchdog_.stop();
}

void Supervisor::stop(Sequel sequel) {
  sequel_ = sequel;
  if (sequel.outcome) timeout_ = {};
  if (phase_ >= Phase::stopping) return;
  phase_ = Phase::stopping;
  watchdog_.stop();
  being_replaced_.clear();
  for (TaskRun* run : crew_.runs()) {
    crew_.spare(*run);
    if (run->is_running()) {
      run->stop();
    } else if (!sequel.outcome || !ended_by_itself(*run)) {
      run->kill();
    }
  }
  set_deadline(Clock::now() + job_.grace, [this] {
    for (TaskRun* run : crew_.runs()) {
      if (run->was_stopped()) run->kill();
    }
    set_deadline(Clock::now() + longest_wait_after_kill, [this] {
      sequel_.outcome = sequel_.outcome.value_or(Outcome::hung);
      kill_the_rest();
    });
  });
}

void Supervisor::sweep() {
  if (sequel_.outcome != Outcome::completed && sequel_.outcome != Outcome::failed) return kill_the_rest();
  phase_ = Phase::sweeping;
  set_deadline(Clock::now() + job_.grace, [this] {
    report_leaks();
    kill_the_rest();
  });
}

void Supervisor::report_leaks() {
  const auto report = [this](const Attempt& who, Family family) {
    for (const pid_t pid : crew_.tracer().members(family)) {
      if (proc::status(pid).value_or(proc::Status{.state = 'Z'}).state == 'Z') continue;
      recorder_.record(Leaked{who, fmt::format("process {} ({})", pid, proc::command_line(pid))});
    }
  };
  for (const TaskRun* run : crew_.runs()) {
    if (ended_by_itself(*run)) report(run->who, run->family);
  }
  report({}, Tracer::no_family);
}

void Supervisor::kill_the_rest() {
  phase_ = Phase::killing;
  for (TaskRun* run : crew_.runs()) run->kill();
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
    TaskRun* run = crew_.runs()[rank];
    if (run->is_running() || run->has_processes()) return;
    ended.push_back(run);
    may_resume = may_resume && resumes;
  }
  being_replaced_.clear();
  crew_.restart(ended, may_resume);
  watchdog_.start();
}

// Takes the next step that needs no waiting. False if there is none.
bool Supervisor::advance() {
  switch (phase_) {
    case Phase::running:
      if (!being_replaced_.empty()) replace_ended_tasks();
      return false;
    case Phase::lingering: {
      std::optional<Clock::time_point> until;
      for (const TaskRun* run : crew_.runs()) {
        if (run->is_running())
          until = std::max({until.value_or(Clock::time_point()), run->spared_until,
                            is_working(*run) ? patient_until_ : Clock::time_point()});
      }
      if (until && *until > Clock::now()) {
        set_deadline(*until, [] {});
        return false;
      }
      stop(sequel_);
      return true;
    }
    case Phase::stopping:
      if (any_run([&](const TaskRun& run) {
            return run.is_running() || ((!sequel_.outcome || !ended_by_itself(run)) && run.has_processes());
          })) {
        return false;
      }
      if (sequel_.outcome) {
        sweep();
        return true;
      }
      phase_ = Phase::running;
      deadline_ = {};
      crew_.start_all(sequel_.may_resume);
      watchdog_.start();
      return false;
    case Phase::sweeping:
    case Phase::killing:
      if (!crew_.tracer().has_children()) {
        phase_ = Phase::done;
      } else if (phase_ == Phase::killing) {
        crew_.tracer().kill_all();
      }
      return false;
    case Phase::done:
      break;
  }
  return false;
}

}  // namespace derail
