// How the job answers a warning signal: whether it saves or ends in time, or hangs.
#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "derail/core/signals.h"
#include "derail/diagnosis/hangs.h"
#include "derail/scenarios/analysis/signal_answers.h"
#include "derail/scenarios/checks/check.h"

namespace derail::checks {
namespace {

constexpr int times_the_longest_gap = 3;
constexpr Duration shortest_hang = std::chrono::milliseconds(500);

// Nothing if it has not stood still for long enough to tell.
std::optional<Duration> time_of_hang(const Evidence& evidence, const SignalAnswer& answer,
                                     Duration stalled_at) {
  Duration since = answer.fault.time;
  const AttemptRecord* victim = evidence.exits.find(answer.fault->who);
  bool has_begun = false;
  for (const Event& event : evidence.history.events) {
    if (!is_a_sign_of_work(event.data) || event.time < victim->started || event.time > stalled_at) continue;
    const auto* call = std::get_if<FileCalled>(&event.data);
    has_begun = has_begun || call == nullptr || call->op == FileOp::write;
    since = std::max(since, event.time);
  }
  Duration usual = longest_time_without_work(evidence.history, answer.fault.time, false);
  if (evidence.runs.baseline)
    usual = std::max(usual, longest_time_without_work(*evidence.runs.baseline, forever, !has_begun));
  if (!evidence.runs.baseline && !has_begun) return std::nullopt;
  return stalled_at - since >= std::max(shortest_hang, times_the_longest_gap * usual)
             ? std::optional(stalled_at - since)
             : std::nullopt;
}

// As opposed to waiting for a peer or a lock.
bool is_any_trainer_busy(const Stalled& stall) {
  return std::ranges::any_of(stall.tasks, [](const StalledTask& task) {
    const bool has_ranks = std::ranges::any_of(task.processes, &ProcessStacks::has_own_rank);
    return std::ranges::any_of(task.processes, [&](const ProcessStacks& process) {
      return (has_ranks ? process.has_own_rank : &process == task.processes.data()) &&
             (process.is_asleep || process.activity == Activity::spinning);
    });
  });
}

// It has saved somewhere else than under `checkpoints`, or rests because it had just saved.
bool has_nothing_left_to_save(const Evidence& evidence, const SignalAnswer& answer, const Stalled& stall) {
  const RunAnalysis& analysis = evidence.analysis;
  const std::vector<Event>& events = evidence.history.events;
  const bool has_lost_no_step = std::ranges::any_of(analysis.resumes.found, [&](const Resume& resume) {
    return resume.who.number == answer.fault->who.number + 1 && !resume.from_scratch &&
           resume.from_at_least >= resume.reached;
  });
  const auto is_a_step = [&](const Event& event) {
    const auto* step = std::get_if<StepReported>(&event.data);
    return step != nullptr && step->who == answer.fault->who;
  };
  const bool had_just_saved = std::ranges::any_of(analysis.saves.read, [&](const auto& read) {
    if (read.second < 0 || events[read.first].time < answer.fault.time) return false;
    const auto end = events.begin() + static_cast<ptrdiff_t>(analysis.saves.all[read.second].events.back());
    return end->time <= answer.fault.time && std::count_if(end, events.end(), is_a_step) <= 1;
  });
  return has_lost_no_step && (!had_just_saved || is_any_trainer_busy(stall));
}

std::string describe_kill(const SignalAnswer& answer) {
  const std::string grace = format_duration(answer.fault->grace);
  if (!answer.killed_by_launcher) return fmt::format("the kill at the end of its grace period of {}", grace);
  return fmt::format("its own launcher, which killed rank {} after {} of a grace period of {}",
                     *answer.killed_by_launcher, format_duration(answer.killed_after.value_or(Duration())),
                     grace);
}

// True if it has hung.
bool judge_stall(const Evidence& evidence, const SignalAnswer& answer, const Timed<Stalled>& stall,
                 Judgement& judgement) {
  const std::string signal = signal_name(answer.fault->signal);
  const bool has_ended_after_all = !answer.killed_after && answer.ended_after && stall->after_signal != 0 &&
                                   answer.ended_after <= answer.fault->grace &&
                                   !evidence.exits.find(answer.fault->who)->stop_requested;
  if (stall->after_signal == 0 || answer.saved_after || answer.has_lost_a_peer || has_ended_after_all ||
      has_nothing_left_to_save(evidence, answer, *stall) || evidence.exits.was_slowed(stall) ||
      evidence.exits.had_a_bad_disk(stall) || evidence.exits.is_held_by_a_fault(stall) ||
      (answer.has_begun_a_save && is_any_trainer_busy(*stall)))
    return false;
  const std::optional<Duration> still = time_of_hang(evidence, answer, stall.time);
  const bool are_saves_seen = !evidence.history.all<FileCalled>().empty() ||
                              !evidence.history.all<Saved>().empty() ||
                              (evidence.runs.baseline && !evidence.runs.baseline->all<FileCalled>().empty());
  if (!still) {
    judgement.warn(FindingKind::not_checked,
                   fmt::format("the job caught {} and stood still until it was killed, but the grace period "
                               "is too short to tell a hang from a slow step",
                               signal));
    return false;
  }
  if (evidence.scenario.expect.hang) return true;
  judgement.findings.push_back(
      {FindingKind::hang, are_saves_seen ? Severity::error : Severity::warning,
       fmt::format("the job caught {}, and then neither trained{} nor ended for {}, until {}; {}{}", signal,
                   are_saves_seen ? ", saved" : "", format_duration(*still),
                   answer.killed_by_launcher ? "it was ended by " + describe_kill(answer) : "it was killed",
                   diagnose(*stall).summary,
                   are_saves_seen ? "" : ". Name its `checkpoints`, to show whether it had saved")});
  return true;
}

void judge_answer(const Evidence& evidence, const SignalAnswer& answer, Judgement& judgement) {
  const std::string signal = signal_name(answer.fault->signal);
  if (answer.stall && judge_stall(evidence, answer, *answer.stall, judgement)) return;
  const Duration grace = std::max(evidence.scenario.job.grace, answer.fault->grace);
  if (answer.saved_after) {
    judgement.confirm(fmt::format("the job had saved {} after {}, of a grace period of {}",
                                  format_duration(*answer.saved_after), signal, format_duration(grace)));
  } else if (answer.has_begun_a_save && answer.killed_after &&
             answer.fault->grace >= evidence.scenario.job.grace) {
    judgement.warn(FindingKind::lost_progress,
                   fmt::format("the job's save after {} was cut short by {}", signal, describe_kill(answer)));
    return;
  }
  if (answer.killed_by_launcher)
    judgement.warn(FindingKind::timeout,
                   fmt::format("after {} the job was ended by {}", signal, describe_kill(answer)));
}

// A script that does not pass the signal on is the usual cause.
void warn_of_a_lost_signal(const Evidence& evidence, const SignalAnswer& answer, Judgement& judgement) {
  const Job& job = evidence.scenario.job;
  if (job.deployment && answer.fault->has_a_handler && !answer.was_received)
    judgement.warn(
        FindingKind::lost_progress,
        fmt::format("the job has a handler for {}, but the signal does not reach it from where the scheduler "
                    "sends it. Start the trainer with {}, or pass the signal on",
                    signal_name(answer.fault->signal),
                    job.deployment->process == ProcessChoice::srun ? "`srun`" : "`exec`"));
}

}  // namespace

bool is_a_hang(const Evidence& evidence, const Timed<Stalled>& stall) {
  Judgement unused;
  return stall->after_signal == 0 ||
         std::ranges::any_of(find_signal_answers(evidence.analysis), [&](const SignalAnswer& answer) {
           return answer.was_caught && answer.stall && answer.stall->time == stall.time &&
                  judge_stall(evidence, answer, stall, unused);
         });
}

void signal_answers(const Evidence& evidence, Judgement& judgement) {
  for (const SignalAnswer& answer : find_signal_answers(evidence.analysis))
    answer.was_caught ? judge_answer(evidence, answer, judgement)
                      : warn_of_a_lost_signal(evidence, answer, judgement);
}

}  // namespace derail::checks
