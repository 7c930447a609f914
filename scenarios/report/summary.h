// Reports as text for a terminal, which leads with the verdict and its cause. The first word of a summary is
// PASS, FAIL or INCONCLUSIVE, and every line is printable.
#pragma once

#include <string>

#include "derail/scenarios/report/report.h"

namespace derail {

std::string format_profile(const JobProfile& profile);

// Of a scenario that has just ended.
std::string format_summary(const ScenarioResult& result);

// Of a stored report, which names its replay files from `folder`. `shard_count` is 0 unless it was merged.
std::string format_summary(const Report& report, const Path& folder, int shards_found, int shard_count);

}  // namespace derail
