#include "derail/supervisor/policy/supervisor.h"

#include <algorithm>
#include <utility>

#include "derail/inject/fault.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail {
namespace {

constexpr Duration shortest_stall = std::chrono::milliseconds(500);
constexpr Duration time_for_a_launcher_to_stop = launchers_patience + std::chrono::seconds(2);
constexpr Duration silence_that_ends_a_pause = std::chrono::seconds(10);

bool is_working(const TaskState& run) { return run.is_running() && !run.info.service; }

}  // namespace

Supervisor::Supervisor(const Job& job, const PolicyOptions& options, WatchedFiles watched, Executor& executor,
                       EventLoop& loop, Recorder& recorder)
    : job_(job),
      options_(options),
      executor_(executor),
      loop_(loop),
      recorder_(recorder),
      watchdog_(loop, job, std::bind_front(&Supervisor::on_hang, this)),
      task_group_(job, executor, recorder, std::move(watched)),
      shutdown_(loop, recorder, executor, job.grace),
      old_attempts_(loop, recorder, executor),
      is_open_(options.initial_tasks.has_value()) {
  executor.set_listener(
      {.on_exit = std::bind_front(&Supervisor::on_exit, this),
       .on_progress = std::bind_front(&Supervisor::on_progress, this),
       .on_fault = [this] { task_group_.record_watched_files(FilesSeen::Moment::fault); },
       .on_loop_stall = [this] { watchdog_.extend_deadline(); },
       .on_kill_near = std::bind_front(&Supervisor::on_kill_near, this),
       .on_launcher_stopping = [this] { watchdog_.extend_deadline(time_for_a_launcher_to_stop); }});
}

void Supervisor::run(const std::function<void()>& after_each_turn) {
  if (job_.timeout) timeout_ = loop_.after(*job_.timeout, [this] { time_out(*job_.timeout); });
  const InterruptionWatch interruptions(loop_, [this] {
    is_open_ = false;
    if (phase_ != Phase::done) stop({Outcome::interrupted});
  });
  task_group_.start_first_attempt(options_);
  last_progress_ = Clock::now();
  watchdog_.start();
  loop_.run([&] {
    while (advance()) continue;
    after_each_turn();
    if (recorder_.is_congested()) watchdog_.extend_deadline();
    recorder_.flush();
    executor_.after_turn(recorder_.is_congested());
    return (phase_ != Phase::done || is_open_) && !recorder_.is_abandoned();
  });
  if (recorder_.is_abandoned()) return;
  const bool was_traced = executor_.close();
  task_group_.record_watched_files(FilesSeen::Moment::end);
  executor_.remove_leaked_memory();  // Only now, since a watched glob may match it.
  // There is no outcome if a task did not die for a restart.
  recorder_.record(JobEnded{next_.outcome.value_or(Outcome::hung), was_traced});
}

bool Supervisor::any_run(const std::function<bool(const TaskState&)>& test) const {
  return std::ranges::any_of(executor_.runs(), [&](const TaskState* run) { return test(*run); });
}

bool Supervisor::may_restart_at_all() const {
  return job_.restart != RestartPolicy::none || any_run(&TaskState::wants_relaunch);
}

bool Supervisor::take_restart(int& used) const {
  if (used >= job_.max_restarts) return false;
  ++used;
  return true;
}

TaskGroup& Supervisor::running_group() {
  if (phase_ != Phase::running) throw InputError("the job is ending or restarting");
  return task_group_;
}

Stalled Supervisor::inspect() {
  Stalled stall = executor_.inspect();
  watchdog_.extend_deadline();
  return stall;
}

void Supervisor::on_exit(TaskState& run) {
  if (being_replaced_.contains(run.info.rank)) return;
  if (phase_ != Phase::running) {
    // The chief's success ends the job, but does not make up for a peer's failure.
    const bool has_failed = !run.exit->succeeded() && !run.was_stopped();
    if (has_failed && next_.outcome == Outcome::completed) next_.outcome = Outcome::failed;
    return;
  }
  if (run.was_stopped()) return;  // On request, and for good.
  const bool hides_a_death = run.has_lost_its_workload && job_.relaunch != false;
  if (!run.exit->succeeded() || hides_a_death) return on_failure(run);
  // A bad disk stays bad until the job has ended by itself, so the last task to end sets the relaunch off.
  const bool is_last = run.info.chief || !any_run(is_working);
  const bool is_alone = job_.restart == RestartPolicy::task;
  if (run.wants_relaunch && (!run.has_disk_fault || is_alone)) return on_failure(run);
  if (is_last && !is_alone &&
      any_run([](const TaskState& other) { return other.wants_relaunch && other.exit; }))
    return on_failure(run);
  if (run.info.chief) await_peers({has_failed_ ? Outcome::failed : Outcome::completed}, job_.grace);
}

