#include "derail/scenarios/result/scenario_result.h"

namespace derail {

const History& ScenarioResult::history() const {
  static const History none;
  if (runs.trial) return *runs.trial;
  return runs.baseline ? *runs.baseline : none;
}

}  // namespace derail
