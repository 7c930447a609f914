#include "derail/testing/matchers.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/diagnosis/hangs.h"
#include "derail/inject/pattern.h"
#include "derail/scenarios/run/runner.h"

namespace derail::testing {
namespace {

// Returns why the result does not match, or nothing if it does.
using Objection = std::function<std::optional<std::string>(const Result&)>;

class Check : public ::testing::MatcherInterface<const Result&> {
 public:
  Check(std::string claim, Objection objection)
      : claim_(std::move(claim)), objection_(std::move(objection)) {}

  bool MatchAndExplain(const Result& result, ::testing::MatchResultListener* listener) const override {
    const auto objection = objection_(result);
    if (objection) *listener << "but " << printable(*objection);
    return !objection;
  }
  void DescribeTo(std::ostream* out) const override { *out << "shows that " << claim_; }
  void DescribeNegationTo(std::ostream* out) const override { *out << "does not show that " << claim_; }

 private:
  std::string claim_;
  Objection objection_;
};

ResultMatcher check(std::string claim, Objection objection) {
  return ResultMatcher(new Check(std::move(claim), std::move(objection)));
}

// The very check that judges a scenario file, so that the two cannot disagree.
ResultMatcher by_checker(std::string claim, Expectations expect,
                         void (*check_function)(const checks::Evidence&, Judgement&)) {
  return check(
      std::move(claim),
      [expect = std::move(expect), check_function](const Result& result) -> std::optional<std::string> {
        const RunAnalysis analysis(result.history(), result.run().runs, result.run().grace);
        Judgement judgement;
        check_function(
            {{.expect = expect}, result.run().runs, analysis, result.history(), analysis.exits, true},
            judgement);
        if (!judgement.findings.empty()) return judgement.findings.front().message;
        if (judgement.confirmed.empty()) return "that could not be checked";
        return std::nullopt;
      });
}

// A misspelt name would make Not(matcher) hold for any result.
ResultMatcher about(const std::string& task, const ResultMatcher& matcher) {
  return ::testing::AllOf(check("there is a task " + task,
                                [task](const Result& result) -> std::optional<std::string> {
                                  const auto& tasks = result.history().tasks();
                                  if (std::none_of(tasks.begin(), tasks.end(), [&](const TaskInfo& info) {
                                        return is_named_by(info, task);
                                      })) {
                                    throw InputError(fmt::format("there is no task or role '{}'", task));
                                  }
                                  return std::nullopt;
                                }),
                          matcher);
}

ResultMatcher ended(const std::string& task, ExitStatus wanted) {
  return about(task, check(fmt::format("{} {}", task, describe(wanted)),
                           [=](const Result& result) -> std::optional<std::string> {
                             const auto exits = result.history().all<TaskExited>();
                             for (const TaskInfo& info : result.history().tasks()) {
                               bool did = !is_named_by(info, task);
                               std::string instead = "never ran";
                               for (const auto exit : exits) {
                                 if (exit->who.task != info.name) continue;
                                 did = did || (exit->status.code == wanted.code &&
                                               exit->status.signal == wanted.signal);
                                 instead = describe(exit->status);
                               }
                               if (!did) return fmt::format("{} {}", info.name, instead);
                             }
                             return std::nullopt;
                           }));
}

}  // namespace

ResultMatcher Passed() {
  return check("the verdict is pass", [](const Result& result) -> std::optional<std::string> {
    const Judgement& judgement = result.run().judgement;
    if (judgement.verdict() == Verdict::pass) return std::nullopt;
    return fmt::format("it is {}", name_of(judgement.verdict()));
  });
}

ResultMatcher HasFinding(const std::string& kind) {
  if (std::count(finding_kinds().begin(), finding_kinds().end(), kind) == 0)
    throw InputError(fmt::format("'{}' is no kind of finding", kind));
  return check("there is a finding of the kind " + kind,
               [=](const Result& result) -> std::optional<std::string> {
                 const auto& findings = result.run().judgement.findings;
                 if (std::any_of(findings.begin(), findings.end(),
                                 [&](const Finding& finding) { return name_of(finding.kind) == kind; }))
                   return std::nullopt;
                 return "there is none";
               });
}

ResultMatcher DiedOf(const std::string& task, int signal) { return ended(task, {0, signal}); }

ResultMatcher ExitedWith(const std::string& task, int code) { return ended(task, {code, 0}); }

ResultMatcher CrashedIn(const std::string& task, const std::vector<std::string>& functions) {
  return about(task, by_checker(fmt::format("{} crashed in [{}]", task, join(functions)),
                                {.crashes = {{.task = task, .stack = functions}}}, checks::expected_crashes));
}

ResultMatcher HungIn(const std::string& task, const std::vector<std::string>& functions) {
  return about(task,
               by_checker(fmt::format("{} hung in [{}]", task, join(functions)),
                          {.hang = ExpectedHang{.task = task, .stack = functions}}, checks::expected_hang));
}

ResultMatcher HungOn(const std::string& culprit) {
  return about(culprit, check(culprit + " is the culprit of a hang",
                              [=](const Result& result) -> std::optional<std::string> {
                                std::string seen = "nothing hung";
                                for (const auto stall : result.history().all<Stalled>()) {
                                  const Diagnosis diagnosis = diagnose(*stall);
                                  if (diagnosis.culprits == std::set{culprit}) return std::nullopt;
                                  seen = diagnosis.summary;
                                }
                                return seen;
                              }));
}

ResultMatcher Printed(const std::string& task, const std::string& pattern) {
  return about(task,
               check(fmt::format("{} printed a line that matches '{}'", task, pattern),
                     [task, compiled = Pattern(pattern)](const Result& result) -> std::optional<std::string> {
                       std::set<std::string, std::less<>> prefixes;
                       for (const TaskInfo& info : result.history().tasks()) {
                         if (is_named_by(info, task)) prefixes.insert("[" + info.name + "]: ");
                       }
                       for (const std::string_view line : split(result.output(), '\n')) {
                         const std::string_view prefix = line.substr(0, line.find(' ') + 1);
                         if (prefixes.contains(prefix) && compiled.is_found_in(line.substr(prefix.size())))
                           return std::nullopt;
                       }
                       return "it printed none";
                     }));
}

ResultMatcher ResumedAt(int64_t step) {
  return by_checker(fmt::format("training resumed from step {}", step), {.resumed_at = {step}},
                    checks::resumed_in_place);
}

// The tolerance was applied when the run was judged, so it is that judgement which counts.
ResultMatcher MatchesBaseline() {
  return check("the run equals one without faults", [](const Result& result) -> std::optional<std::string> {
    if (!result.run().runs.baseline) throw InputError("there is no baseline; set Options::same_as_baseline");
    for (const Finding& finding : result.run().judgement.findings) {
      if (finding.kind == FindingKind::diverged || finding.severity == Severity::inconclusive)
        return finding.message;
    }
    if (result.history().outcome() != Outcome::completed) return "it did not complete";
    return std::nullopt;
  });
}

ResultMatcher LeftNothingBehind() {
  return by_checker(
      "nothing was left behind", {}, [](const checks::Evidence& evidence, Judgement& judgement) {
        checks::nothing_left(evidence, judgement);
        for (const auto end : evidence.history.all<JobEnded>()) {
          if (!end->watched_shared_memory)
            judgement.doubt(FindingKind::not_checked, "shared memory cannot be watched without tracing");
        }
      });
}

}  // namespace derail::testing
