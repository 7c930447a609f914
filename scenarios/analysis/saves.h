// Where each save of a history begins and ends.
//
// A caller's next save begins when it recreates a file of its previous save. Steps only refine that,
// since a job may print none, or redraw its progress bar in the middle of a save.
#pragma once

#include "derail/scenarios/analysis/save_layout.h"

namespace derail {

struct ObservedSave {
  int attempt = 0;
  std::vector<size_t> events;  // Those of its calls.
  SaveCalls calls;
  size_t whole_at = 0;           // The event of the last call that it needs to be whole.
  std::string file;              // The largest.
  std::optional<int64_t> step;   // The last that had been reported by then.
  bool has_data = false;         // Otherwise it only removes the save before.
  bool is_asynchronous = false;  // Training may have gone on meanwhile, so it may be of an earlier step.
  bool is_shared = false;        // Several callers make it.
  bool is_torn = false;
  bool may_be_cut_short = false;     // It is the last of an attempt that was killed.
  std::set<std::string> open_files;  // Keys of the files that may not have been written completely.
};

struct ObservedSaves {
  std::vector<ObservedSave> all;
  std::map<size_t, int> read;  // By the event of a read: the save that the file is from.
};

ObservedSaves find_saves(const History& history, const FileTrace& trace, const StepIndex& steps,
                         const SaveLayout& layout);

bool includes(const SaveCalls& all, const SaveCalls& some);

// Whether it has made these calls, or all but their syncs.
bool has_put_files_in_place(const ObservedSave& save, SaveCalls calls);

// Whether the save has done all that the job's saves do.
bool is_whole(const ObservedSave& save, const SaveLayout& layout);

}  // namespace derail