void Supervisor::terminate(TaskState& run, bool may_restart) {
  const bool restarts =
      may_restart && run.is_running() && phase_ == Phase::running && job_.restart == RestartPolicy::task;
  if (restarts && take_restart(task_restarts_[run.info.rank])) being_replaced_[run.info.rank] = true;
  if (!may_restart) being_replaced_.erase(run.info.rank);
  executor_.kill(run);
}

// Whether this attempt has failed before its first step, exactly as the one before. The next would too.
bool Supervisor::repeats_a_failed_resume(const TaskState& run) {
  const bool was_hit = any_run(&TaskState::was_hit);
  const bool is_own = has_had_a_fault_ && !was_hit &&
                      !any_run([](const TaskState& other) { return other.last_step.has_value(); }) &&
                      (job_.restart != RestartPolicy::task || executor_.runs().size() == 1);
  has_had_a_fault_ = has_had_a_fault_ || was_hit;
  const std::string end = is_own && !run.last_line.empty() ? describe(*run.exit) + run.last_line : "";
  return std::exchange(last_failed_resume_, end) == end && !end.empty();
}

void Supervisor::on_failure(TaskState& run) {
  // A new attempt may rightly refuse to start while the old one lives. That costs no restart.
  if (old_attempts_.has_any() &&
      !any_run([](const TaskState& other) { return other.was_hit || other.last_step; }))
    return await_peers({}, Duration::zero());
  const bool alone = job_.restart == RestartPolicy::task;
  // Many scripts cannot resume before there is something to resume from. That costs no restart.
  const auto is_affected = [&](const TaskState& other) { return !alone || &other == &run; };
  const bool falls_back =
      any_run([&](const TaskState& other) { return is_affected(other) && other.is_resuming; }) &&
      !any_run(
          [&](const TaskState& other) { return is_affected(other) && (other.was_hit || other.last_step); }) &&
      !options_.has_saved && !executor_.has_seen_a_save();
  const bool is_hopeless = repeats_a_failed_resume(run);
  int& restarts = alone ? task_restarts_[run.info.rank] : job_restarts_;
  if (!falls_back && !(may_restart_at_all() && !is_hopeless && take_restart(restarts))) {
    has_failed_ = true;
    if (options_.initial_tasks && !run.info.chief) return;
    return await_peers({Outcome::failed}, options_.patience_with_peers.value_or(job_.grace));
  }
  if (!alone)
    return await_peers({.may_resume = !falls_back}, options_.patience_with_peers.value_or(Duration::zero()));
  being_replaced_[run.info.rank] = !falls_back;
  executor_.kill(run);
}

void Supervisor::on_progress(bool is_step) {
  watchdog_.note_progress();
  last_progress_ = Clock::now();
  if (is_step && phase_ == Phase::awaiting_peers && next_.outcome == Outcome::failed)
    patient_until_ = Clock::now() + patience_;
}

// Whether that is a hang depends on what the job has saved, which is for the checks to say.
void Supervisor::on_kill_near(int signal) {
  const Clock::time_point now = Clock::now();
  if (now - last_progress_ < shortest_stall || now - last_look_ < shortest_stall) return;
  Stalled stall = inspect();
  stall.limit = now - last_progress_;
  stall.after_signal = signal;
  recorder_.record(std::move(stall), now);
  last_look_ = Clock::now();
}

void Supervisor::on_hang(Duration limit, bool before_first_progress) {
  // The new attempt may be waiting for a lock that the old one holds.
  if (old_attempts_.has_any()) {
    old_attempts_.wake();
    return watchdog_.start();
  }
  if (recorder_.is_congested() || !any_run(&TaskState::is_running)) return watchdog_.start();
  Stalled stall = inspect();
  stall.limit = limit;
  stall.before_first_progress = before_first_progress;
  recorder_.record(std::move(stall));
  if (phase_ == Phase::awaiting_peers) return stop(next_.outcome ? NextAction{Outcome::hung} : next_);
  if (!may_restart_at_all() || !take_restart(job_restarts_)) return stop({Outcome::hung});
  if (job_.restart != RestartPolicy::task) return stop({});
  // The whole job is silent, so every task that has not finished is stuck.
  for (TaskState* run : executor_.runs()) {
    if (!run->is_running() || (run->info.service && run->stalls.empty())) continue;
    being_replaced_[run->info.rank] = true;
    executor_.kill(*run);
  }
}

