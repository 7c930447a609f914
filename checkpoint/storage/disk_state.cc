#include "derail/checkpoint/storage/disk_state.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <set>

namespace derail {
namespace {

void visit_folder(const DiskState& state, const Path& path, NodeId folder, std::set<NodeId>& open,
                  const std::function<void(const Path&, NodeId)>& visit) {
  // Undone renames can make two folders hold each other.
  if (state.nodes[folder].entries.empty() || !open.insert(folder).second) return;
  for (const auto& [name, node] : state.nodes[folder].entries) {
    visit(path / name, node);
    visit_folder(state, path / name, node, open, visit);
  }
  open.erase(folder);
}

}  // namespace

uint64_t digest_of(std::string_view bytes, uint64_t earlier) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), earlier);
}

uint64_t DiskState::Node::size() const {
  uint64_t bytes = 0;
  for (const DataChange& change : data)
    bytes = change.is_resize ? change.offset : std::max(bytes, change.offset + change.size);
  return bytes;
}

void DiskState::Node::apply(const DataChange& change) {
  if (change.is_resize && change.offset == 0) {
    data.clear();
  } else if (change.is_resize || change.size > 0) {
    data.push_back(change);
  }
}

void DiskState::apply_names(const FileOperation& operation) {
  for (const NameChange& change : operation.names) {
    Node& folder = nodes[change.folder];
    if (change.node == no_node) {
      folder.entries.erase(change.name);
    } else {
      folder.entries[change.name] = change.node;
      Node& node = nodes[change.node];
      if (node.modified == 0) node.modified = operation.time;
      node.changed = operation.time;
    }
    if (operation.time != 0) folder.modified = folder.changed = operation.time;
  }
}

DiskState initial_state(const Journal& journal) {
  DiskState state{std::vector<DiskState::Node>(journal.nodes.size())};
  for (const FileOperation& operation : journal.found) {
    state.apply_names(operation);
    for (const DataChange& change : operation.data) state.nodes[change.node].apply(change);
    state.nodes[operation.node].modified = state.nodes[operation.node].changed = operation.modified;
  }
  return state;
}

DataChange part_of(DataChange write, uint64_t skipped, uint64_t size) {
  if (size == write.size) return write;
  write.digest = digest_of(std::to_string(size), write.digest + skipped);
  write.offset += skipped;
  write.size = size;
  if (write.stored_at != DataChange::zeros) write.stored_at += static_cast<int64_t>(skipped);
  return write;
}

void for_each_entry(const Journal& journal, const DiskState& state,
                    const std::function<void(const Path&, NodeId)>& visit) {
  std::set<NodeId> open;
  for (NodeId node = 0; node < std::ssize(journal.nodes); ++node) {
    if (!journal.nodes[node].root.empty()) visit_folder(state, journal.nodes[node].root, node, open, visit);
  }
}

uint64_t digest_of_content(const DiskState::Node& file) {
  uint64_t digest = 0;
  for (const DataChange& change : file.data) {
    const std::array<uint64_t, 4> fields = {change.is_resize ? 1U : 0U, change.offset, change.size,
                                            change.digest};
    digest = digest_of({reinterpret_cast<const char*>(fields.data()), sizeof(fields)}, digest);
  }
  return digest;
}

}  // namespace derail
