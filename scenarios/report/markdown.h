// The summary as GitHub's Markdown, for a CI page or a message. What comes from a job is in code spans.
#pragma once

#include "derail/scenarios/report/report.h"

namespace derail {

std::string format_markdown(const Report& report, int shards_found, int shard_count);

}  // namespace derail
