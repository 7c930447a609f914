#include "derail/scenarios/explore/confirm.h"

#include <fmt/format.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/scenarios/explain/lost_state.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail {
namespace {

constexpr size_t most_examples = 4;

Finding finding_for(const Bug& bug, const Trial& trial, const Replays& replays,
                    const std::vector<std::string>& resume_flags) {
  // The advice on a torn save names its files, so it has to be of the point that is shown.
  const bool is_another_tear = bug.cause == Bug::Cause::torn_save && &trial != bug.trials[0] &&
                               trial.is_plain_crash() && is_saving(trial.timeline->operation_of(trial.cut));
  const Explanation explanation =
      explain(is_another_tear ? Bug{bug.cause, bug.family, bug.kind, {&trial}} : bug, resume_flags);
  Finding::Origin origin{name_of(bug.family), std::ssize(bug.trials),         explanation.diagnosis,
                         describe(trial),     trial.result->error()->message, replays.result.source,
                         explanation.advice};
  if (trial.is_at_a_call()) {
    const FileCall& call = trial.timeline->operation_of(trial.cut).call;
    origin.rank = call.rank();
    origin.operation = describe(call);
  } else if (trial.timeline == nullptr) {
    origin.moment = trial.journal_title.empty() ? "without any fault" : std::string(trial.journal_title);
  }
  if (!replays.is_confirmed)
    origin.diagnosis = fmt::format(
        "a trial failed with {}, and {}", name_of(bug.kind),
        was_interrupted() ? "derail was interrupted before it could replay that" : "its replays did not");
  const std::string message = message_of(origin);
  return {replays.is_confirmed ? trial.result->error()->kind : FindingKind::not_confirmed,
          replays.is_confirmed ? Severity::error : Severity::inconclusive, message, false, std::move(origin)};
}

}  // namespace

std::vector<Finding> confirm(const std::vector<Bug>& bugs, const Baseline& baseline,
                             const Confirmer& confirmer, const Path& folder,
                             const std::vector<std::string>& resume_flags) {
  std::vector<Finding> findings;
  for (const Bug& bug : bugs) {
    const Trial* shown = bug.trials[0];
    Replays replays;
    const size_t examples = std::min(bug.trials.size(), most_examples);
    for (size_t index = 0; index < examples && !replays.is_confirmed; ++index) {
      // The best ones, and then others that are unlike them.
      shown = bug.trials[index < 2 ? index : (bug.trials.size() - 1) * index / (examples - 1)];
      replays = confirmer.replay(replay_of(baseline, *shown), shown->result->error()->kind, {});
    }
    if (!replays.is_confirmed) {
      shown = bug.trials[0];
      replays = {.folder = shown->duplicate_of != nullptr ? shown->duplicate_of->folder() : shown->folder()};
    }
    Finding& finding = findings.emplace_back(finding_for(bug, *shown, replays, resume_flags));
    store_finding(finding, replay_of(baseline, *shown).scenario, shown->result->error()->kind, replays.folder,
                  folder / fmt::format("finding-{}", findings.size()));
  }
  return findings;
}

void explain_bug(const Bug& bug, Finding& finding, Testbed& testbed, const Baseline& baseline,
                 Deadline deadline) {
  const auto has_lost_progress = [](const Trial* trial) {
    return trial->result->error_of(FindingKind::lost_progress) != nullptr;
  };
  const auto shown = std::ranges::find_if(bug.trials, [](const Trial* trial) {
    return trial->result->resume.has_restored && trial->result->error_of(FindingKind::diverged) != nullptr;
  });
  // All of the state is lost, and the finding says so already.
  if (shown == bug.trials.end() && std::ranges::any_of(bug.trials, has_lost_progress)) return;
  const Trial& trial = shown != bug.trials.end() ? **shown : *bug.trials[0];
  explain_lost_state(
      finding, testbed, baseline,
      baseline.scenario.expect.exact_state ? replay_of(baseline, trial) : spec_of(baseline, trial), deadline);
  // A torn save or a stale copy is a cause of its own, and the lost state only its symptom.
  if (!finding.origin || !finding.state || finding.state->lost.empty() || !explain(bug, {}).is_about_state)
    return;
  finding.origin->diagnosis = describe_loss(*finding.state);
  finding.origin->fix = fix_for(*finding.state);
  finding.message = message_of(*finding.origin);
}

}  // namespace derail
