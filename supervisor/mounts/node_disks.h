// A disk in each node: node 0 has the checkpoints' own paths, and the others are led to folders of their own.
#pragma once

#include <set>

#include "derail/supervisor/mounts/mount_view.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

class NodeDisks : public MountView {
 public:
  NodeDisks(const Workspace& workspace, MountPlaces places)
      : workspace_(workspace), places_(std::move(places)) {}

  Path locate(const Path& path, int node) override;
  MountAnswer answer(const MountAccess& access) override;

 private:
  MountAnswer list(const Path& folder, int node);
  bool is_on_another_node(const Path& path) const;

  const Workspace& workspace_;
  MountPlaces places_;
  std::set<int> prepared_;
};

}  // namespace derail
