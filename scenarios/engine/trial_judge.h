// Turns the history of a trial into its result.
#pragma once

#include "derail/scenarios/engine/trial.h"

namespace derail {

TrialResult judge_finished(const Baseline& baseline, const TrialSpec& spec, const RunAnalysis& analysis);

// Of one that `watch` has stopped. Nothing if it has to run to its end after all.
std::optional<TrialResult> judge_rejoined(const Baseline& baseline, const TrialSpec& spec, History history,
                                          const RejoinWatch& watch);

// Those of the crash state.
std::set<std::string> files_opened_in(const RunAnalysis& analysis, const TrialSpec& spec);

}  // namespace derail
