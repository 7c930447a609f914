#pragma once

#include <deque>

#include "derail/scenarios/explore/trial.h"

namespace derail {

// What it has cost to come back on other nodes.
void report_node_changes(const std::deque<Trial>& trials, Judgement& judgement);

}  // namespace derail
