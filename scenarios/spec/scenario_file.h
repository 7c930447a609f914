// Reading scenario files. All failures are InputErrors that name the file, the line and the cause.
#pragma once

#include <vector>

#include "derail/scenarios/spec/scenario.h"

namespace derail {

// Also checks that the programs exist and that this machine can run the job safely. Starts nothing.
// There is one for each variant of the file's matrix. Of one that is skipped, only the name is read.
std::vector<Scenario> read_scenarios(const Path& file);

// For a file that has only one.
Scenario read_scenario(const Path& file);

// A file stands for itself. A folder stands for its YAML files, and for those of its JSON files and of the
// files in its subfolders that have a `roles` key, since a job keeps its data and settings there too.
std::vector<Path> find_scenario_files(const Path& file_or_folder);

}  // namespace derail
