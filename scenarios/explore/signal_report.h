// How long the job took to answer each warning signal, over all trials.
#pragma once

#include <deque>

#include "derail/scenarios/explore/trial.h"

namespace derail {

void report_signal_answers(const std::deque<Trial>& trials, Duration grace, Exploration& exploration,
                           Judgement& judgement);

}  // namespace derail
