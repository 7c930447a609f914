#include "derail/scenarios/result/scenario_result.h"

#include <fmt/core.h>

namespace derail {

const History& ScenarioResult::history() const {
  static const History none;
  if (runs.trial) return *runs.trial;
  return runs.baseline ? *runs.baseline : none;
}

ScenarioResult result_of(const Scenario& scenario, const std::function<void(ScenarioResult&)>& work) {
  const Clock::time_point start = Clock::now();
  ScenarioResult result{
      .name = scenario.name, .grace = scenario.job.grace, .expects_a_hang = scenario.expect.hang.has_value()};
  try {
    work(result);
  } catch (const std::runtime_error& error) {
    result.judgement.doubt(FindingKind::not_checked,
                           fmt::format("derail could not do its work: {}", error.what()));
  }
  result.judgement.sort();
  result.elapsed = Clock::now() - start;
  return result;
}

}  // namespace derail
