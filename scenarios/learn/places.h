// Names for a job's files that hold in every run, although they have steps, dates or random words in them.
#pragma once

#include "derail/scenarios/analysis/path_normalizer.h"
#include "derail/scenarios/analysis/save_layout.h"
#include "derail/scenarios/learn/earlier_files.h"

namespace derail {

// The path with a wildcard where it differs from the others of its shape, or where `normalizer` has one. It
// is the path itself, and no glob, if there is no such place.
std::string glob_over(const std::string& path, const std::vector<std::string>& others,
                      const PathNormalizer& normalizer);

struct SavePlaces {
  std::vector<std::string> paths;  // For `checkpoints`.
  std::string unnamed;             // A file for which no glob keeps clear of the user's.
};

// The outermost entries that hold the files of saves, and nothing of the user's that is not `hidden`.
SavePlaces find_save_places(const FileTrace& files, const SaveLayout& layout,
                            const PathNormalizer& normalizer, const Path& source, const FileNames& hidden);

// Whether the glob or path reaches a file of the user's that is not hidden.
bool reaches_users_files(const std::string& glob, const Path& source, const FileNames& hidden);

}  // namespace derail
