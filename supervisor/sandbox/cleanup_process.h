// A small process that cleans up after its parent, even if that one is killed.
#pragma once

#include <functional>

#include "derail/core/child_process.h"
#include "derail/core/descriptor.h"
#include "derail/core/files.h"

namespace derail {

class CleanupProcess {
 public:
  // `clean_up` runs in a fork made now, once this object is destroyed or its process is dead. When this
  // returns, that fork is out of reach of a signal to the caller's group.
  explicit CleanupProcess(std::function<void()> clean_up);

  // Waits for the clean-up, and does it here if the fork was killed.
  ~CleanupProcess();

  // A child that keeps this open puts the clean-up off until it has ended too.
  int lifeline() const { return lifeline_.get(); }

 private:
  std::function<void()> clean_up_;
  ScopedFd lifeline_;
  ChildProcess process_;
};

// Absolute, and without links as far as it exists.
Path real_path(const Path& path);

// Where private folders are made.
Path folder_for_private_folders();

// A new folder that only the user can enter. It is made once its cleanup process is there, so that there is
// no moment at which a kill leaves it behind.
class PrivateFolder {
 public:
  using CleanUp = std::function<void(const Path&)>;

  // By default it lies in $TMPDIR.
  explicit PrivateFolder(const Path& within = {}, const CleanUp& clean_up = remove_tree);

  const Path& path() const { return path_; }
  int lifeline() const { return cleanup_.lifeline(); }

 private:
  Path path_;
  CleanupProcess cleanup_;
};

}  // namespace derail
