#include "derail/scenarios/chaos/bout.h"

#include <algorithm>

#include "derail/inject/kinds.h"
#include "derail/scenarios/checks/resumes.h"
#include "derail/scenarios/wire.h"

namespace derail {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Toll, has_fired, was_during_recovery, to_detect, to_recover, steps_lost)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Bout, findings, tolls, has_resumed, has_crossed_mounts)

namespace {

template <typename Data, typename Test>
std::optional<Duration> first_after(const History& history, Duration time, Test test) {
  for (const auto event : history.all<Data>()) {
    if (event.time >= time && test(*event)) return event.time;
  }
  return std::nullopt;
}

Toll toll_of(const Timed<FaultFired>& fault, bool is_mild, const History& history, const Endings& endings,
             const Resumes& resumes) {
  Toll toll{.has_fired = true};
  const Ending* victim = endings.find(fault->who);
  if (victim == nullptr) return toll;
  const auto any = [](const auto&) { return true; };
  toll.was_during_recovery =
      victim->who.number > 0 &&
      first_after<StepReported>(history, victim->started, any).value_or(forever) > fault.time;
  const bool is_healed = victim->healed.contains(fault->fault);
  Duration over = is_healed ? victim->healed.at(fault->fault) : fault.time;
  if (victim->replaced && !is_mild) {
    over = victim->replaced->time;
    toll.to_detect = std::min({first_after<TaskExited>(history, fault.time, any).value_or(over),
                               first_after<Stalled>(history, fault.time, any).value_or(over), over}) -
                     fault.time;
    for (const Resume& resume : resumes.steps_are_usable ? resumes.found : std::vector<Resume>()) {
      if (resume.who.number == victim->who.number + 1 && !resume.after_last_step && !toll.was_during_recovery)
        toll.steps_lost = std::max({toll.steps_lost.value_or(0), resume.reached - resume.from});
    }
  }
  const auto goes_on = [&](const StepReported& step) {
    return !is_mild || step.who.number == victim->who.number;
  };
  if (const auto step = first_after<StepReported>(history, over, goes_on))
    toll.to_recover = *step - fault.time;
  return toll;
}

}  // namespace

bool Bout::fails_with(const std::string& kind) const {
  return std::any_of(findings.begin(), findings.end(),
                     [&](const Finding& one) { return one.kind == kind && one.severity == Severity::error; });
}

Bout run_bout(Testbed& testbed, const Subject& subject, const Scenario& scenario, const Path& folder) {
  const History* baseline = subject.clean.baseline ? &*subject.clean.baseline : nullptr;
  RunPlan plan{Stage::trial, options_for(scenario, Stage::trial, baseline), folder};
  plan.options.takes_orders = false;
  plan.options.name_call_sites = false;
  Runs runs = scenario.expect.same_as_baseline ? subject.clean : Runs();
  const History& history = runs.trial.emplace(testbed.run(scenario, std::move(plan)));

  // A fault that did not fire would keep the checkers from judging what the others did.
  Scenario judged = scenario;
  judged.job.faults.clear();
  Bout bout{judge(judged, runs).findings, std::vector<Toll>(scenario.job.faults.size())};
  std::erase_if(bout.findings, [](const Finding& finding) { return finding.kind == "not-repeatable"; });
  bout.has_crossed_mounts = !history.all<MountsCrossed>().empty();
  const Endings endings(history, scenario.job.grace);
  const Resumes resumes = find_resumes(counts_per_epoch(history) ? with_running_steps(history) : history);
  for (const auto fault : history.all<FaultFired>()) {
    Toll& toll = bout.tolls.at(fault->fault);
    const bool is_mild = scenario.job.faults[fault->fault].lasts || fault->effect == Effect::numbers;
    if (!toll.has_fired && endings.has_landed(fault))
      toll = toll_of(fault, is_mild, history, endings, resumes);
  }
  // The expectations were loosened for a bad number. If none came, they have to be made in full.
  bool needs_rerun = false;
  Scenario strict = scenario;
  strict.expect = subject.scenario.expect;
  for (size_t index = 0; index < bout.tolls.size(); ++index) {
    Fault& fault = strict.job.faults[index];
    if (fault.times == 0 || find_fault_kind(fault.kind)->effect != Effect::numbers) continue;
    needs_rerun = !bout.tolls[index].has_fired;
    fault.times = 0;
    if (!needs_rerun) break;
  }
  if (needs_rerun) return run_bout(testbed, subject, strict, folder);
  bout.has_resumed = history.all<StepReported>().empty()
                         ? !history.all<Restarted>().empty()
                         : std::any_of(resumes.found.begin(), resumes.found.end(),
                                       [](const Resume& one) { return !one.from_scratch; });
  return bout;
}

std::string encode(const Bout& bout) { return dump_json(Json(bout)); }

Bout decode_bout(const std::string& text) {
  if (text.empty()) return {{{"not-checked", Severity::inconclusive, "derail could not carry the run out"}}};
  return parse_json(text);
}

std::string line_for(int64_t number, const Scenario& scenario, const Bout& bout) {
  const auto seconds = [](std::optional<Duration> time) {
    return time ? std::optional(seconds_in(*time)) : std::nullopt;
  };
  nlohmann::ordered_json line = {{"format", 1}, {"run", number}, {"verdict", name_of(bout.verdict())}};
  if (bout.verdict() != Verdict::pass)
    line["finding"] = bout.findings[0].kind + ": " + bout.findings[0].message;
  for (size_t index = 0; index < scenario.job.faults.size(); ++index) {
    static const Toll none;
    const Toll& toll = index < bout.tolls.size() ? bout.tolls[index] : none;
    line["faults"].push_back({{"fault", describe(scenario.job.faults[index])},
                              {"fired", toll.has_fired},
                              {"seconds_to_detect", seconds(toll.to_detect)},
                              {"seconds_to_recover", seconds(toll.to_recover)},
                              {"steps_lost", toll.steps_lost}});
  }
  return dump_json(line) + '\n';
}

}  // namespace derail
