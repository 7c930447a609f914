#include "derail/scenarios/analysis/exit_attribution.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <set>

#include "derail/core/folded_steps.h"
#include "derail/core/ranges.h"
#include "derail/core/signals.h"
#include "derail/inject/kinds.h"

namespace derail {
namespace {

// Steps that were reported before a death may be read this much after it.
constexpr Duration reading_lag = std::chrono::milliseconds(100);
constexpr Duration time_to_die = std::chrono::seconds(1);
constexpr Duration never = Duration::max() / 2;

bool died_of(const ExitStatus& status, int signal) {
  return signal != 0 && (status.signal == signal || status.code == 128 + signal);
}

bool was_stopped_before(const AttemptRecord& ending, Duration time) {
  return ending.stop_requested && *ending.stop_requested <= time;
}

bool is_in_force(const Timed<FaultFired>& fault, const AttemptRecord& ending, Duration time) {
  const auto healed = ending.healed.find(fault->fault);
  return fault.time <= time && (healed == ending.healed.end() || healed->second > time);
}

// The task's first process lives on, and may end as it sees fit or start the victim again.
bool hit_a_part(const FaultFired& fault, const AttemptRecord& ending) {
  return fault.pid != ending.pid && (fault.signal != SIGKILL || fault.is_on_a_part());
}

// In the words of derail's collectives, or in those of a broken connection.
bool has_ended_on_the_loss_of(const AttemptRecord& peer, const AttemptRecord& ending) {
  if (!ending.exit || (*ending.exit)->last_lines.empty()) return false;
  const TaskExited& exit = **ending.exit;
  const std::string& words =
      exit.exception && exit.exception->is_last_output ? exit.exception->message : exit.last_lines.back();
  const std::array<std::string, 5> signs = {" cannot complete: " + peer.who.task + " ",
                                            "Connection closed by peer", std::strerror(ECONNRESET),
                                            std::strerror(ECONNREFUSED), std::strerror(EPIPE)};
  return std::ranges::any_of(signs,
                             [&](const std::string& sign) { return words.find(sign) != std::string::npos; });
}

bool has_injected_crash(const AttemptRecord& ending, int pid) {
  return std::ranges::any_of(ending.crashes, [&](const JudgedCrash& crash) {
    return crash.cause == Cause::injected && crash.event->process.pid == pid;
  });
}

}  // namespace

const char* name_of(Cause cause) {
  if (cause == Cause::injected) return "injected";
  if (cause == Cause::fallout) return "fallout";
  return cause == Cause::stopped ? "stopped" : "own";
}

ExitAttribution::ExitAttribution(const History& history, Duration grace) : grace_(grace) {
  gather(history);
  find_outages();
  for (AttemptRecord& ending : exits_) {
    for (size_t index = 0; index < ending.crashes.size(); ++index)
      ending.crashes[index].cause = cause_of_crash(ending, index);
    ending.cause = cause_of_exit(ending);
  }
}

const AttemptRecord* ExitAttribution::find(const Attempt& who) const {
  const auto found = index_.find(who);
  return found == index_.end() ? nullptr : &exits_[found->second];
}

void ExitAttribution::gather(const History& history) {
  std::map<std::string, const TaskInfo*> tasks;
  for (const TaskInfo& task : history.tasks()) tasks[task.name] = &task;
  for (const auto start : history.all<TaskStarted>()) {
    if (!tasks.contains(start->who.task)) continue;
    index_[start->who] = exits_.size();
    exits_.push_back({start->who, tasks[start->who.task], start->pid, start.time});
  }
  AttemptRecord nobody;
  const auto of = [&](const Attempt& who) -> AttemptRecord& {
    return index_.contains(who) ? exits_[index_[who]] : nobody;
  };
  for (const auto stop : history.all<StopRequested>()) of(stop->who).stop_requested = stop.time;
  for (const auto fault : history.all<FaultFired>()) of(fault->who).faults.push_back(fault);
  for (const auto healing : history.all<FaultHealed>())
    of(healing->who).healed[healing->fault] = healing.time;
  for (const auto felt : history.all<FaultFelt>()) of(felt->who).felt[felt->fault] = felt.time;
  for (const auto misfire : history.all<FaultMisfired>()) {
    for (AttemptRecord& ending : exits_) {
      const auto is_that_raise = [&](const auto& fault) {
        return fault->fault == misfire->fault && type_of(fault->kind) == FaultType::raise &&
               fault.time <= misfire.time;
      };
      if (!ending.faults.empty() && is_that_raise(ending.faults.back()) &&
          (!ending.exit || ending.exit->time >= misfire.time))
        ending.felt.erase(misfire->fault);
    }
  }
  std::set<int> handed_over;
  for (const auto handover : history.all<CrashHandedOver>()) handed_over.insert(handover->pid);
  for (const auto crash : history.all<Crashed>()) {
    if (!handed_over.contains(crash->process.pid)) of(crash->who).crashes.push_back({crash});
  }
  for (const auto again : history.all<RunAgain>()) of(again->who).was_run_again = true;
  for (const auto exit : history.all<RankExited>()) of(exit->who).rank_exits.push_back(exit);
  for (const auto exit : history.all<TaskExited>()) of(exit->who).exit = exit;
  for_each_step(history, [&](Timed<StepReported> step) {
    of(step->who).steps.push_back(step.time);
    all_steps_.push_back(step.time);
  });
  std::sort(all_steps_.begin(), all_steps_.end());  // Those of several nodes may come in any order.
  for (const auto restart : history.all<Restarted>()) {
    for (const Attempt& who : restart->ended) of(who).replaced = restart;
  }
  was_cut_short_ = !history.all<Stalled>().empty() || history.outcome() == Outcome::interrupted;
}

void ExitAttribution::add_network_outage(const Timed<FaultFired>& fault, const AttemptRecord& ending) {
  if (!ending.felt.contains(fault->fault)) return;
  Duration until = type_of(fault->kind) == FaultType::reset ? fault.time
                   : ending.replaced                        ? ending.replaced->time
                                                            : never;
  if (ending.healed.contains(fault->fault)) until = ending.healed.at(fault->fault);
  outages_.push_back({&ending, fault.time, until, true});
}

// A job that still waits for the network's sake once a partition has healed has a hang of its own.
bool ExitAttribution::is_cut_off(const AttemptRecord& ending, Duration time) const {
  return std::ranges::any_of(outages_, [&](const Outage& outage) {
    const AttemptRecord& other = *outage.of;
    if (!outage.is_mutual || outage.from > time || (other.replaced && other.replaced->time < time))
      return false;
    return outage.until > time || (outage.until == outage.from && !went_on(ending, outage.from, time));
  });
}

void ExitAttribution::find_outages() {
  for (const AttemptRecord& ending : exits_) {
    if (ending.was_overlapped()) continue;
    const Duration end = ending.exit ? ending.exit->time : never;
    for (const auto& fault : ending.faults) {
      if (fault->effect == Effect::severance) add_network_outage(fault, ending);
      // A job is expected to put up with a slow peer.
      if (fault->effect == Effect::refusal && ending.felt.contains(fault->fault) && ending.has_failed())
        outages_.push_back({&ending, ending.felt.at(fault->fault), end});
      if (kind_named(fault->kind).only_slows || fault->effect > Effect::damage ||
          (fault->is_ignored && !explains(fault, ending)))
        continue;
      const auto healed = ending.healed.find(fault->fault);
      Duration until = healed != ending.healed.end() ? healed->second : end;
      if (fault->effect != Effect::stall &&
          (!explains(fault, ending) || went_on(ending, fault.time + grace_, end)))
        until = fault.time;
      outages_.push_back({&ending, fault.time, until});
    }
    for (const JudgedCrash& crash : ending.crashes)
      outages_.push_back({&ending, crash.event.time, crash.event.time});
    if (ending.has_failed() && !was_stopped_before(ending, (*ending.exit)->ending_since)) {
      outages_.push_back({&ending, (*ending.exit)->ending_since, end});
    }
  }
}

// One step may have been under way. A task that reports none is judged by the job's.
bool ExitAttribution::went_on(const AttemptRecord& ending, Duration from, Duration until) const {
  const std::vector<Duration>& steps = ending.steps.empty() ? all_steps_ : ending.steps;
  const auto first = std::upper_bound(steps.begin(), steps.end(), from + reading_lag);
  return std::upper_bound(first, steps.end(), until) - first >= 2;
}

bool ExitAttribution::is_fallout(const AttemptRecord& ending, Duration time, bool of_itself_too) const {
  return std::ranges::any_of(outages_, [&](const Outage& outage) {
    const AttemptRecord& other = *outage.of;
    if (outage.from >= time || (&other == &ending && !of_itself_too && !outage.is_mutual)) return false;
    if (other.replaced && other.replaced->time <= ending.started) return false;
    // Without steps, the only sign that the job got over it is the time since it was put right.
    // A later phase starts only when the job has come through.
    if (ending.task->is_later && other.exit && other.exit->time < ending.started) return false;
    const bool is_down = !outage.is_mutual && (!other.exit || outage.until == other.exit->time);
    const Duration put_right = !is_down ? outage.until : other.replaced ? other.replaced->time : never;
    if (all_steps_.empty() && time > put_right + grace_) return false;
    // A rank that meets the others only now and then trains on until it does.
    if (is_down && time < put_right && has_ended_on_the_loss_of(other, ending)) return true;
    return !went_on(ending, outage.until, time);
  });
}

bool ExitAttribution::explains(const Timed<FaultFired>& fault, const AttemptRecord& ending) const {
  if (!ending.exit || fault->effect == Effect::stall || fault->effect >= Effect::delay) return false;
  const ExitStatus& status = (*ending.exit)->status;
  // The error of a save in the background may come up many steps later.
  if (fault->effect == Effect::refusal)
    return ending.felt.contains(fault->fault) && (status.signal == 0 || status.signal == SIGABRT ||
                                                  (ending.stop_requested && !is_crash_signal(status.signal)));
  if (type_of(fault->kind) == FaultType::overlap) return false;
  if (type_of(fault->kind) == FaultType::raise)
    return ending.felt.contains(fault->fault) && !is_hardware_signal(status.signal) &&
           !went_on(ending, ending.felt.at(fault->fault), ending.exit->time);
  if (fault->effect == Effect::notice) {
    const Duration last_moment = fault.time + std::max(grace_, fault->grace);
    // A launcher may take its time to own up to a rank that has gone.
    if (!ending.was_run_again && !is_crash_signal(status.signal) &&
        std::ranges::any_of(ending.rank_exits,
                            [&](const auto& rank) {
                              return !rank->status.succeeded() && rank.time >= fault.time &&
                                     rank.time <= last_moment + time_to_die;
                            }) &&
        type_of(fault->kind) == FaultType::preempt)
      return true;
    const bool ends_in_kill =
        type_of(fault->kind) == FaultType::preempt || type_of(fault->kind) == FaultType::out_of_memory;
    if (ends_in_kill && died_of(status, SIGKILL)) return true;
    if (fault->is_ignored) return status.succeeded();
    if (died_of(status, fault->signal)) return true;
    if (is_crash_signal(status.signal) && type_of(fault->kind) != FaultType::out_of_memory) return false;
    // A preempted job may well finish its epoch before it leaves.
    const bool is_prompt = ending.exit->time <= last_moment;
    if (all_steps_.empty() || (is_prompt && type_of(fault->kind) == FaultType::preempt)) return is_prompt;
    return !went_on(ending, fault.time, ending.exit->time);
  }
  // A launcher may wait for its other ranks before it owns up to the dead one.
  if (fault->is_on_a_part() && !ending.was_run_again && ending.has_failed()) return true;
  if (hit_a_part(*fault, ending)) return !went_on(ending, fault.time, ending.exit->time);
  if (fault->signal == 0) return status.signal == 0;
  return died_of(status, fault->signal) || !ending.crashes.empty();
}

Cause ExitAttribution::cause_of_crash(const AttemptRecord& ending, size_t index) const {
  const Timed<Crashed>& crash = ending.crashes[index].event;
  for (const auto& fault : ending.faults) {
    const bool throws = fault->effect == Effect::refusal || type_of(fault->kind) == FaultType::raise;
    if (throws && crash->signal == SIGABRT && ending.felt.contains(fault->fault) &&
        ending.felt.at(fault->fault) <= crash.time)
      return Cause::injected;
    // A launcher passes SIGQUIT on.
    if (fault.time <= crash.time && fault->effect == Effect::notice && fault->signal == crash->signal &&
        contains(warning_signals(), crash->signal))
      return Cause::injected;
    if (fault.time > crash.time || fault->pid != crash->process.pid) continue;
    const bool fits = crash->signal == fault->signal ||
                      (fault->signal == SIGSEGV && crash->signal == SIGABRT) ||
                      type_of(fault->kind) == FaultType::out_of_memory;
    // The steps since then may be those of the launcher's other ranks.
    const bool is_prompt = fault->rank && fault->effect == Effect::fatal && crash.time <= fault.time + grace_;
    if (fits && (is_prompt || !went_on(ending, fault.time, crash.time))) return Cause::injected;
  }
  // Wrappers such as timeout(1) send themselves the signal that their child died of.
  const bool is_echo =
      index > 0 && !crash->address && ending.crashes[index - 1].event->signal == crash->signal;
  if (is_hardware_signal(crash->signal) && !is_echo) return Cause::own;
  // An abort is how many programs answer a lost peer. It is no answer to a signal that was meant for them.
  const bool follows_own_death = index > 0 || std::ranges::any_of(ending.faults, [](const auto& fault) {
                                   return fault->effect == Effect::fatal;
                                 });
  if (is_fallout(ending, crash.time, follows_own_death)) return Cause::fallout;
  return was_stopped_before(ending, crash.time) && was_cut_short_ ? Cause::stopped : Cause::own;
}

// It has failed before its first step, while an old attempt lived on, and was then started again.
bool ExitAttribution::is_refusal_to_overlap(const AttemptRecord& ending) const {
  return ending.has_failed() && ending.replaced && ending.steps.empty() &&
         std::ranges::any_of(exits_, [&](const AttemptRecord& old) {
           return old.who.number + 1 == ending.who.number && old.was_overlapped() &&
                  (!old.exit || old.exit->time > ending.started);
         });
}

bool AttemptRecord::was_overlapped() const {
  return std::ranges::any_of(faults,
                             [](const auto& fault) { return type_of(fault->kind) == FaultType::overlap; });
}

Cause ExitAttribution::cause_of_exit(const AttemptRecord& ending) const {
  if (!ending.exit) return Cause::stopped;
  for (const JudgedCrash& crash : ending.crashes) {
    if (crash.event->process.pid == ending.pid && crash.cause != Cause::fallout) return crash.cause;
  }
  const Duration since = (*ending.exit)->ending_since;
  const bool was_stopped = was_stopped_before(ending, since);
  for (const auto& fault : ending.faults) {
    const bool came_through =
        !ending.has_failed() && !ending.replaced && type_of(fault->kind) != FaultType::exit;
    if (explains(fault, ending) && !came_through && (!was_stopped || fault->effect == Effect::fatal))
      return Cause::injected;
  }
  if (was_stopped) return Cause::stopped;
  if (is_refusal_to_overlap(ending)) return Cause::fallout;
  return ending.has_failed() && is_fallout(ending, since, false) &&
                 (ending.crashes.empty() || ending.crashes[0].cause != Cause::own)
             ? Cause::fallout
             : Cause::own;
}

bool ExitAttribution::was_slowed(const Timed<Stalled>& stall) const {
  return std::ranges::any_of(stall->tasks, [&](const StalledTask& task) {
    const AttemptRecord* ending = find(task.who);
    return ending != nullptr && std::ranges::any_of(ending->faults, [&](const auto& fault) {
             return kind_named(fault->kind).only_slows && is_in_force(fault, *ending, stall.time);
           });
  });
}

bool ExitAttribution::had_a_bad_disk(const Timed<Stalled>& stall) const {
  return std::ranges::any_of(stall->tasks, [&](const StalledTask& task) {
    const AttemptRecord* ending = find(task.who);
    return ending != nullptr && std::ranges::any_of(ending->faults, [&](const auto& fault) {
             return fault->effect == Effect::refusal &&
                    (type_of(fault->kind) == FaultType::disk_full || fault->is_lasting) &&
                    ending->felt.contains(fault->fault);
           });
  });
}

bool ExitAttribution::is_held_by_a_fault(const Timed<Stalled>& stall) const {
  return std::ranges::any_of(stall->tasks, [&](const StalledTask& task) {
    const AttemptRecord* ending = find(task.who);
    return ending != nullptr &&
           (is_cut_off(*ending, stall.time) || std::ranges::any_of(ending->faults, [&](const auto& fault) {
              return fault->signal == SIGSTOP ||
                     (fault->effect == Effect::stall && !kind_named(fault->kind).only_slows &&
                      is_in_force(fault, *ending, stall.time));
            }));
  });
}

bool ExitAttribution::is_accounted_for(const Timed<Stalled>& stall) const {
  return is_held_by_a_fault(stall) || std::ranges::any_of(stall->tasks, [&](const StalledTask& task) {
           const AttemptRecord* ending = find(task.who);
           if (ending == nullptr) return false;
           // A peer's death leaves a task waiting. A fault that its victim got over does not.
           return std::ranges::any_of(outages_, [&](const Outage& outage) {
             const AttemptRecord& other = *outage.of;
             const bool has_died =
                 other.exit && other.exit->time < stall.time && outage.until == other.exit->time;
             return has_died && !(other.replaced && other.replaced->time <= ending->started) &&
                    !went_on(*ending, outage.until, stall.time);
           });
         });
}

// If training goes on although its wrapper did not start the victim again, the victim was not the trainer.
bool ExitAttribution::has_missed_the_trainer(const Timed<FaultFired>& fault,
                                             const AttemptRecord& victim) const {
  if (fault->effect != Effect::fatal || fault->is_on_a_part() || fault->pid == victim.pid ||
      victim.cause == Cause::injected)
    return false;
  return went_on(victim, fault.time, victim.exit->time) && !victim.was_run_again;
}

bool ExitAttribution::has_landed(const Timed<FaultFired>& fault) const {
  const AttemptRecord* victim = find(fault->who);
  if (victim != nullptr && type_of(fault->kind) == FaultType::raise)
    return victim->felt.contains(fault->fault);
  if (victim != nullptr && type_of(fault->kind) == FaultType::overlap) return victim->replaced.has_value();
  if (victim != nullptr && fault->effect > Effect::damage)
    return type_of(fault->kind) == FaultType::hold || victim->felt.contains(fault->fault);
  if (victim == nullptr || !fault->inescapable || !victim->exit) return true;
  if (fault->effect == Effect::stall)
    return victim->stop_requested || victim->has_failed() || victim->healed.contains(fault->fault);
  if (has_missed_the_trainer(fault, *victim)) return false;
  if (has_injected_crash(*victim, fault->pid) || hit_a_part(*fault, *victim)) return true;
  return victim->cause == Cause::injected || victim->cause == Cause::stopped;
}

}  // namespace derail
