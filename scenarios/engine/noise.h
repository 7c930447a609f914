// What is changed in a scenario when its runs without faults differ: first they are given the same entropy,
// and if they still differ, their own spread becomes the tolerance and the state at each resume has to be
// exact.
#pragma once

#include "derail/scenarios/engine/outputs.h"
#include "derail/scenarios/result/job_profile.h"
#include "derail/scenarios/spec/scenario.h"

namespace derail {

void record_entropy(Scenario& scenario);

// Whether to measure the spread next. A tolerance of the user's stands.
bool may_be_noisy(const Scenario& scenario);

// How far a later clean run has strayed from the first, as a tolerance. Without `later_outputs` it is the run
// that has just ended. 0 if its weights are the same, since what differs then is no noise in the arithmetic.
double spread_between(const Scenario& scenario, const Workspace& workspace, const History& first,
                      const History& later, const Path& first_outputs, const Path& later_outputs = {});

void allow_noise(Scenario& scenario, double spread);

// Why the state watcher has seen nothing in this run, if it has not.
std::optional<std::string> why_state_is_unseen(const History& watched_run);

// "entropy" and "noise", as far as the scenario has been changed from the given one.
std::vector<JobProfile::Fact> describe_noise(const Scenario& given, const Scenario& changed, double spread,
                                             const History& clean_run);

}  // namespace derail
