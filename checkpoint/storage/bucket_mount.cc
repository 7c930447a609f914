#include "derail/checkpoint/storage/bucket_mount.h"

#include <set>

namespace derail {

DiskState BucketMount::state_at(const Journal& journal, const Cut& cut) const {
  if (cut.lose == Loss::nothing) return LocalDisk::state_at(journal, cut);
  Cut whole = cut;
  whole.lose = Loss::all;
  const DiskState stored = LocalDisk::state_at(journal, whole);
  DiskState state = LocalDisk::state_at(journal, cut);
  const std::vector<FileOperation>& operations = journal.operations;
  std::set<NodeId> never_stored;
  for (size_t index = 0; index < cut.operations; ++index) {
    const FileOperation& operation = operations[index];
    if (operation.is_on_checkpoints && operation.node != no_node)
      state.nodes[operation.node].data = stored.nodes[operation.node].data;
    for (const NodeId node : operation.closed) never_stored.erase(node);
    if (operation.is_on_checkpoints && operation.call.op == FileOp::create && operation.call.request.empty())
      never_stored.insert(operation.node);
    const bool is_synced =
        operation.call.op == FileOp::sync && rules().publishing != MountRules::Publishing::at_close;
    if (is_synced || !operation.call.destination.empty()) never_stored.erase(operation.node);
  }
  for (const NodeId node : closed_at_cut(operations, cut.operations)) never_stored.erase(node);
  for (DiskState::Node& folder : state.nodes)
    std::erase_if(folder.entries, [&](const auto& entry) { return never_stored.contains(entry.second); });
  return state;
}

}  // namespace derail
