// Says how far the trials went, and what they leave open.
#pragma once

#include <deque>

#include "derail/scenarios/explore/trial.h"

namespace derail {

Exploration tally(const std::deque<Trial>& trials);

// What the two clean runs already show: what differs between them, and what there is nothing to check with.
void judge_baselines(const Subject& subject, const Timeline& baseline, Judgement& judgement);

// Adds the doubts and warnings of single trials, each once, and what a pass would not cover.
void judge_coverage(const std::deque<Trial>& trials, const Exploration& exploration,
                    const std::set<FaultFamily>& families, Judgement& judgement);

// What both clean runs asked for by name outside their folder, so that two trials would get in each other's
// way.
std::optional<std::string> shared_resource(const Subject& subject, const Journal& baseline);

}  // namespace derail
