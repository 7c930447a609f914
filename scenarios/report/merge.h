// Puts the reports of a run's shards together.
//
// The merged verdict is a pass only if every shard is there once, whole, and has passed, and a campaign has
// covered enough over all of them.
#pragma once

#include "derail/scenarios/report/report_folder.h"

namespace derail {

struct ShardReport {
  Path folder;
  Report report;
};

struct MergedReport {
  Report report;
  int shards_found = 0;
  int shard_count = 0;  // 0 for a lone report that is no shard.

  // Of `merge_reports`.
  int readable = 0;                  // How many reports could be read.
  std::optional<StoredReport> lone;  // If there was only one, as it is: it knows nothing of other shards.
};

// `problems` say which reports could not be read, or only in part. Each of them, and a shard that is missing,
// makes the result inconclusive. Its paths are named from `destination`. Throws an InputError for reports
// that are not different shards of the same work; a lone report need be no shard.
MergedReport merge_shards(std::vector<ShardReport> shards, std::vector<std::string> problems,
                          const Path& destination);

// Reads the report in each folder, and merges those.
MergedReport merge_reports(const std::vector<Path>& folders, const Path& destination);

}  // namespace derail
