// What a scenario expects of crashes, exits, hangs, output and files.
#include <fmt/format.h>

#include <algorithm>

#include "derail/core/ranges.h"
#include "derail/core/signals.h"
#include "derail/core/text.h"
#include "derail/diagnosis/hangs.h"
#include "derail/diagnosis/stack_match.h"
#include "derail/scenarios/checks/check.h"

namespace derail::checks {
namespace {

bool matches_apart_from_stack(const ExpectedCrash& expected, const AttemptRecord& ending, int signal) {
  return is_named_by(*ending.task, expected.task) &&
         expected.attempt.value_or(ending.who.number) == ending.who.number &&
         (expected.signal == 0 || expected.signal == signal);
}

std::string function_list(const std::vector<Frame>& frames) {
  std::vector<std::string> names;
  for (const Frame& frame : frames) {
    if (!frame.function.empty() && names.size() < 12) names.push_back(frame.function);
  }
  return fmt::format("[{}]", join(names));
}

std::string describe(const ExpectedCrash& crash) {
  std::string text = crash.task == "all" ? "a crash" : "a crash of " + crash.task;
  if (crash.attempt) text += fmt::format(" in attempt {}", *crash.attempt);
  if (crash.signal != 0) text += " with " + signal_name(crash.signal);
  return crash.stack.empty() ? text : fmt::format("{} in [{}]", text, join(crash.stack));
}

void check_crash(const ExpectedCrash& expected, const ExitAttribution& exits, Judgement& judgement) {
  std::vector<std::string> others;
  bool lacks_stack = false;
  for (const AttemptRecord& ending : exits.all()) {
    std::vector<Crashed> crashes;
    for (const JudgedCrash& crash : ending.crashes) crashes.push_back(*crash.event);
    // SIGKILL leaves no stack, and neither does any signal in a task that is not traced.
    if (crashes.empty() && ending.exit && (*ending.exit)->status.signal != 0 &&
        ending.cause != Cause::stopped) {
      crashes.push_back({.signal = (*ending.exit)->status.signal});
    }
    for (const Crashed& crash : crashes) {
      if (matches_apart_from_stack(expected, ending, crash.signal)) {
        if (stack_matches(first_stack(crash.process), expected.stack))
          return judgement.confirm("saw " + describe(expected));
        lacks_stack = lacks_stack || first_stack(crash.process).empty() || !crash.process.note.empty();
      }
      if (others.size() < 3)
        others.push_back(fmt::format("{} had {} in {}", ending.who.task, signal_name(crash.signal),
                                     function_list(first_stack(crash.process))));
    }
  }
  if (lacks_stack)
    return judgement.doubt(
        FindingKind::not_checked,
        fmt::format("{} was expected, and there is no stack to check", describe(expected)));
  judgement.fail(FindingKind::expectation,
                 fmt::format("{} was expected, but {}", describe(expected),
                             others.empty() ? "nothing crashed" : join(others, "; ")));
}

void check_files(const ExpectedFiles& expected, const FilesSeen& seen, const char* when,
                 Judgement& judgement) {
  for (const bool wanted : {true, false}) {
    for (const std::string& path : wanted ? expected.present : expected.absent) {
      const bool is_there = contains(seen.present, path);
      const std::string fact = fmt::format("{} is {} {}", path, is_there ? "there" : "not there", when);
      is_there == wanted ? judgement.confirm(fact)
                         : judgement.fail(FindingKind::expectation,
                                          fmt::format("{}, and should {}be", fact, wanted ? "" : "not "));
    }
  }
}

// As the first fault left them: once its victim was down, or at once if that carried on.
const FilesSeen* files_after_first_fault(const Evidence& evidence) {
  const auto faults = evidence.history.all<FaultFired>();
  if (faults.empty()) return nullptr;
  const AttemptRecord* victim = evidence.exits.find(faults[0]->who);
  const bool went_down =
      victim != nullptr && (victim->cause == Cause::injected || victim->cause == Cause::stopped);
  for (const auto seen : evidence.history.all<FilesSeen>()) {
    if (seen.time >= faults[0].time && (seen->moment != FilesSeen::Moment::fault) == went_down)
      return seen.data;
  }
  return nullptr;
}

}  // namespace

bool is_expected(const Expectations& expect, const AttemptRecord& ending, const Crashed& crash) {
  return std::ranges::any_of(expect.crashes, [&](const ExpectedCrash& expected) {
    return matches_apart_from_stack(expected, ending, crash.signal) &&
           (first_stack(crash.process).empty() || stack_matches(first_stack(crash.process), expected.stack));
  });
}

void expected_crashes(const Evidence& evidence, Judgement& judgement) {
  if (!evidence.went_as_planned) return;
  for (const ExpectedCrash& expected : evidence.scenario.expect.crashes)
    check_crash(expected, evidence.exits, judgement);
}

void expected_exit_codes(const Evidence& evidence, Judgement& judgement) {
  if (!evidence.went_as_planned) return;
  for (const auto& [target, codes] : evidence.scenario.expect.exit_codes) {
    std::map<std::string, std::vector<std::string>> actual;
    for (const AttemptRecord& ending : evidence.exits.all()) {
      if (!is_named_by(*ending.task, target) || !ending.exit || (codes.size() == 1 && ending.replaced))
        continue;
      const ExitStatus& status = (*ending.exit)->status;
      actual[ending.who.task].push_back(status.signal != 0 ? signal_name(status.signal)
                                                           : std::to_string(status.code));
    }
    if (actual.empty()) {
      judgement.doubt(FindingKind::not_checked,
                      fmt::format("the exit code of {} was not checked: it did not run in the end", target));
      continue;
    }
    const std::string wanted = fmt::to_string(fmt::join(codes, ", "));
    const auto wrong =
        std::ranges::find_if(actual, [&](const auto& entry) { return join(entry.second) != wanted; });
    if (wrong != actual.end()) {
      judgement.fail(FindingKind::expectation, fmt::format("{} ended with {}, and {} was expected",
                                                           wrong->first, join(wrong->second), wanted));
    } else {
      judgement.confirm(fmt::format("{} exited with {}", target, wanted));
    }
  }
}

void expected_hang(const Evidence& evidence, Judgement& judgement) {
  const std::optional<ExpectedHang>& expected = evidence.scenario.expect.hang;
  if (!expected || !evidence.went_as_planned) return;
  std::string wanted = expected->task == "all" ? "a hang" : "a hang of " + expected->task;
  if (expected->is_culprit) wanted += *expected->is_culprit ? " as the culprit" : " as a bystander";
  if (!expected->stack.empty()) wanted += fmt::format(" in [{}]", join(expected->stack));
  std::string seen = "there was none";
  bool lacks_stack = false;
  for (const auto stall : evidence.history.all<Stalled>()) {
    if (!is_a_hang(evidence, stall)) continue;
    const Diagnosis diagnosis = diagnose(*stall);
    seen = diagnosis.summary;
    for (const StalledTask& task : stall->tasks) {
      const bool is_culprit = diagnosis.culprits.contains(task.who.task);
      const AttemptRecord* ending = evidence.exits.find(task.who);
      if (ending == nullptr || !is_named_by(*ending->task, expected->task) ||
          expected->is_culprit.value_or(is_culprit) != is_culprit)
        continue;
      bool matches = expected->stack.empty();
      for (const ProcessStacks& process : task.processes) {
        for (const ThreadStack& thread : process.threads)
          matches = matches || stack_matches(thread.frames, expected->stack);
      }
      if (matches) return judgement.confirm("saw " + wanted);
      lacks_stack = lacks_stack || main_stack(task).empty();
      seen = fmt::format("{} is in {}", task.who.task, function_list(main_stack(task)));
    }
  }
  if (lacks_stack)
    return judgement.doubt(FindingKind::not_checked,
                           wanted + " was expected, and there is no stack to check");
  judgement.fail(FindingKind::expectation, fmt::format("{} was expected, but {}", wanted, seen));
}

void expected_output(const Evidence& evidence, Judgement& judgement) {
  if (!evidence.went_as_planned) return;
  const auto matches = evidence.history.all<OutputMatched>();
  for (const ExpectedOutput& expected : evidence.scenario.expect.output) {
    const auto match = std::ranges::find_if(matches, [&](const auto& found) {
      const AttemptRecord* ending = evidence.exits.find(found->who);
      return found->pattern == expected.pattern && ending != nullptr &&
             is_named_by(*ending->task, expected.task) &&
             expected.attempt.value_or(found->who.number) == found->who.number;
    });
    std::string where = expected.task == "all" ? "the output" : "the output of " + expected.task;
    if (expected.attempt) where += fmt::format(" in attempt {}", *expected.attempt);
    const auto& exits = evidence.exits.all();
    if (!expected.present && expected.attempt &&
        std::ranges::none_of(
            exits, [&](const AttemptRecord& ending) { return ending.who.number == expected.attempt; })) {
      judgement.doubt(FindingKind::not_checked,
                      fmt::format("{} was not checked: there was no such attempt", where));
      continue;
    }
    const bool is_there = match != matches.end();
    const std::string fact =
        fmt::format("{} has {} line that matches '{}'", where, is_there ? "a" : "no", expected.pattern);
    if (is_there == expected.present) {
      judgement.confirm(fact);
    } else {
      judgement.fail(FindingKind::expectation,
                     is_there ? fmt::format("{}: \"{}\"", fact, (*match)->line) : fact);
    }
  }
}

void expected_files(const Evidence& evidence, Judgement& judgement) {
  const Expectations& expect = evidence.scenario.expect;
  if (!evidence.went_as_planned) return;
  if (!expect.files_after_fault.empty()) {
    if (const FilesSeen* seen = files_after_first_fault(evidence)) {
      check_files(expect.files_after_fault, *seen, "after the fault", judgement);
    } else {
      judgement.doubt(FindingKind::not_checked, "the files were not looked at after the fault");
    }
  }
  const auto seen = evidence.history.all<FilesSeen>();
  if (expect.files.empty() || evidence.history.outcome() != expect.outcome) return;
  if (seen.empty() || seen.back()->moment != FilesSeen::Moment::end)
    return judgement.doubt(FindingKind::not_checked, "the files were not looked at in the end");
  check_files(expect.files, *seen.back(), "in the end", judgement);
}

}  // namespace derail::checks
