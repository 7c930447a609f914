// A mount that all nodes share. The real folder is the server's, and each node sees it through its own
// caches.
//
// Invariant: a node always sees its own changes. So a job on one node meets nothing but the refusals.
#pragma once

#include <set>

#include "derail/supervisor/mounts/open_files.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

class SharedMount : public MountView {
 public:
  SharedMount(const StorageSettings& settings, MountPlaces places, const Workspace& workspace);

  MountAnswer answer(const MountAccess& access) override;
  void note_changed(const Path& path, int node) override;

 private:
  template <typename Value>
  struct Cached {
    Clock::time_point until;
    Value value;
  };
  struct Caches {
    std::map<Path, Cached<std::optional<FileAttributes>>> lookups;  // With none for a name that was absent.
    std::map<Path, Cached<std::vector<FolderEntry>>> listings;
  };

  MountCall describe(const MountAccess& access);
  std::optional<MountAnswer> find_missing(const Path& path, int node);
  MountAnswer give_attributes(const Path& path, int node);
  MountAnswer list(const Path& folder, int node);
  MountAnswer on_descriptor(const MountAccess& access);
  MountAnswer on_change(const MountAccess& access);
  MountAnswer rename_one_file(const MountAccess& access);

  const StorageSettings& settings_;
  const StorageModel& model_;
  const MountRules rules_;
  MountPlaces places_;
  Path temporary_;
  OpenFiles open_;
  std::map<int, Caches> caches_;  // By node.
  std::set<Path> being_renamed_;
};

}  // namespace derail
