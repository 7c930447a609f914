// Crashes, bad exits, hangs and time-outs that are the job's own, and the outcome as a whole.
#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "derail/core/ranges.h"
#include "derail/core/signals.h"
#include "derail/core/text.h"
#include "derail/diagnosis/hangs.h"
#include "derail/diagnosis/stack_match.h"
#include "derail/inject/kinds.h"
#include "derail/scenarios/analysis/signal_answers.h"
#include "derail/scenarios/checks/check.h"

namespace derail::checks {
namespace {

struct Failure {
  Duration time{};
  FindingKind kind = FindingKind::crash;
  std::string subject;
  std::string event;  // Failures with the same one are reported once.
  std::string last_line;
  Duration attempt_started{};
  bool is_of_a_later_phase = false;
  bool was_given_up = false;  // A resume that failed, after which the first command ran.
};

std::string subject_of(const Attempt& who) {
  return who.number == 0 ? who.task : fmt::format("{} (attempt {})", who.task, who.number);
}

Failure crash_failure(const AttemptRecord& ending, const Timed<Crashed>& crash) {
  std::string event =
      fmt::format("crashed with {} ({})", signal_name(crash->signal), signal_description(crash->signal));
  const auto& threads = crash->process.threads;
  if (const Frame* frame = threads.empty() ? nullptr : first_relevant_frame(threads[0].frames))
    event += " in " + describe_briefly(*frame);
  if (!crash->detail.empty()) event += fmt::format(" ({})", crash->detail);
  std::string subject = subject_of(ending.who);
  if (crash->process.pid != ending.pid)
    subject = fmt::format("{}, started by {},", crash->process.program, subject);
  return {crash.time, FindingKind::crash, subject, event, "", ending.started};
}

Failure exit_failure(const AttemptRecord& ending, const TaskExited& exit) {
  if (exit.exception) {
    const Frame* frame = first_relevant_frame(exit.exception->frames);
    const bool is_certain = exit.exception->is_last_output;
    const std::string how =
        is_certain ? "ended with the uncaught exception" : describe(exit.status) + " after the exception";
    return {exit.ending_since,
            FindingKind::bad_exit,
            subject_of(ending.who),
            fmt::format("{} \"{}\"{}", how, exit.exception->message,
                        frame != nullptr ? " in " + describe_briefly(*frame) : ""),
            is_certain || exit.last_lines.empty() ? "" : exit.last_lines.back(),
            ending.started};
  }
  return {exit.ending_since,
          exit.status.signal != 0 ? FindingKind::crash : FindingKind::bad_exit,
          subject_of(ending.who),
          describe(exit.status),
          exit.last_lines.empty() ? "" : exit.last_lines.back(),
          ending.started};
}

// A launcher's own last words say little of the cause.
void name_the_failed_rank(const AttemptRecord& ending, Failure& failure) {
  const auto first =
      std::ranges::find_if(ending.rank_exits, [](const auto& rank) { return !rank->status.succeeded(); });
  if (first == ending.rank_exits.end() || !(*first)->exception) return;
  const Failure own = exit_failure(ending, {ending.who, (*first)->status, {}, {}, (*first)->exception});
  failure.subject = fmt::format("rank {} of {}", (*first)->rank, failure.subject);
  failure.event = own.event;
  failure.last_line.clear();
}

bool is_expected_exit(const Expectations& expect, const AttemptRecord& ending, const ExitStatus& status) {
  if (status.signal != 0) return is_expected(expect, ending, Crashed{.signal = status.signal});
  return std::ranges::any_of(expect.exit_codes, [&](const auto& entry) {
    const auto& [target, codes] = entry;
    return is_named_by(*ending.task, target) && contains(codes, status.code);
  });
}

// Many scripts cannot resume before there is something to resume from.
bool had_a_save(const RunAnalysis& analysis, const Timed<Restarted>& restart) {
  return std::ranges::any_of(analysis.restores, [&](const Restore& restore) {
    return restore.due &&
           std::get_if<Restarted>(&analysis.history.events[restore.event].data) == restart.data;
  });
}

void add_deaths(const Evidence& evidence, std::vector<Failure>& failures) {
  const Expectations& expect = evidence.scenario.expect;
  for (const AttemptRecord& ending : evidence.exits.all()) {
    const bool has_crashed = !ending.crashes.empty() && is_hardware_signal(ending.crashes[0].event->signal);
    const bool was_given_up = ending.replaced && (*ending.replaced)->without_resuming && !has_crashed;
    if (was_given_up && !had_a_save(evidence.analysis, *ending.replaced)) continue;
    const size_t known = failures.size();
    bool has_own_crash = false;
    for (const JudgedCrash& crash : ending.crashes) {
      if (crash.cause != Cause::own) continue;
      has_own_crash = true;
      if (!is_expected(expect, ending, *crash.event)) failures.push_back(crash_failure(ending, crash.event));
    }
    // The exit that follows a crash is that crash again, unless the task had got over it.
    const bool follows_crash =
        has_own_crash && ending.exit &&
        (ending.steps.empty() ||
         ending.steps.back() < ending.crashes.back().event.time + evidence.scenario.job.grace);
    if (ending.has_failed() && ending.cause == Cause::own && !follows_crash &&
        !is_expected_exit(expect, ending, (*ending.exit)->status)) {
      failures.push_back(exit_failure(ending, **ending.exit));
      name_the_failed_rank(ending, failures.back());
    }
    for (size_t index = known; index < failures.size(); ++index) {
      failures[index].is_of_a_later_phase = ending.task->is_later;
      failures[index].was_given_up = was_given_up;
    }
  }
}

void add_stalls(const Evidence& evidence, std::vector<Failure>& failures, Judgement& judgement) {
  const Expectations& expect = evidence.scenario.expect;
  const std::vector<SignalAnswer> answers = find_signal_answers(evidence.analysis);
  for (const auto stall : evidence.history.all<Stalled>()) {
    const bool expected = stall->whole_run_timed_out ? expect.outcome == Outcome::timed_out
                                                     : expect.outcome == Outcome::hung || expect.hang;
    if (expected || is_an_answer(stall, answers) || evidence.exits.is_accounted_for(stall)) continue;
    if (evidence.exits.had_a_bad_disk(stall)) {
      judgement.warn(FindingKind::hang,
                     fmt::format("while its writes failed, the job {} and did not end. It may have been "
                                 "waiting for room, or for the disk to come back",
                                 describe(*stall)));
      continue;
    }
    if (evidence.exits.was_slowed(stall)) {
      judgement.doubt(
          FindingKind::not_checked,
          fmt::format("the job {} while it was slowed down, which may or may not be a hang of its own",
                      describe(*stall)));
      continue;
    }
    Duration started{};
    for (const StalledTask& task : stall->tasks) {
      if (const AttemptRecord* ending = evidence.exits.find(task.who))
        started = std::max(started, ending->started);
    }
    failures.push_back({stall.time, stall->whole_run_timed_out ? FindingKind::timeout : FindingKind::hang,
                        "the job", fmt::format("{}; {}", describe(*stall), diagnose(*stall).summary), "",
                        started});
  }
}

// Raising an exception is one way to leave on purpose, so this cannot be an error.
void warn_of_failed_handlers(const Evidence& evidence, Judgement& judgement) {
  for (const AttemptRecord& ending : evidence.exits.all()) {
    if (ending.cause != Cause::injected || !ending.exit || ending.faults.empty() ||
        type_of(ending.faults.back()->kind) != FaultType::preempt)
      continue;
    const int signal = ending.faults.back()->signal;
    TaskExited exit = **ending.exit;
    std::string who = ending.who.task;
    // A launcher exits with 1 whatever its ranks did, and a rank fails too once it has lost a peer.
    if (!ending.rank_exits.empty()) {
      const RankExited& first = *ending.rank_exits.front();
      if (!first.exception ||
          ending.rank_exits.size() >
              static_cast<size_t>(std::ranges::count_if(ending.rank_exits, [&](const auto& rank) {
                return rank->status.code == 1 && rank->exception &&
                       rank->exception->message == first.exception->message;
              })))
        continue;
      exit = {ending.who, first.status, {}, {}, first.exception};
      who = name_of_rank(who, first.rank);
    }
    // A launcher's ranks may not have ended yet.
    const bool was_for_a_launcher = ending.rank_exits.empty() && !evidence.history.all<RankStarted>().empty();
    if (exit.status.code != 1 || signal == SIGINT || was_for_a_launcher ||
        is_expected_exit(evidence.scenario.expect, ending, exit.status))
      continue;
    return judgement.warn(FindingKind::bad_exit,
                          fmt::format("after {}, {} {}, so its handler may have failed", signal_name(signal),
                                      who, exit_failure(ending, exit).event));
  }
}

// `outcome: failed` with nothing more precise excuses the failure that ended the job, and no other.
void drop_expected_final_failure(const Evidence& evidence, std::vector<Failure>& failures) {
  const Expectations& expect = evidence.scenario.expect;
  if (expect.outcome != Outcome::failed || evidence.history.outcome() != Outcome::failed ||
      !expect.crashes.empty() || !expect.exit_codes.empty())
    return;
  Duration last_start{};
  for (const auto restart : evidence.history.all<Restarted>()) last_start = restart.time;
  const auto last =
      std::ranges::find_if(failures, [&](const Failure& failure) { return failure.time >= last_start; });
  const auto& exits = evidence.exits.all();
  const bool was_injected = std::ranges::any_of(
      exits, [](const AttemptRecord& ending) { return !ending.replaced && ending.cause == Cause::injected; });
  if (last == failures.end() || was_injected) return;
  std::erase_if(failures, [event = last->event](const Failure& failure) { return failure.event == event; });
}

}  // namespace

void failures(const Evidence& evidence, Judgement& judgement) {
  std::vector<Failure> found;
  add_deaths(evidence, found);
  add_stalls(evidence, found, judgement);
  warn_of_failed_handlers(evidence, judgement);
  std::stable_sort(found.begin(), found.end(),
                   [](const Failure& left, const Failure& right) { return left.time < right.time; });
  drop_expected_final_failure(evidence, found);

  auto faults = evidence.history.all<FaultFired>();
  std::erase_if(faults, [](const auto& fault) {
    return fault->effect == Effect::delay || fault->effect == Effect::numbers;
  });
  const Outcome outcome = evidence.history.outcome();
  const bool never_finished = outcome != Outcome::completed && outcome != Outcome::interrupted;
  while (!found.empty()) {
    const Failure first = found.front();
    const size_t count =
        std::erase_if(found, [&](const Failure& other) { return other.event == first.event; });
    std::string message = fmt::format("{} {}", first.subject, first.event);
    if (!trim(first.last_line).empty())
      message += fmt::format("; its last line was \"{}\"", trim(first.last_line));
    if (count > 1) message += fmt::format(" ({} times in all)", count);
    const bool began_after_fault = !faults.empty() && faults.front().time < first.attempt_started &&
                                   !evidence.history.all<Restarted>().empty();
    if (first.is_of_a_later_phase) {
      judgement.fail(first.kind, "the job has finished, and what follows it under `then` fails: " + message);
    } else if (began_after_fault && (never_finished || first.was_given_up) &&
               first.kind != FindingKind::timeout) {
      judgement.fail(FindingKind::resume_failed,
                     "the job does not finish when started on what the fault left: " + message);
    } else {
      judgement.fail(first.kind, message);
    }
  }
}

void outcome(const Evidence& evidence, Judgement& judgement) {
  const Outcome actual = evidence.history.outcome();
  const Outcome expected = evidence.scenario.expect.outcome;
  if (actual == Outcome::interrupted)
    return judgement.doubt(FindingKind::not_checked, "derail was interrupted before the job had ended");
  if (actual == expected)
    return judgement.confirm(actual == Outcome::completed
                                 ? "the job completed"
                                 : fmt::format("the outcome is '{}', as expected", name_of(actual)));
  // A job that should have completed and did not has mostly been explained by now.
  if (expected == Outcome::completed ? judgement.verdict() == Verdict::fail : !evidence.went_as_planned)
    return;
  std::string message =
      fmt::format("the outcome is '{}', and '{}' was expected", name_of(actual), name_of(expected));
  const Job& job = evidence.scenario.job;
  if (expected == Outcome::completed && !evidence.history.all<FaultFired>().empty()) {
    if (actual == Outcome::timed_out) {
      message += job.hang_timeout ? "" : "; without `hang_timeout`, a hang is not noticed";
    } else {
      message += job.restart == RestartPolicy::none ? "; set `restart` to start the job again after a fault"
                                                    : "; `max_restarts` was used up";
    }
  }
  judgement.fail(FindingKind::expectation, message);
}

}  // namespace derail::checks
