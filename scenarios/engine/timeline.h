// One journalled run of the job, from which crash states are cut.
#pragma once

#include "derail/checkpoint/storage/disk_state.h"
#include "derail/scenarios/analysis/path_normalizer.h"
#include "derail/scenarios/analysis/save_layout.h"

namespace derail {

// The operations on the checkpoints that belong together.
struct Save {
  size_t begin = 0;
  size_t end = 0;         // A crash after this many operations is one between saves.
  bool has_data = false;  // It does more than make or remove folders.
  size_t whole_at = 0;    // After this many it is whole, though an older one may still have to be removed.
};

struct Timeline {
  std::string title;
  Journal journal;
  History history;         // From the job's first attempt on.
  size_t first_event = 0;  // Of the attempt that was journalled.
  int attempt = 0;
  std::vector<Fault> faults;  // Those that lead to this run and shape it.

  // The crash that this run resumed from, if any.
  const Timeline* parent = nullptr;
  Cut parent_cut;

  std::vector<Save> saves;
  std::vector<size_t> announced_saves;        // The places of the `Saved` events.
  std::vector<std::optional<int64_t>> steps;  // By operation: how many were finished by then.
  size_t last_step_at = 0;                    // The first operation after the last step.

  const FileOperation& operation_of(const Cut& cut) const {
    return journal.operations.at(cut.bytes ? cut.operations : cut.operations - 1);
  }
  size_t index_of(const Cut& cut) const { return cut.bytes ? cut.operations : cut.operations - 1; }
  bool is_between_saves(const Cut& cut) const;
};

// Fills in the saves and the steps.
void mark_saves(Timeline& timeline, const SaveLayout& layout);

// Whether the operation is part of a save.
bool is_saving(const FileOperation& operation);

// The trigger that picks this operation out in another run.
Trigger trigger_at(const Timeline& timeline, size_t operation, const PathNormalizer& normalizer);

// The fault that leaves the disk as the cut does.
Fault fault_at(const Timeline& timeline, const Cut& cut, const std::string& kind,
               const PathNormalizer& normalizer);

// Makes a fresh job's folder look as the crash left it.
void build_crash_state(const Timeline& timeline, const Cut& cut);

// The history of a run in which `fault`, the last of the job's, fired at the cut, and `resumed` followed.
History splice(const Timeline& timeline, const Cut& cut, const Fault& fault, const History& resumed);

// Whether the supervisor would have known of a save by then.
bool has_saved(const Timeline& timeline, const Cut& cut);

// What a resume from there is judged by: how many saves are whole, and the step of the last announced one.
using DueSave = std::pair<int, std::optional<int64_t>>;
DueSave due_save_at(const Timeline& timeline, const Cut& cut);

}  // namespace derail
