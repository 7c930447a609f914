#include "derail/checkpoint/storage/disk_state.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <set>
#include <span>

#include "derail/checkpoint/storage/durability.h"

namespace derail {
namespace {

void apply(const DataChange& change, DiskState::Node& node) {
  if (change.is_resize && change.offset == 0) {
    node.data.clear();
  } else if (change.is_resize || change.size > 0) {
    node.data.push_back(change);
  }
}

void apply_names(const FileOperation& operation, DiskState& state) {
  for (const NameChange& change : operation.names) {
    DiskState::Node& folder = state.nodes[change.folder];
    if (change.node == no_node) {
      folder.entries.erase(change.name);
    } else {
      folder.entries[change.name] = change.node;
      DiskState::Node& node = state.nodes[change.node];
      if (node.modified == 0) node.modified = operation.time;
      node.changed = operation.time;
    }
    if (operation.time != 0) folder.modified = folder.changed = operation.time;
  }
}

DataChange shortened(const DataChange& write, uint64_t size) {
  return part_of(write, 0, std::min(size, write.size));
}

void apply_unsynced(const std::vector<PendingChange>& changes, Loss lose, DiskState::Node& node) {
  uint64_t written = 0;
  for (const auto& [change, is_durable] : changes) {
    node.unsynced += is_durable ? 0 : 1;
    written += is_durable ? 0 : change.size;
  }
  const bool keeps_all = lose == Loss::nothing || lose == Loss::names;
  uint64_t left = keeps_all ? written : lose == Loss::tail ? written / 2 : 0;
  const bool loses_nothing = left == written;
  DiskState::Node whole = node;
  for (const auto& [change, is_durable] : changes) {
    apply(change, whole);
    if (is_durable) apply(change, node);
    if (is_durable || lose == Loss::all) continue;
    // A new size is no data, and is stored with the names.
    if (change.is_resize && (loses_nothing || lose != Loss::tail || left > 0)) apply(change, node);
    if (!change.is_resize) apply(shortened(change, left), node);
    left -= std::min(left, change.size);
  }
  if (lose == Loss::zeros && whole.size() != node.size())
    apply({.node = changes[0].change.node, .is_resize = true, .offset = whole.size()}, node);
}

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

DiskState state_at(const Journal& journal, const Cut& cut) {
  DiskState state{std::vector<DiskState::Node>(journal.nodes.size())};
  for (const FileOperation& operation : journal.found) {
    apply_names(operation, state);
    for (const DataChange& change : operation.data) apply(change, state.nodes[change.node]);
    state.nodes[operation.node].modified = state.nodes[operation.node].changed = operation.modified;
  }

  const Durability durability(journal, cut.operations);
  const bool loses_names = cut.lose == Loss::all || cut.lose == Loss::names;
  std::map<NodeId, std::vector<std::pair<size_t, DataChange>>>
      unsynced;  // And all that came after the first of those.
  for (size_t index = 0; index < cut.operations; ++index) {
    const FileOperation& operation = journal.operations[index];
    const bool is_at_risk = !operation.names.empty() && !durability.is_name_durable(index);
    if (!is_at_risk || state.unsynced_names++ < cut.names_kept || !loses_names) apply_names(operation, state);
    for (const DataChange& change : operation.data) {
      if (durability.is_data_durable(index, change.node) && !unsynced.contains(change.node)) {
        apply(change, state.nodes[change.node]);
      } else {
        unsynced[change.node].emplace_back(index, change);
      }
    }
    for (const auto& [node, mode] : operation.modes) state.nodes[node].mode = mode;
    if (operation.node == no_node || operation.modified == 0) continue;
    state.nodes[operation.node].modified = operation.modified;
    state.nodes[operation.node].changed = operation.time;
  }
  if (cut.bytes) {
    const FileOperation& torn = journal.operations.at(cut.operations);
    unsynced[torn.node].emplace_back(cut.operations, shortened(torn.data.at(0), *cut.bytes));
    state.nodes[torn.node].modified = state.nodes[torn.node].changed = torn.time;
  }

  std::set<NodeId> chosen;
  if (!cut.only.empty()) {
    for_each_entry(journal, state, [&](const Path& path, NodeId node) {
      if (path_matches(cut.only, journal.name_of(path))) chosen.insert(node);
    });
  }
  for (const auto& [node, changes] : unsynced)
    apply_unsynced(durability.split(node, changes),
                   cut.only.empty() || chosen.contains(node) ? cut.lose : Loss::nothing, state.nodes[node]);
  return state;
}

void for_each_entry(const Journal& journal, const DiskState& state,
                    const std::function<void(const Path&, NodeId)>& visit) {
  std::set<NodeId> open;
  for (NodeId node = 0; node < std::ssize(journal.nodes); ++node) {
    if (!journal.nodes[node].root.empty()) visit_folder(state, journal.nodes[node].root, node, open, visit);
  }
}

uint64_t fingerprint(const Journal& journal, const DiskState& state) {
  return fingerprint(journal, state, [](const Path&) { return false; });
}

uint64_t fingerprint(const Journal& journal, const DiskState& state,
                     const std::function<bool(const Path&)>& is_ignored) {
  uint64_t sum = 0;
  for_each_entry(journal, state, [&](const Path& path, NodeId node) {
    const DiskNode& info = journal.nodes[node];
    uint64_t digest = digest_of(info.target, digest_of(path.native(), static_cast<uint64_t>(info.kind)));
    for (const DataChange& change :
         is_ignored(path) ? std::span<const DataChange>() : state.nodes[node].data) {
      const std::array<uint64_t, 4> fields = {change.is_resize ? 1U : 0U, change.offset, change.size,
                                              change.digest};
      digest = digest_of({reinterpret_cast<const char*>(fields.data()), sizeof(fields)}, digest);
    }
    sum += digest;
  });
  return sum;
}

}  // namespace derail
