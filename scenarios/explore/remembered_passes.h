// The passes of an exploration that has not finished, so that the same command can go on where it stopped.
//
// The file is a cache and no format: only the build that wrote it reads it, and it goes once all has been
// tried.
#pragma once

#include "derail/core/descriptor.h"
#include "derail/scenarios/explore/trial.h"

namespace derail {

class RememberedPasses {
 public:
  // What was remembered counts only if derail, the scenario, the environment, the job's folder and the files
  // that the job has read elsewhere are all as they were.
  RememberedPasses(const Scenario& given, const Baseline& baseline, const Workspace& workspace,
                   const ExploreOptions& options);

  std::optional<TrialResult> find(const Trial& trial);
  void add(const Trial& trial);
  bool is_recording() const { return static_cast<bool>(file_); }

  // Removes the file too, and remembers nothing more.
  void forget_all();

 private:
  void load(const std::string& header);
  std::optional<uint64_t> key_of(const Trial& trial);

  const Baseline& baseline_;
  Path path_;
  ScopedFd file_;
  std::map<uint64_t, TrialResult> passes_;
  std::map<const Timeline*, uint64_t> digests_;  // Of each timeline's calls.
};

}  // namespace derail
