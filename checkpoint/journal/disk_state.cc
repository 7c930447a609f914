#include "derail/checkpoint/journal/disk_state.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <deque>
#include <set>
#include <span>

#include "derail/inject/scratch.h"

namespace derail {
namespace {

// Which of the first operations a power loss cannot take back.
class Durability {
 public:
  Durability(const Journal& journal, size_t count)
      : operations_(journal.operations),
        is_name_durable_(count),
        data_durable_until_(journal.nodes.size()),
        named_by_(journal.nodes.size()),
        pending_(journal.nodes.size()) {
    for (size_t index = 0; index < count; ++index) add(index);
  }

  bool is_name_durable(size_t index) const { return index < all_durable_until_ || is_name_durable_[index]; }
  bool is_data_durable(size_t index, NodeId node) const {
    return index < std::max(all_durable_until_, data_durable_until_[node]);
  }

 private:
  void add(size_t index) {
    const FileOperation& operation = operations_[index];
    // No job could be asked to sync these.
    if (is_bytecode_cache(operation.call.path)) {
      is_name_durable_[index] = true;
      for (const DataChange& change : operation.data) data_durable_until_[change.node] = index + 1;
      return;
    }
    for (const NameChange& change : operation.names) {
      pending_[change.folder].push_back(index);
      if (change.node != no_node) named_by_[change.node] = index;
    }
    const size_t until = std::min(operation.synced_until, index + 1);
    if (operation.syncs_all) all_durable_until_ = std::max(all_durable_until_, until);
    for (const NodeId node : operation.synced) {
      data_durable_until_[node] = std::max(data_durable_until_[node], until);
      // A file that was moved in had been synced under its earlier name.
      if (!operation.names.empty()) continue;
      const auto later = std::lower_bound(pending_[node].begin(), pending_[node].end(), until);
      if (later != pending_[node].begin()) settle(*std::prev(later));
      if (const auto naming = named_by_[node]; naming && *naming < until) settle(*naming);
    }
  }

  // With a change of names go the earlier ones in its folders, and those folders' own names.
  void settle(size_t first) {
    for (std::vector<size_t> due = {first}; !due.empty();) {
      const size_t index = due.back();
      due.pop_back();
      if (is_name_durable_[index]) continue;
      is_name_durable_[index] = true;
      for (const NameChange& change : operations_[index].names) {
        for (auto& earlier = pending_[change.folder]; !earlier.empty() && earlier.front() <= index;
             earlier.pop_front())
          due.push_back(earlier.front());
        if (const auto naming = named_by_[change.folder]; naming && *naming < index) due.push_back(*naming);
      }
    }
  }

  const std::vector<FileOperation>& operations_;
  std::vector<bool> is_name_durable_;
  std::vector<size_t> data_durable_until_;
  size_t all_durable_until_ = 0;
  std::vector<std::optional<size_t>> named_by_;
  std::vector<std::deque<size_t>> pending_;  // By folder.
};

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

DataChange shortened(DataChange write, uint64_t size) {
  if (size >= write.size) return write;
  write.digest = digest_of(std::to_string(size), write.digest);
  write.size = size;
  return write;
}

void apply_unsynced(const std::vector<DataChange>& changes, Loss lose, DiskState::Node& node) {
  node.unsynced = changes.size();
  if (lose == Loss::all) return;
  uint64_t written = 0;
  for (const DataChange& change : changes) written += change.size;
  uint64_t left = lose == Loss::tail ? written / 2 : lose == Loss::data || lose == Loss::zeros ? 0 : written;
  const bool loses_nothing = left == written;
  DiskState::Node whole = node;
  for (const DataChange& change : changes) {
    apply(change, whole);
    // A new size is no data, and is stored with the names.
    if (change.is_resize && (loses_nothing || lose != Loss::tail || left > 0)) apply(change, node);
    if (!change.is_resize) apply(shortened(change, left), node);
    left -= std::min(left, change.size);
  }
  if (lose == Loss::zeros && whole.size() != node.size())
    apply({.node = changes[0].node, .is_resize = true, .offset = whole.size()}, node);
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
  std::map<NodeId, std::vector<DataChange>> unsynced;
  for (size_t index = 0; index < cut.operations; ++index) {
    const FileOperation& operation = journal.operations[index];
    const bool is_at_risk = !operation.names.empty() && !durability.is_name_durable(index);
    if (!is_at_risk || state.unsynced_names++ < cut.names_kept || !loses_names) apply_names(operation, state);
    for (const DataChange& change : operation.data) {
      durability.is_data_durable(index, change.node) ? apply(change, state.nodes[change.node])
                                                     : unsynced[change.node].push_back(change);
    }
    for (const auto& [node, mode] : operation.modes) state.nodes[node].mode = mode;
    if (operation.node == no_node || operation.modified == 0) continue;
    state.nodes[operation.node].modified = operation.modified;
    state.nodes[operation.node].changed = operation.time;
  }
  if (cut.bytes) {
    const FileOperation& torn = journal.operations.at(cut.operations);
    unsynced[torn.node].push_back(shortened(torn.data.at(0), *cut.bytes));
    state.nodes[torn.node].modified = state.nodes[torn.node].changed = torn.time;
  }

  std::set<NodeId> chosen;
  if (!cut.only.empty()) {
    for_each_entry(journal, state, [&](const Path& path, NodeId node) {
      if (path_matches(cut.only, journal.name_of(path))) chosen.insert(node);
    });
  }
  for (const auto& [node, changes] : unsynced)
    apply_unsynced(changes, cut.only.empty() || chosen.contains(node) ? cut.lose : Loss::nothing,
                   state.nodes[node]);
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
