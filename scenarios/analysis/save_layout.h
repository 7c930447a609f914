// What a job's saves are made of, as an uninterrupted run and the reads of a resumed one show it.
//
// Files are told apart by their key: their path without the numbers that count the saves. Numbers that tell
// the parts of one save apart, as those of shards and ranks do, stay in it. No name has any meaning.
#pragma once

#include <map>

#include "derail/scenarios/analysis/file_trace.h"

namespace derail {

// How many calls of each kind a save makes on each of its files.
using SaveCalls = std::map<std::string, int>;

struct SaveLayout {
  std::string key_of(const std::string& path) const;

  std::set<std::string> final_shapes;             // As for `trace_files`.
  std::map<std::string, std::set<size_t>> parts;  // By shape: which of its numbers stay in the key.
  std::map<std::string, std::string> staged_for;  // The key that a temporary name leads to.
  std::set<std::string> drafts;                   // The shapes of those names that no file keeps.
  std::set<std::string> keys;                     // Of all files.
  std::set<std::string> members;                  // Those of the files that make up a save.
  std::set<std::string> unordered;  // Members that no resume reads, and that another thread writes meanwhile.
  std::set<std::string> restored;   // Those that a resumed job reads.
  std::set<std::string>
      lagging;  // Restored members whose nth version may follow the next save's other files.
  std::set<std::string> largest_files;  // The largest restored members. Reading one restores its save.
  std::set<std::string> folders;        // The PathShapes of the folders that every save creates.
  bool is_in_place = false;             // Saves append to a file, or update it.

  SaveCalls whole;  // What every save has done when it is complete.
  SaveCalls most;   // The calls of the longest save.
  SaveCalls last;   // Those of the last, which may be made in another way.
  int saves = 0;
  int files_written = 0;           // As `count_files_written` gives it.
  size_t calls_to_first_save = 0;  // Changes to the checkpoints, up to its end.
  bool are_all_whole = false;
  bool ends_with_clean_up = false;  // A job that finishes removes its last save.

  std::optional<int64_t> last_step;
  std::optional<int64_t> step_of_last_save;  // Only if the log is sure to tell.
  int64_t stride = 0;                        // As `stride_of` gives it.
  bool is_log_behind = false;                // Steps reach derail in bursts, as from the C library's buffer.

  // These take experiments, and are not known otherwise.
  std::optional<bool> is_regular;      // Clean runs save equally often. One that saves on a timer does not.
  std::optional<int> saves_on_resume;  // Extra saves that a resumed run makes.
  int fewest_saves = 0;                // Of any clean run. On a timer, a slow run makes more.
  bool has_skipped_saves = false;      // A resumed run was seen to make far fewer than a fresh one.
};

// Of the files that a resumed attempt has read before it saved, the names under which an earlier one had
// published them.
std::set<std::string> files_restored_in(const History& history);

// How often a file under the checkpoints was opened and written between two events, whatever its name.
int count_files_written(const History& history, size_t begin, size_t end);

// `reference` is an uninterrupted run if there is one, and else the run that is to be judged.
SaveLayout learn_layout(const History& reference, const std::set<std::string>& restored_files);

}  // namespace derail
