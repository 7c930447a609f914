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

// Beyond these tolerances, that the job ends within them says little of a variable that came back wrong.
constexpr double telling_for_weights = 1e-3;
constexpr double telling_for_numbers = 0.05;
// Within this one, a generator has had no effect to speak of. It may only choose what to log.
constexpr double telling_for_generators = 1e-4;
constexpr int priority_of_changing_variables = 2;  // As in derail_state/compare.py.

struct Differences {
  std::set<std::string> certain;
  std::set<std::string> unsaved;    // Weights that differ from those at the save.
  std::set<std::string> unchecked;  // Others that do, and may change after it.
  std::set<std::string> weights;    // Variables that may hold some, and whose effect may be hidden.
  std::set<std::string> variables;  // The rest.
};

void add_differences(const StateCompared& result, const Expectations& expect, Differences& all) {
  for (const StatePart& part : result.parts) {
    if (part.is_equal || CompareRules{0, expect.ignore}.ignores(part.name)) continue;
    const bool is_learned = part.kind == "model" || part.kind == "optimizer";
    if (part.must_be_equal && (part.kind != "random" || expect.tolerance > telling_for_generators)) {
      (result.has_full_record ? all.certain : is_learned ? all.unsaved : all.unchecked).insert(part.name);
    } else if (part.may_matter) {
      // Training can get back to the same end from wrong weights, so no tolerance vouches for those.
      const bool is_hidden =
          part.priority == priority_of_changing_variables || expect.tolerance > telling_for_weights;
      (part.may_hold_weights && is_hidden ? all.weights : all.variables).insert(part.name);
    }
  }
}

std::string listed(const std::set<std::string>& names) { return join_some({names.begin(), names.end()}, 6); }

void doubt(const std::string& why, Reason reason, Judgement& judgement) {
  judgement.doubt(FindingKind::not_checked, "the state of a resume was not compared exactly: " + why);
  judgement.findings.back().reason = reason;
}

bool has_gone_on_from_a_save(const RunAnalysis& analysis, int attempt) {
  if (attempt > 0 && attempt <= std::ssize(analysis.restores))
    return !may_have_started_over(analysis.restores[attempt - 1]);
  return !may_have_started_over(analysis);
}

// Whether the last attempt has trained on a rank of which it says nothing.
bool has_unseen_ranks(const Evidence& evidence) {
  const RunAnalysis& analysis = evidence.analysis;
  const auto restarts = evidence.history.all<Restarted>();
  const int attempt = static_cast<int>(restarts.size());
  const auto results = evidence.history.all<StateCompared>();
  if (analysis.restores.empty()) {
    const bool has_run_again = attempt > 0 || !evidence.history.all<RunAgain>().empty();
    const std::vector<Resume>& resumes = analysis.resumes.found;
    return has_run_again && !std::ranges::any_of(resumes, &Resume::from_scratch) &&
           (resumes.empty() || std::ranges::none_of(results, [](const auto& one) { return one->is_resume; }));
  }
  const Restore& last = analysis.restores.back();
  const bool has_trained = analysis.steps.at(evidence.history.events.size()) || last.saves_made > 0;
  if (last.is_after_training || !has_trained || may_have_started_over(last)) return false;
  const auto ranks_in = [](const History& run, int number) {
    std::set<int> ranks;
    for (const auto result : run.all<StateCompared>()) {
      if (result->who.number == number) ranks.insert(result->rank);
    }
    return ranks.size();
  };
  const std::vector<Role>& roles = evidence.scenario.job.roles;
  const bool keeps_its_ranks =
      evidence.runs.baseline && !evidence.scenario.baseline &&
      std::ranges::none_of(roles, [](const Role& role) { return role.resume_count.has_value(); });
  return ranks_in(evidence.history, attempt) <
         std::max<size_t>(1, keeps_its_ranks ? ranks_in(*evidence.runs.baseline, 0) : 0);
}

// Only the job's end can tell whether these matter.
void judge_variables(const Differences& all, double tolerance, size_t equal_parts, Judgement& judgement) {
  const bool hides_weights = !all.weights.empty();
  if (hides_weights || (!all.variables.empty() && tolerance > telling_for_numbers)) {
    const std::set<std::string>& names = hides_weights ? all.weights : all.variables;
    return judgement.findings.push_back(
        {.kind = FindingKind::not_repeatable,
         .severity = hides_weights ? Severity::inconclusive : Severity::warning,
         .message = fmt::format("a resume has other values in {}, and the job's noise may hide whether "
                                "that matters. Restore them, or name them with `ignore`",
                                listed(names)),
         .reason = Reason::hidden_by_noise,
         .subjects = {*names.begin()}});
  }
  if (equal_parts == 0) return;
  judgement.confirm(
      fmt::format("the resume has the exact state of the run that wrote its checkpoint ({}){}",
                  counted(static_cast<int64_t>(equal_parts), "part"),
                  all.variables.empty()
                      ? ""
                      : fmt::format(", apart from {}, which the tolerance judges", listed(all.variables))));
}

}  // namespace

void exact_state(const Evidence& evidence, Judgement& judgement) {
  const Expectations& expect = evidence.scenario.expect;
  if (!expect.exact_state || !expect.same_as_baseline || evidence.history.outcome() != Outcome::completed ||
      judgement.verdict() == Verdict::fail)
    return;
  Differences all;
  size_t equal_parts = 0;
  bool lacks_a_record = false;
  for (const auto result : evidence.history.all<StateCompared>()) {
    if (!result->failure.empty()) return doubt(result->failure, Reason::other, judgement);
    if (!result->is_resume || !has_gone_on_from_a_save(evidence.analysis, result->who.number)) continue;
    lacks_a_record = lacks_a_record || result->parts.empty();
    add_differences(*result, expect, all);
    equal_parts =
        std::max<size_t>(equal_parts, std::ranges::count(result->parts, true, &StatePart::is_equal));
  }
  if (!all.certain.empty()) {
    judgement.fail(
        FindingKind::diverged,
        fmt::format(
            "before its first update, the resume differs from the run that wrote its checkpoint in {}. If "
            "training does not depend on that, name it with `ignore`",
            listed(all.certain)));
    judgement.findings.back().reason = Reason::inexact_state;
  } else if (!all.unsaved.empty()) {
    doubt(fmt::format("the run before it ended with its save, and had other values in {} then",
                      listed(all.unsaved)),
          Reason::other, judgement);
  } else if (has_unseen_ranks(evidence)) {
    doubt(
        "the state watcher did not see every rank go on from a save. Name the `checkpoints`, if you have not",
        Reason::other, judgement);
  } else if (lacks_a_record || !all.unchecked.empty()) {
    doubt("the run before it has left no record of the step after its save; aim the fault a step later",
          Reason::no_record, judgement);
  } else {
    judge_variables(all, expect.tolerance, equal_parts, judgement);
  }
}

}  // namespace derail::checks
