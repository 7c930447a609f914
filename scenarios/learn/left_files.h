// What the experiments have shown of each file that the job leaves.
#pragma once

#include "derail/checkpoint/compare/values.h"
#include "derail/scenarios/learn/observation.h"
#include "derail/scenarios/learn/places.h"

namespace derail {

struct Experiments {
  const Workspace& workspace;
  const Observation& first;  // With its steps, and with the calls on all files.
  const FileTrace& files;    // Of `first`, as is `layout`.
  const SaveLayout& layout;
  const PathNormalizer& normalizer;
  Path first_save;             // A snapshot.
  const Observation* resumed;  // Null unless it completed.
  const std::vector<StoredObservation>& later_runs;
  CompareRules rules;
  std::function<bool(const std::string& glob)> reaches_users_files;
};

struct LeftFile {
  using Values = std::vector<ComparedValue>;

  std::string name;  // As a scenario names it. Of the files of successive saves it is the newest.
  Path place;        // In the first run's snapshot.
  bool is_in_saves = false;
  bool is_older_save = false;  // It is written with the saves, but is not the last one's.
  bool comes_with_each_save =
      false;                 // Under a name of its own, even if it is rewritten too often to be in them.
  bool is_restored = false;  // A resumed job reads it.
  bool is_from_start_up = false;
  bool is_updated_while_training =
      false;  // It is appended to or rewritten as training goes on, and not with the saves.

  Values values;
  Values moving;   // Those that differ between the first save and the last, and keep their size.
  Values telling;  // Those of them that move by more than the tolerance.
  Values growing;  // Those that have another length in the first save.
  Values noise;    // Those that differ between runs without faults.
  Values resumed;  // Those that differ after the resume.
};

std::vector<LeftFile> examine_left_files(const Experiments& experiments);

}  // namespace derail
