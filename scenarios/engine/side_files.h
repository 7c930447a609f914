// What a resumed attempt has made of the files beside its saves, such as a copy of its best weights.
#pragma once

#include "derail/scenarios/engine/save_tracker.h"
#include "derail/supervisor/job/job.h"

namespace derail {

struct SideState {
  std::multiset<std::string> entries;  // The globs of all that is in the job's folder.
  SaveDigests written;                 // Of the attempt's own links, and its files that are used or compared.

  bool operator==(const SideState&) const = default;
};

class SideFiles {
 public:
  // It borrows the job, and what the rules refer to.
  SideFiles(const FileDigests& crash_state, const SaveTracker::Rules& rules, const Job& job)
      : normalizer_(rules.normalizer), job_(job), all_(crash_state, rules), appended_({}, rules) {}

  void follow(const FileCalled& call);

  // `used` has the globs of the files and folders that the job goes by. Nothing if one's bytes are not known.
  std::optional<SideState> state(const std::set<std::string>& used) const;

 private:
  bool counts(const std::string& name, const std::set<std::string>& used) const;

  const PathNormalizer& normalizer_;
  const Job& job_;
  SaveTracker all_;
  SaveTracker appended_;  // It knows nothing of the crash state, and so follows what is added to an old log.
};

}  // namespace derail
