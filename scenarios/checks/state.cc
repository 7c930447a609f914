// Whether each resume had the state of the run that wrote its checkpoint. In a job with noisy arithmetic,
// nothing later can show that.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "derail/checkpoint/compare/compare.h"
#include "derail/core/text.h"
#include "derail/scenarios/checks/check.h"

namespace derail::checks {
namespace {

// Beyond this, that the job ends within the tolerance says little of a variable that came back wrong.
constexpr double largest_telling_tolerance = 0.05;

struct Differences {
  std::set<std::string> certain;
  std::set<std::string> weights;    // Variables that may hold some.
  std::set<std::string> variables;  // The others.
};

void add_differences(const StateCompared& result, const Expectations& expect, Differences& all) {
  for (const StatePart& part : result.parts) {
    if (part.is_equal || CompareRules{0, expect.ignore}.ignores(part.name)) continue;
    if (part.must_be_equal) {
      all.certain.insert(part.name);
    } else if (part.priority && part.is_own && expect.tolerance > largest_telling_tolerance) {
      (part.holds_weights ? all.weights : all.variables).insert(part.name);
    }
  }
}

std::string listed(const std::set<std::string>& names) { return join_some({names.begin(), names.end()}, 6); }

void doubt_without_record(const std::string& why, Judgement& judgement) {
  judgement.doubt(FindingKind::not_checked, "the state of a resume was not compared exactly: " + why);
  judgement.findings.back().reason = Reason::no_record;
}

// The ranks that the baseline has seen into, and of which the last attempt says nothing although it trained.
size_t count_unseen_ranks(const Evidence& evidence) {
  const auto restarts = evidence.history.all<Restarted>();
  const std::vector<Restore>& restores = evidence.analysis.restores;
  if (restarts.empty()) return 0;
  const bool has_stepped = evidence.analysis.steps.at(evidence.history.events.size()).has_value();
  if (!restores.empty() &&
      (restores.back().is_after_training || (!has_stepped && restores.back().saves_made.value_or(0) == 0)))
    return 0;
  const auto results = evidence.history.all<StateCompared>();
  const size_t seen = std::ranges::count_if(results, [](const auto& one) { return one->is_resume; });
  const std::vector<Role>& roles = evidence.scenario.job.roles;
  const bool keeps_its_ranks = evidence.runs.baseline && !restores.empty() &&
                               std::ranges::none_of(roles, [](const Role& role) { return role.resume_count.has_value(); });
  const size_t wanted = keeps_its_ranks ? evidence.runs.baseline->all<StateCompared>().size() : 1;
  return std::max<size_t>(wanted, 1) - std::min(std::max<size_t>(wanted, 1), seen);
}

}  // namespace

void exact_state(const Evidence& evidence, Judgement& judgement) {
  const Expectations& expect = evidence.scenario.expect;
  if (!expect.exact_state || !expect.same_as_baseline || evidence.history.outcome() != Outcome::completed ||
      may_have_started_over(evidence.analysis))
    return;
  Differences exact;
  Differences from_save;
  size_t parts = 0;
  for (const auto result : evidence.history.all<StateCompared>()) {
    if (!result->failure.empty()) return judgement.doubt(FindingKind::not_checked, result->failure);
    if (!result->is_resume) continue;
    if (result->parts.empty())
      return doubt_without_record("the run before it has left no record of that step", judgement);
    add_differences(*result, expect, result->is_exact ? exact : from_save);
    parts = std::max<size_t>(parts, std::ranges::count(result->parts, true, &StatePart::is_equal));
  }
  if (!exact.certain.empty()) {
    if (judgement.fails_with(FindingKind::diverged)) return;
    return judgement.fail(FindingKind::diverged,
                          "before its first update, the resume differs from the run that wrote its checkpoint in " +
                              listed(exact.certain));
  }
  if (!from_save.certain.empty())
    return doubt_without_record("the run before it ended before its next step; aim the fault a step later",
                                judgement);
  if (const size_t unseen = count_unseen_ranks(evidence); unseen > 0)
    return judgement.doubt(FindingKind::not_checked,
                           fmt::format("the state watcher saw no step in {} of the resume",
                                       counted(static_cast<int64_t>(unseen), "rank")));
  if (const auto& names = exact.weights.empty() ? exact.variables : exact.weights; !names.empty()) {
    judgement.findings.push_back(
        {.kind = FindingKind::not_repeatable,
         .severity = exact.weights.empty() ? Severity::warning : Severity::inconclusive,
         .message = fmt::format("a resume has other values in {}, and the job's noise is too large to show whether "
                                "that matters. Restore them, or name them with `ignore`",
                                listed(names)),
         .reason = Reason::hidden_by_noise,
         .subjects = {*names.begin()}});
  }
  if (parts > 0)
    judgement.confirm(fmt::format("the resume has the exact state of the run that wrote its checkpoint ({})",
                                  counted(static_cast<int64_t>(parts), "part")));
}

}  // namespace derail::checks
