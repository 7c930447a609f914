#include "derail/scenarios/explore/coverage.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "derail/core/text.h"
#include "derail/inject/scratch.h"
#include "derail/scenarios/analysis/resumes.h"
#include "derail/scenarios/explore/crash_map.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail {
namespace {

using State = Trial::State;

constexpr size_t most_warnings = 5;

// The doubts and warnings of single trials, each once.
void add_trial_warnings(const std::deque<Trial>& trials, Judgement& judgement) {
  std::map<std::pair<FindingKind, Severity>, size_t> counts;
  std::set<std::tuple<FindingKind, Severity, std::string>> said;
  bool was_ahead = false;
  for (const Trial& trial : trials) {
    if (trial.is_for_another_shard || !trial.is_known()) continue;
    if (trial.result->resume.is_ahead && !trial.live && !std::exchange(was_ahead, true)) {
      judgement.doubt(
          FindingKind::not_checked,
          fmt::format("after a {}, the job resumed from a step that it had not reached. It keeps state that "
                      "derail cannot put back, in an object store or outside its folder",
                      describe(trial)));
    }
    for (const Finding& finding : trial.result->findings) {
      if (finding.severity == Severity::error) continue;
      const std::string subject =
          finding.subjects.empty() ? without_numbers(finding.message) : finding.subjects[0];
      if (!said.emplace(finding.kind, finding.severity, subject).second) continue;
      const bool is_alike = finding.kind == FindingKind::litter ||
                            finding.kind == FindingKind::early_success ||
                            finding.reason == Reason::unproven_resume;
      if (++counts[{finding.kind, finding.severity}] > (is_alike ? 1 : most_warnings)) continue;
      judgement.findings.push_back(
          {finding.kind, finding.severity, fmt::format("{} (after a {})", finding.message, describe(trial))});
      if (finding.reason == Reason::unproven_resume) judgement.findings.back().reason = finding.reason;
    }
  }
}

}  // namespace

Exploration tally(const std::deque<Trial>& trials) {
  Exploration exploration;
  for (const Trial& trial : trials) {
    const bool has_run = trial.state == State::done && !trial.is_remembered;
    if (has_run) ++exploration.trials;
    if (has_run && !trial.live) exploration.trial_times.push_back(trial.result->elapsed);
    if (trial.is_for_another_shard || trial.timeline == nullptr) continue;
    Exploration::Tally& counts = exploration.tallies[name_of(trial.family)];
    counts.untried += trial.later_losses;
    if (!trial.is_known()) {
      ++(trial.state == State::done ? counts.late : counts.untried);
      continue;
    }
    ++(trial.state == State::done ? counts.tried : counts.identical);
    if (trial.result->error() != nullptr) ++counts.unsafe;
    if (trial.result->was_bound_to_differ && trial.result->error() == nullptr) ++counts.uncompared;
    if (trial.state == State::done && trial.is_remembered) ++counts.remembered;
    if (trial.state == State::done && trial.rejoined != nullptr) ++counts.rejoined;
    if (trial.state == State::done && trial.result->has_equal_memory && !trial.is_remembered)
      ++counts.rejoined_in_memory;
    if (trial.state == State::identical && trial.is_amid_failures) ++counts.inferred;
  }
  std::set<const Timeline*> shown = {nullptr};
  for (const Trial& trial : trials) {
    if (shown.insert(trial.timeline).second)
      exploration.runs.push_back(crash_map_of(*trial.timeline, trials));
  }
  // Resumed runs come in as they finish.
  if (!exploration.runs.empty())
    std::sort(exploration.runs.begin() + 1, exploration.runs.end(),
              [](const auto& left, const auto& right) { return left.title < right.title; });
  return exploration;
}

const char* why_inapplicable(FaultFamily family) {
  return family == FaultFamily::raise
             ? "the job runs no Python code of its own while it trains, or none that derail can enter"
             : "the job makes no call that it applies to";
}

