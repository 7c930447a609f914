#include "derail/testing/result.h"

#include <fmt/core.h>

#include <algorithm>
#include <ostream>

#include "derail/core/text.h"
#include "derail/diagnosis/hangs.h"
#include "derail/diagnosis/stack_text.h"
#include "derail/scenarios/report/summary.h"
#include "derail/scenarios/run/runner.h"

namespace derail::testing {
namespace {

constexpr size_t most_lines_shown = 60;
constexpr size_t most_events_shown = 10;

struct TaskFailure {
  const AttemptRecord* ending;
  const Thrown* thrown;  // Null if it ended without an exception.
};

// What went wrong last in each task, with causes before their fallout. A later success erases an earlier
// failure, since restarts were asked for. Being stopped erases nothing.
std::vector<TaskFailure> final_failures(const Result& result, const ExitAttribution& exits) {
  std::map<std::string, TaskFailure> by_task;
  for (const AttemptRecord& ending : exits.all()) {
    const auto& all = result.exceptions();
    const auto thrown =
        std::find_if(all.begin(), all.end(), [&](const Thrown& each) { return each.who == ending.who; });
    const bool threw = thrown != all.end();
    if (ending.cause == Cause::stopped && (!threw || thrown->type == "derail::PeerLost")) continue;
    by_task.erase(ending.who.task);
    if (threw || ending.has_failed()) by_task[ending.who.task] = {&ending, threw ? &*thrown : nullptr};
  }
  std::vector<TaskFailure> failures;
  for (const auto& [task, failure] : by_task) failures.push_back(failure);
  const auto rank = [](const TaskFailure& failure) {
    const bool is_fallout = failure.thrown != nullptr ? failure.thrown->type == "derail::PeerLost"
                                                      : failure.ending->cause == Cause::fallout;
    return std::tuple(is_fallout, failure.thrown == nullptr,
                      failure.ending->exit ? (*failure.ending->exit)->ending_since : forever);
  };
  std::sort(failures.begin(), failures.end(),
            [&](const TaskFailure& left, const TaskFailure& right) { return rank(left) < rank(right); });
  return failures;
}

}  // namespace

Result::Result(ScenarioResult run, std::string output, std::map<std::string, internal::ReturnValue> values,
               std::vector<Thrown> exceptions)
    : run_(std::make_shared<ScenarioResult>(std::move(run))),
      output_(std::move(output)),
      values_(std::move(values)),
      exceptions_(std::move(exceptions)) {}

const History& Result::history() const { return run_->history(); }

const internal::ReturnValue& Result::returned_by(const std::string& task) const {
  const auto found = values_.find(task);
  if (found == values_.end()) throw ClusterError(task + " returned no value", *this);
  return found->second;
}

std::string Result::describe() const {
  std::vector<std::string> events;
  for (const auto crash : history().all<Crashed>()) events.push_back(format_crash(*crash));
  for (const auto stall : history().all<Stalled>()) events.push_back(format_stall(*stall));
  for (const Thrown& thrown : exceptions_)
    events.push_back(printable(fmt::format("{} threw {}: {}", thrown.who.task, thrown.type, thrown.message)) +
                     '\n');
  events.resize(std::min(events.size(), most_events_shown));
  std::string text = format_summary(*run_) + join(events, "");
  const std::vector<std::string_view> lines = split(output_, '\n');
  if (lines.empty()) return text;
  const size_t skipped = lines.size() - std::min(lines.size(), most_lines_shown);
  text += skipped > 0 ? fmt::format("output, without its first {} lines:\n", skipped) : "output:\n";
  for (size_t index = skipped; index < lines.size(); ++index)
    text += fmt::format("  {}\n", lines[index].substr(0, 1000));
  return text;
}

void PrintTo(const Result& result, std::ostream* out) { *out << '\n' << result.describe(); }

ClusterError::ClusterError(const std::string& cause, Result result)
    : Error(fmt::format("{}\n{}", printable(cause), result.describe())),
      result_(std::make_shared<Result>(std::move(result))) {}

TaskThrew::TaskThrew(const Thrown& thrown, Result result)
    : ClusterError(fmt::format("{} threw {}: {}", thrown.who.task, thrown.type, thrown.message),
                   std::move(result)),
      thrown_(std::make_shared<Thrown>(thrown)) {}

void require_success(const Result& result) {
  const History& history = result.history();
  const ExitAttribution exits(history, result.run().grace);
  // A death comes before a time-out, which is mostly its fallout.
  if (const std::vector<TaskFailure> failures = final_failures(result, exits); !failures.empty()) {
    const auto [ending, thrown] = failures.front();
    if (thrown != nullptr) throw TaskThrew(*thrown, result);
    throw UnexpectedExit(fmt::format("{} {}", ending->who.task, describe((*ending->exit)->status)), result);
  }
  for (const AttemptRecord& ending : exits.all()) {
    for (const JudgedCrash& crash : ending.crashes) {
      if (crash.cause == Cause::own)
        throw UnexpectedExit(fmt::format("{} in {} {}", crash.event->process.program, ending.who.task,
                                         describe(ExitStatus{0, crash.event->signal})),
                             result);
    }
  }
  if (history.outcome() == Outcome::timed_out || history.outcome() == Outcome::hung) {
    const auto stalls = history.all<Stalled>();
    throw TimedOut(stalls.empty() ? "the tasks did not die"
                                  : fmt::format("the cluster {}; {}", describe(*stalls.back()),
                                                diagnose(*stalls.back()).summary),
                   result);
  }
  for (const Finding& finding : result.run().judgement.findings) {
    const bool is_dealt_with = finding.kind == FindingKind::bad_exit || finding.kind == FindingKind::crash ||
                               finding.kind == FindingKind::expectation;
    if (finding.severity != Severity::warning && !is_dealt_with)
      throw ClusterError(fmt::format("{}: {}", name_of(finding.kind), finding.message), result);
  }
  if (history.outcome() != Outcome::completed) throw ClusterError("the cluster did not complete", result);
}

}  // namespace derail::testing
