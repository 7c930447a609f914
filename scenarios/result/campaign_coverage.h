// Whether a campaign in which nothing failed has tried enough to pass.
#pragma once

#include "derail/scenarios/result/campaign.h"
#include "derail/scenarios/verdict/finding.h"

namespace derail {

// The warning that a shard gives if it lacks something. Coverage is judged once the shards are merged.
inline constexpr const char* thin_shard =
    "this shard alone covers little; `derail report` judges all together";

// What the campaign lacks, if anything.
std::optional<Finding> judge_coverage(const Campaign& campaign);

}  // namespace derail
