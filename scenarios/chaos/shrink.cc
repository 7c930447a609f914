#include "derail/scenarios/chaos/shrink.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/inject/kinds.h"
#include "derail/scenarios/engine/confirmer.h"
#include "derail/scenarios/explain/lost_state.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail {
namespace {

constexpr int tries_for_each = 2;
constexpr ReplayRule replay_rule{.needed = 2, .least = 5, .most = 5};

class Shrinker {
 public:
  Shrinker(const FailingSchedule& failing, Testbed& testbed, const Baseline& baseline, Deadline deadline)
      : testbed_(testbed),
        baseline_(baseline),
        deadline_(deadline),
        best_(failing.schedule),
        kind_(failing.result.error()->kind) {
    Schedule fired;
    for (size_t index = 0; index < best_.size(); ++index) {
      if (failing.result.costs.at(index).has_fired) fired.push_back(best_[index]);
    }
    if (fired.size() < best_.size()) keep_if_it_fails(fired);
  }

  // A fault that is out may let an earlier one go too, so it takes passes until nothing changes.
  void take_faults_out() {
    for (size_t before = SIZE_MAX; best_.size() < std::exchange(before, best_.size());) {
      for (size_t index = best_.size(); index-- > 0 && best_.size() > 2;) {
        if (keep_if_it_fails({best_[index]})) break;
      }
      for (size_t index = best_.size(); index-- > 0;) {
        Schedule fewer = best_;
        fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(index));
        keep_if_it_fails(fewer);
      }
    }
  }

  // A step and a kill say least, and depend least on timing.
  void simplify() {
    for (size_t index = 0; index < best_.size(); ++index) {
      const Fault& fault = best_[index].fault;
      if (!best_[index].ends_attempt ||
          (type_of(fault.kind) == FaultType::kill && fault.when.delay == Duration::zero()))
        continue;
      Schedule plainer = best_;
      plainer[index].fault = {"kill", fault.target, fault.when};
      plainer[index].fault.when.delay = {};
      keep_if_it_fails(plainer);
    }
  }

  const Schedule& best() const { return best_; }

 private:
  bool fails(const Schedule& schedule) {
    return !was_interrupted() && !has_passed(deadline_) &&
           run_alone(testbed_, baseline_, spec_of(baseline_, schedule), deadline_).error_of(kind_) != nullptr;
  }

  bool keep_if_it_fails(const Schedule& schedule) {
    for (int count = 0; count < tries_for_each; ++count) {
      if (!fails(schedule)) continue;
      best_ = schedule;
      return true;
    }
    return false;
  }

  Testbed& testbed_;
  const Baseline& baseline_;
  Deadline deadline_;
  Schedule best_;
  FindingKind kind_;
};

}  // namespace

TrialSpec spec_of(const Baseline& baseline, const Schedule& schedule) {
  return {.scenario = scenario_with(baseline.scenario, schedule), .faults_may_miss = true};
}

std::optional<TrialSpec> stricter_spec(const Baseline& baseline, TrialSpec spec, const TrialResult& result) {
  bool was_loosened = false;
  for (size_t index = 0; index < result.costs.size(); ++index) {
    Fault& fault = spec.scenario.job.faults[index];
    if (fault.times == 0 || find_fault_kind(fault.kind)->effect != Effect::numbers) continue;
    if (result.costs[index].has_fired) return std::nullopt;
    was_loosened = true;
    fault.times = 0;
  }
  spec.scenario.expect = baseline.scenario.expect;
  return was_loosened ? std::optional(std::move(spec)) : std::nullopt;
}

Finding shrink(const FailingSchedule& failing, Testbed& testbed, const Baseline& baseline, const Path& folder,
               Deadline deadline) {
  Shrinker shrinker(failing, testbed, baseline, deadline);
  shrinker.take_faults_out();
  shrinker.simplify();
  const FindingKind kind = failing.result.error()->kind;
  Confirmer confirmer(testbed, baseline, folder.parent_path() / "trials");
  TrialSpec spec = spec_of(baseline, shrinker.best());
  Replays replays = confirmer.replay(spec, kind, replay_rule);
  // The shorter schedule may have failed by luck.
  if (!replays.is_confirmed && shrinker.best().size() < failing.schedule.size()) {
    spec = spec_of(baseline, failing.schedule);
    replays = confirmer.replay(spec, kind, replay_rule);
  }
  Finding finding = *(replays.hits > 0 ? replays.result : failing.result).error_of(kind);
  if (!replays.is_confirmed) {
    finding = {FindingKind::not_confirmed, Severity::inconclusive,
               fmt::format("run {} failed with {}, and its replays did not: {}", failing.number,
                           name_of(kind), finding.message)};
  }
  std::vector<std::string> faults;
  for (const Fault& fault : spec.scenario.job.faults) faults.push_back(describe(fault));
  finding.shrinking = {failing.number, failing.alike, std::ssize(failing.schedule),
                       faults,         replays.count, replays.hits};
  if (replays.is_confirmed && kind == FindingKind::diverged && !spec.scenario.job.faults.empty())
    explain_lost_state(finding, testbed, baseline, spec);
  store_finding(finding, spec.scenario, kind, replays.folder, folder);
  return finding;
}

}  // namespace derail
