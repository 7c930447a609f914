// Which of a job's files decide the verdict, and how (docs/concepts.md). It goes by what they hold and by how
// they behave, never by their names.
#pragma once

#include <set>

#include "derail/scenarios/learn/left_files.h"

namespace derail {

struct FileRoles {
  // As in Job.
  std::vector<std::string> outputs;
  std::vector<std::string> state_outputs;
  std::vector<std::string> records;
  std::vector<std::string> possible_products;  // Final ones among those, which no experiment has changed.

  std::vector<std::string> clocks;   // Globs for the values that differ between clean runs, and are no state.
  std::vector<std::string> varying;  // Files that do.
  std::vector<std::string> uncompared;  // Settings, pictures and the like.
  bool has_state = false;               // More than step numbers decide.
  bool has_varying_weights = false;     // Among the `varying`.
  bool do_saves_change = false;         // Numbers in them differ from one to the next.
  bool do_last_saves_differ = false;    // The clean runs made theirs at different steps.

  std::vector<double> changed_numbers;  // They lie beside the final weights, and the resume has others.
};

// `held_numbers` are those of the changed numbers that the job is known to carry from save to save.
FileRoles assign_roles(const std::vector<LeftFile>& files, const SaveLayout& layout,
                       const std::set<double>& held_numbers);

// Whether the file or folder holds more than step numbers.
bool holds_state(const Path& place, const std::vector<ComparedValue>& values, const SaveLayout& layout);

}  // namespace derail