void judge_coverage(const std::deque<Trial>& trials, const Exploration& exploration,
                    const std::set<FaultFamily>& families, Judgement& judgement) {
  add_trial_warnings(trials, judgement);
  // What the failures leave in doubt is not worth a finding of its own.
  if (judgement.verdict() == Verdict::fail)
    std::erase_if(judgement.findings,
                  [](const Finding& one) { return one.reason == Reason::unproven_resume; });
  int64_t sampled_out = 0;
  int64_t unreached = 0;
  std::map<std::string_view, bool> shapes;  // Whether each has had a trial.
  bool has_restored = false;
  for (const Trial& trial : trials) {
    has_restored = has_restored || (trial.is_known() && trial.result->resume.has_restored);
    if (trial.is_for_another_shard) continue;
    const bool is_waiting = trial.state == State::waiting || trial.state == State::running;
    const bool is_save =
        trial.is_at_a_call() && !trial.live && is_saving(trial.timeline->operation_of(trial.cut));
    sampled_out += trial.state == State::skipped && is_save ? 1 : 0;
    unreached += is_waiting ? 1 + trial.later_losses : 0;
    if (trial.state != State::skipped && (!trial.shape.empty() || (is_waiting && trial.timeline == nullptr)))
      shapes[trial.shape] = shapes[trial.shape] || trial.is_known();
  }
  const auto untried = std::ranges::count_if(shapes, [](const auto& shape) { return !shape.second; });
  if (sampled_out > 0)
    judgement.warn(
        FindingKind::not_checked,
        fmt::format("{} amid long runs of writes to one file were not tried", counted(sampled_out, "point")));
  if (was_interrupted()) return;  // That is reported by itself, and the budget is not to blame.
  if (unreached > 0 && exploration.tallies.empty() && judgement.verdict() != Verdict::fail) {
    return judgement.doubt(FindingKind::not_checked,
                           "the budget ran out in the runs that crash points are cut from; give --budget "
                           "more, or make the job shorter");
  }
  if (untried > 0 && unreached > 0 && judgement.verdict() != Verdict::fail) {
    return judgement.doubt(FindingKind::not_checked,
                           fmt::format("the budget ran out before {} of {} kinds of crash point had a trial; "
                                       "give --budget more, or make the job shorter",
                                       untried, shapes.size()));
  }
  if (unreached > 0)
    judgement.warn(FindingKind::not_checked,
                   fmt::format("the budget ran out with {} still to go", counted(unreached, "trial")));
  if (judgement.verdict() != Verdict::pass) return;
  for (const FaultFamily family : families) {
    const std::string& fault = name_of(family);
    const Exploration::Tally counts =
        exploration.tallies.contains(fault) ? exploration.tallies.at(fault) : Exploration::Tally();
    if (counts.uncompared > 0 && counts.uncompared == counts.tried + counts.identical && has_restored)
      judgement.doubt(FindingKind::not_checked,
                      fmt::format("after each {} the job started over with a new seed, so nothing could be "
                                  "compared. Give it a seed",
                                  fault));
    if (counts.tried + counts.identical > 0) continue;
    judgement.doubt(
        FindingKind::fault_not_fired,
        fmt::format("no {} took place: {}", fault,
                    counts.late > 0 ? "the job had always ended by then" : why_inapplicable(family)));
  }
  if (untried > 0 && judgement.verdict() == Verdict::pass)
    judgement.doubt(FindingKind::fault_not_fired,
                    fmt::format("at {} of {} kinds of crash point the fault never took place, since the job "
                                "did not make that call again",
                                untried, shapes.size()));
  if (!has_restored && judgement.verdict() == Verdict::pass) {
    judgement.doubt(FindingKind::not_checked,
                    "no trial resumed from a checkpoint in the middle of training, so no restore was tested; "
                    "have the job save at least three times and print each step");
  }
}

}  // namespace derail