void Supervisor::time_out(Duration limit) {
  if (shutdown_.ends_the_job()) return;
  if (phase_ == Phase::awaiting_peers && next_.outcome && !options_.watch_peers_for_hangs) return stop(next_);
  Stalled stall = inspect();
  stall.limit = limit;
  stall.whole_run_timed_out = true;
  recorder_.record(std::move(stall));
  stop({Outcome::timed_out});
}

void Supervisor::await_peers(NextAction next, Duration patience) {
  phase_ = Phase::awaiting_peers;
  next_ = next;
  patience_ = patience;
  patient_until_ = Clock::now() + patience;
  if (!options_.watch_peers_for_hangs) watchdog_.stop();
}

void Supervisor::stop(NextAction next) {
  using Goal = Shutdown::Goal;
  phase_ = Phase::stopping;
  next_ = next;
  watchdog_.stop();
  being_replaced_.clear();
  shutdown_.begin(!next.outcome                          ? Goal::restart
                  : next.outcome == Outcome::interrupted ? Goal::interrupt
                                                         : Goal::end);
}

void Supervisor::replace_ended_tasks() {
  CurrentRuns ended;
  bool may_resume = true;
  for (const auto& [rank, resumes] : being_replaced_) {
    TaskState* run = executor_.runs()[rank];
    if (run->is_running() || executor_.has_processes(*run)) return;
    ended.push_back(run);
    may_resume = may_resume && resumes;
  }
  being_replaced_.clear();
  task_group_.restart(ended, may_resume);
  watchdog_.start();
}

bool Supervisor::is_waiting_for_old_attempts() {
  old_attempts_.wake();
  return old_attempts_.has_any();
}

// Without a watchdog, nothing else would show that the new attempt waits for the old one.
void Supervisor::end_a_pause_after_silence() {
  const Clock::time_point end = last_progress_ + silence_that_ends_a_pause;
  if (Clock::now() >= end) return old_attempts_.wake();
  end_of_pause_ = loop_.at(end, [] {});
}

// Takes the next step that needs no waiting. False if there is none.
bool Supervisor::advance() {
  if (std::exchange(has_had_old_attempts_, old_attempts_.has_any()) && !has_had_old_attempts_)
    watchdog_.extend_deadline();
  switch (phase_) {
    case Phase::running:
      if (old_attempts_.abandon_overlapped()) {
        being_replaced_.clear();
        has_had_a_fault_ = true;
        ++job_restarts_;
        task_group_.restart_all(true);
        last_progress_ = Clock::now();
        watchdog_.start();
        return true;
      }
      if (has_had_old_attempts_ && !job_.hang_timeout) end_a_pause_after_silence();
      if (!being_replaced_.empty()) replace_ended_tasks();
      if (is_open_ || any_run([&](const TaskState& run) {
            return is_working(run) || (!run.info.service && being_replaced_.contains(run.info.rank));
          }) ||
          is_waiting_for_old_attempts())
        return false;
      stop({has_failed_ ? Outcome::failed : Outcome::completed});
      return true;
    case Phase::awaiting_peers: {
      Clock::time_point until;
      for (const TaskState* run : executor_.runs()) {
        if (run->is_running()) until = std::max(until, run->fault_lasts_until);
        if (is_working(*run)) until = std::max(until, patient_until_);
      }
      if (until > Clock::now()) {
        end_of_patience_ = loop_.at(until, [] {});
        return false;
      }
      if (is_waiting_for_old_attempts()) return false;
      stop(next_);
      return true;
    }
    case Phase::stopping:
      if (!shutdown_.advance()) return false;
      phase_ = shutdown_.ends_the_job() ? Phase::done : Phase::running;
      if (phase_ == Phase::done) return false;
      shutdown_.reset();
      task_group_.restart_all(next_.may_resume);
      last_progress_ = Clock::now();
      watchdog_.start();
      return false;
    case Phase::done:
      break;
  }
  return false;
}

}  // namespace derail
