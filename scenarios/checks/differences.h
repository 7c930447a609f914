// How two runs of a job differ in their steps, their reported values and their outputs.
#pragma once

#include "derail/scenarios/spec/scenario.h"

namespace derail {

struct StepDifference {
  std::string text;
  std::shared_ptr<const StepReported> report;  // The run's, unless the difference is a step that it lacks.
  std::string value;                           // The name of the one that differs, if any.
};

// The first difference in steps or reported values, and the same as text alone.
std::optional<StepDifference> locate_step_difference(const History& baseline, const History& run,
                                                     const Expectations& expect, bool may_lose_lines = false);
std::optional<std::string> first_step_difference(const History& baseline, const History& run,
                                                 const Expectations& expect);

// The least tolerance that two printed numbers meet, if their last digits may have been rounded apart.
double printed_distance(const std::string& expected, const std::string& actual);

// "PATH: DETAIL" for each output of that likeness.
std::vector<std::string> output_differences(const History& history, Likeness likeness);

// Whether the steps carry no values and there are outputs to go by. Progress bars skip steps and count what
// they like, so such steps are not compared.
bool are_steps_only_numbers(const History& baseline, const History& run);

// Everything in which a second clean run is not known to equal the first.
std::vector<std::string> differences_between(const History& baseline, const History& second,
                                             const Expectations& expect);

// Whether the trial differs from the baseline in anything that is compared, records included.
bool differs_from_baseline(const Scenario& scenario, const History& baseline, const History& trial);

}  // namespace derail
