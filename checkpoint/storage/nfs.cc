// NFS with the default options, as nfs(5) and rename(2) describe it. Each node is a client with its own
// caches.
#include "derail/checkpoint/storage/local_disk.h"

namespace derail {
namespace {

class Nfs : public LocalDisk {
 public:
  std::string_view name() const override { return "nfs"; }

  MountRules rules() const override {
    return {.caches_lookups = true,
            .caches_listings = true,
            .refreshes_folders = true,
            .publishing = MountRules::Publishing::at_sync_or_close,
            .may_lose_replies = true};
  }
};

}  // namespace

const StorageModel& nfs_model() {
  static const Nfs model;
  return model;
}

}  // namespace derail
