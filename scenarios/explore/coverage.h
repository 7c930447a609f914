// Counts the trials of an exploration, and judges whether they cover enough for a pass.
#pragma once

#include <deque>

#include "derail/scenarios/explore/trial.h"

namespace derail {

Exploration tally(const std::deque<Trial>& trials);

// Adds the doubts and warnings of single trials, each once, and what a pass would not cover.
void judge_coverage(const std::deque<Trial>& trials, const Exploration& exploration,
                    const std::set<FaultFamily>& families, Judgement& judgement);

// Why the job has no point for such a fault.
const char* why_inapplicable(FaultFamily family);

}  // namespace derail
