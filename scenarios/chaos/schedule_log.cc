#include "derail/scenarios/chaos/schedule_log.h"

#include "derail/core/json.h"

namespace derail {

std::string line_for(int64_t number, const Scenario& scenario, const TrialResult& trial) {
  const auto seconds = [](std::optional<Duration> time) {
    return time ? std::optional(seconds_in(*time)) : std::nullopt;
  };
  nlohmann::ordered_json line = {{"format", 1}, {"run", number}, {"verdict", name_of(trial.verdict())}};
  if (trial.verdict() != Verdict::pass) line["finding"] = headline_of(trial.findings[0]);
  for (size_t index = 0; index < scenario.job.faults.size(); ++index) {
    static const FaultCost none;
    const FaultCost& cost = index < trial.costs.size() ? trial.costs[index] : none;
    line["faults"].push_back({{"fault", describe(scenario.job.faults[index])},
                              {"fired", cost.has_fired},
                              {"seconds_to_detect", seconds(cost.to_detect)},
                              {"seconds_to_recover", seconds(cost.to_recover)},
                              {"steps_lost", cost.steps_lost}});
  }
  return dump_json(line) + '\n';
}

}  // namespace derail
