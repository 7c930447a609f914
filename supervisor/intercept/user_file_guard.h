// Keeps a job from changing the user's files, by whichever path or link it reaches them.
//
// A file is the user's if it is older than the workspace, and lies outside it or has a hard link into it. A
// write to one goes to a private copy that is mounted over it. What cannot be done to a copy fails with
// EROFS.
#pragma once

#include <set>

#include "derail/supervisor/intercept/decode.h"
#include "derail/supervisor/loop/recorder.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

class UserFileGuard {
 public:
  // With `may_append`, the job may add to a file that it names by its real, absolute path.
  UserFileGuard(const Job& job, const Workspace& workspace, Recorder& recorder, bool may_append);

  const Filter& filter() const { return filter_; }

  // If true, the call has been made to fail.
  bool refuses(const DecodedCall& call);

  MadeOutside made() const { return {{made_.begin(), made_.end()}}; }

 private:
  bool is_outside(const Path& path) const;
  bool belongs_to_user(const Path& path, bool changes_content) const;
  Path users_file_changed_by(const DecodedCall& call);  // Empty if there is none.
  void note_if_new(const Path& path);

  const Workspace& workspace_;
  Recorder& recorder_;
  bool may_append_;
  Filter filter_;
  std::vector<Path> writable_;
  std::set<Path> made_;     // By the job, outside the workspace.
  std::set<Path> covered_;  // With a copy.
  std::set<Path> refused_;
};

}  // namespace derail
