// Puts the reports of a run's shards together.
#pragma once

#include "derail/core/files.h"
#include "derail/scenarios/checks/finding.h"

namespace derail {

struct MergedReport {
  Verdict verdict = Verdict::pass;
  std::string json;     // Its replay files are named from the folder that it is meant for.
  std::string summary;  // For a terminal.
};

// The folders with a report: each of these, or else those in it. Throws an InputError if one is not there.
std::vector<Path> find_reports(const std::vector<Path>& folders);

// A shard that is missing or cannot be read makes it inconclusive. Throws an InputError for reports that are
// not shards of the same work.
MergedReport merge_reports(const std::vector<Path>& folders, const Path& destination);

}  // namespace derail
