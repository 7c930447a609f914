// The lines of source that stacks point at. They are read when a scenario ends and kept in its report, which
// may be opened on another machine, or after the bug has been fixed.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "derail/core/files.h"
#include "derail/core/history.h"

namespace derail {

struct Excerpt {
  std::string name;  // Of the file, from the job's folder if it lies there.
  int first = 0;     // The number of the first line.
  std::vector<std::string> lines;
};

using SourceLines = std::map<std::pair<std::string, int>, Excerpt>;  // By a frame's file and line.

// `source` is what the job's folder was a copy of, or empty if it ran in place.
void collect_source_lines(const History& history, const Path& source, SourceLines& found);

}  // namespace derail
