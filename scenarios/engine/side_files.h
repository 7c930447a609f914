// What a resumed attempt has made of the files beside its saves, such as a copy of its best weights.
#pragma once

#include "derail/scenarios/engine/save_tracker.h"
#include "derail/supervisor/job/job.h"

namespace derail {

// Whether it is a part of the state or of an output.
bool is_compared(const std::string& name, const Job& job);

// Those files at one moment of a run.
struct SideState {
  std::multiset<std::string> entries;  // The globs of all that is in the job's folder.
  SaveDigests written;                 // Of the attempt's writes to the files that it or derail goes by.
};

class SideFiles {
 public:
  // It borrows all three.
  SideFiles(const FileDigests& crash_state, const SaveTracker::Rules& rules, const Job& job);

  // Each call of the run, in order. Only those `on_checkpoints` are in its history too.
  void follow(const FileCalled& call, bool is_on_checkpoints);

  bool is_in(const SideState& state) const;

  // Once the run has ended: after that event, which is a call. Nothing if it came after too many calls.
  std::optional<SideState> state_after(const History& history, size_t event) const;

 private:
  struct Files {
    SaveTracker all;
    SaveTracker written;  // It knows nothing of the crash state, so what is appended to that counts too.

    void follow(const FileCalled& call);
    std::multiset<std::string> entries() const;
  };
  struct Call {
    FileCalled call;
    size_t checkpoint_calls = 0;  // Before it.
  };

  Files at_start() const { return {{crash_state_, rules_}, {{}, rules_}}; }
  void keep(const FileCalled& call);
  bool is_used(const std::string& name) const;

  const FileDigests& crash_state_;
  const SaveTracker::Rules& rules_;
  const Job& job_;
  Files now_ = at_start();
  std::vector<Call> calls_;
  size_t checkpoint_calls_ = 0;
  std::set<std::string> used_;  // Read, moved or linked, at any time.
  std::set<uint64_t> links_;    // The digests of symbolic links, whose uses are not seen.
};

}  // namespace derail
