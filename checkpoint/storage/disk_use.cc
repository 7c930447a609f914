#include "derail/checkpoint/storage/disk_use.h"

#include <algorithm>
#include <utility>

namespace derail {

DiskUse disk_use_of(const Journal& journal) {
  struct File {
    uint64_t size = 0;
    int names = 0;
  };
  std::vector<File> files(journal.nodes.size());
  std::map<std::pair<NodeId, std::string>, NodeId> entries;
  DiskUse use;
  uint64_t held = 0;
  const auto change = [&](NodeId node, const auto& edit) {
    if (node == no_node) return;
    File& file = files[node];
    held -= file.names > 0 ? file.size : 0;
    edit(file);
    held += file.names > 0 ? file.size : 0;
  };
  for (const FileOperation& operation : journal.operations) {
    for (const NameChange& name : operation.names) {
      NodeId& entry = entries.try_emplace({name.folder, name.name}, no_node).first->second;
      change(std::exchange(entry, name.node), [](File& file) { --file.names; });
      change(name.node, [](File& file) { ++file.names; });
    }
    for (const DataChange& data : operation.data) {
      use.written += data.size;
      change(data.node, [&](File& file) {
        file.size = data.is_resize ? data.offset : std::max(file.size, data.offset + data.size);
      });
    }
    use.peak = std::max(use.peak, held);
  }
  return use;
}

}  // namespace derail
