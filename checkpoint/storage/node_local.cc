// A local disk in each node.
#include "derail/checkpoint/storage/local_disk.h"

namespace derail {
namespace {

class NodeLocal : public LocalDisk {
 public:
  std::string_view name() const override { return "node-local"; }
  MountRules rules() const override { return {.is_node_local = true}; }
};

}  // namespace

const StorageModel& node_local_model() {
  static const NodeLocal model;
  return model;
}

}  // namespace derail
