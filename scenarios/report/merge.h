// Reads saved reports, and puts those of a run's shards together.
#pragma once

#include "derail/core/files.h"
#include "derail/scenarios/verdict/finding.h"

namespace derail {

struct MergedReport {
  Verdict verdict = Verdict::pass;
  std::string json;     // Its replay files are named from the folder that it is meant for.
  std::string summary;  // For a terminal.

  int readable = 0;  // How many of the reports were.

  // Of a lone report: its own JSON, which for a shard knows nothing of the others, and whether its
  // report.json is missing or no longer holds.
  std::string own_json;
  bool is_amended = false;
};

// For a history, a scenario's folder or another part of a report, the folder of that report. Otherwise the
// nearest folder. Throws an InputError if there is nothing at `path`.
Path report_folder_of(const Path& path);

// The folders with a report: each of these, or else those in it.
std::vector<Path> find_reports(const std::vector<Path>& folders);

// A shard that is missing or cannot be read makes it inconclusive. Throws an InputError for reports that are
// not shards of the same work.
MergedReport merge_reports(const std::vector<Path>& folders, const Path& destination);

}  // namespace derail
