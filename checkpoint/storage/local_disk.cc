// A local disk with a journalling file system. A kill loses nothing, since the page cache outlives the job. A
// power loss may take what has not been synced:
//
// - An fsync of a file makes its data and size durable, and the change that gave it its name. msync, O_SYNC
//   and O_DSYNC cover only the pages in their range.
// - A directory fsync makes every change of an entry in that folder durable, and the folder's own name.
// - After a failed sync, no later one covers the writes before it: Linux has marked those pages as clean.
//
// POSIX promises less, but ext4 and XFS lose no more; tests/integration/journal_test.cc checks that.
//
// A request to a bucket is durable once it has been answered.
#include "derail/checkpoint/storage/local_disk.h"

#include <algorithm>
#include <deque>
#include <set>

#include "derail/inject/scratch.h"

namespace derail {
namespace {

struct PendingChange {
  DataChange change;
  bool is_durable = false;
};

// Ranges that do not touch, as their starts by their ends.
class RangeSet {
 public:
  void remove(FileRange range) {
    for (auto next = starts_.upper_bound(range.start); next != starts_.end() && next->second < range.end;
         next = starts_.upper_bound(range.start)) {
      const FileRange cut{next->second, next->first};
      starts_.erase(next);
      if (cut.start < range.start) starts_[range.start] = cut.start;
      if (cut.end > range.end) starts_[cut.end] = range.end;
    }
  }

  void add(FileRange range) {
    for (auto next = starts_.lower_bound(range.start); next != starts_.end() && next->second <= range.end;
         next = starts_.erase(next))
      range = {std::min(range.start, next->second), std::max(range.end, next->first)};
    starts_[range.end] = range.start;
  }

  void split(const DataChange& write, std::vector<PendingChange>& parts) const {
    const uint64_t end = write.offset + write.size;
    for (uint64_t at = write.offset; at < end;) {
      const auto next = starts_.upper_bound(at);
      const bool is_within = next != starts_.end() && next->second <= at;
      const uint64_t edge =
          next == starts_.end() ? end : std::min(end, is_within ? next->first : next->second);
      parts.push_back({part_of(write, at - write.offset, edge - at), is_within});
      at = edge;
    }
  }

 private:
  std::map<uint64_t, uint64_t> starts_;
};

// Which of a journal's first `count` operations a power loss cannot take back.
class Durability {
 public:
  Durability(const Journal& journal, size_t count, const MountRules& rules);

  bool is_name_durable(size_t index) const {
    return index < all_synced_until(index) || is_name_durable_[index];
  }

  // By a sync of the whole file.
  bool is_data_durable(size_t index, NodeId node) const;

  // Cuts a file's changes, each with its operation's index, at the edges of the ranges that were synced after
  // it.
  std::vector<PendingChange> split(NodeId node,
                                   const std::vector<std::pair<size_t, DataChange>>& changes) const;

 private:
  struct WriteBack {
    FileRange range;
    bool has_failed = false;
  };

  // By a `sync` or `syncfs` that has reached the disk of that operation.
  size_t all_synced_until(size_t index) const;

  void add(size_t index);
  void make_names_durable(size_t first);

  const std::vector<FileOperation>& operations_;
  MountRules::Publishing publishing_;
  std::vector<bool> is_name_durable_;
  std::vector<size_t> data_durable_until_;
  size_t all_durable_until_ = 0;
  std::map<int, size_t> all_durable_on_node_until_;
  std::vector<std::optional<size_t>> named_by_;  // By node: the operation that last gave it a name.
  std::vector<std::deque<size_t>> pending_;      // By folder: its changes that are not durable yet.

  // Syncs of ranges, failed syncs and all syncs after one of those, by the first operation that each does not
  // cover.
  std::map<NodeId, std::multimap<size_t, WriteBack>> write_backs_;
  std::map<NodeId, size_t> first_failed_;  // The first operation that a failed sync has covered.
};

Durability::Durability(const Journal& journal, size_t count, const MountRules& rules)
    : operations_(journal.operations),
      publishing_(rules.publishing),
      is_name_durable_(count),
      data_durable_until_(journal.nodes.size()),
      named_by_(journal.nodes.size()),
      pending_(journal.nodes.size()) {
  for (size_t index = 0; index < count; ++index) add(index);
  if (publishing_ == MountRules::Publishing::at_once) return;
  for (const NodeId node : closed_at_cut(operations_, count)) data_durable_until_[node] = count;
}

size_t Durability::all_synced_until(size_t index) const {
  if (!operations_[index].is_on_checkpoints) return all_durable_until_;
  const auto found = all_durable_on_node_until_.find(operations_[index].call.node);
  return found != all_durable_on_node_until_.end() ? found->second : 0;
}

bool Durability::is_data_durable(size_t index, NodeId node) const {
  return index < std::max(all_synced_until(index), data_durable_until_[node]) &&
         (!first_failed_.contains(node) || index < first_failed_.at(node));
}

std::vector<PendingChange> Durability::split(
    NodeId node, const std::vector<std::pair<size_t, DataChange>>& changes) const {
  static const std::multimap<size_t, WriteBack> none;
  const auto& write_backs = write_backs_.contains(node) ? write_backs_.at(node) : none;
  std::vector<PendingChange> reversed;
  RangeSet synced_later;
  bool has_later_sync = false;
  auto later = write_backs.rbegin();
  for (auto entry = changes.rbegin(); entry != changes.rend(); ++entry) {
    const auto& [index, change] = *entry;
    for (; later != write_backs.rend() && later->first > index; ++later) {
      const auto& [range, has_failed] = later->second;
      has_failed ? synced_later.remove(range) : synced_later.add(range);
      has_later_sync = has_later_sync || !has_failed;
    }
    const auto first = std::ssize(reversed);
    change.is_resize ? reversed.push_back({change, has_later_sync}) : synced_later.split(change, reversed);
    std::reverse(reversed.begin() + first, reversed.end());
  }
  return {reversed.rbegin(), reversed.rend()};
}

void Durability::add(size_t index) {
  const FileOperation& operation = operations_[index];
  for (const auto& [node, range] : operation.failed_syncs) {
    first_failed_.try_emplace(node, std::max(all_durable_until_, data_durable_until_[node]));
    write_backs_[node].emplace(index, WriteBack{range, true});
  }
  for (const NodeId node : operation.closed) data_durable_until_[node] = index;
  const bool is_on_a_server = publishing_ != MountRules::Publishing::at_once && operation.is_on_checkpoints &&
                              operation.call.path != ".";
  if (is_on_a_server && publishing_ == MountRules::Publishing::at_close && operation.call.op == FileOp::sync)
    return;
  // No job could be asked to sync Python's caches.
  if (is_bytecode_cache(operation.call.path) || !operation.call.request.empty() ||
      (is_on_a_server && !operation.names.empty())) {
    is_name_durable_[index] = true;
    for (const DataChange& change : operation.data) data_durable_until_[change.node] = index + 1;
    return;
  }
  for (const NameChange& change : operation.names) {
    pending_[change.folder].push_back(index);
    if (change.node != no_node) named_by_[change.node] = index;
  }
  const size_t until = std::min(operation.synced_until, index + 1);
  if (operation.syncs_all) {
    all_durable_until_ = std::max(all_durable_until_, until);
    size_t& on_its_node = all_durable_on_node_until_[operation.call.node];
    on_its_node = std::max(on_its_node, until);
    for (const auto& [node, first] : first_failed_) write_backs_[node].emplace(until, WriteBack());
  }
  for (const NodeId node : operation.synced) {
    if (operation.synced_range || first_failed_.contains(node))
      write_backs_[node].emplace(until, WriteBack{operation.synced_range.value_or(FileRange())});
    if (!operation.synced_range) data_durable_until_[node] = std::max(data_durable_until_[node], until);
    // A file that was moved in had been synced under its earlier name.
    if (!operation.names.empty()) continue;
    const auto later = std::lower_bound(pending_[node].begin(), pending_[node].end(), until);
    if (later != pending_[node].begin()) make_names_durable(*std::prev(later));
    if (const auto naming = named_by_[node]; naming && *naming < until) make_names_durable(*naming);
  }
}

// With a change of names go the earlier ones in its folders, and those folders' own names.
void Durability::make_names_durable(size_t first) {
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
    whole.apply(change);
    if (is_durable) node.apply(change);
    if (is_durable || lose == Loss::all) continue;
    // A new size is no data, and is stored with the names.
    if (change.is_resize && (loses_nothing || lose != Loss::tail || left > 0)) node.apply(change);
    if (!change.is_resize) node.apply(shortened(change, left));
    left -= std::min(left, change.size);
  }
  if (lose == Loss::zeros && whole.size() != node.size())
    node.apply({.node = changes[0].change.node, .is_resize = true, .offset = whole.size()});
}

// Those that the job had set by the time of the operation.
void apply_attributes(const FileOperation& operation, DiskState& state) {
  for (const auto& [node, mode] : operation.modes) state.nodes[node].mode = mode;
  for (const TimeChange& change : operation.times) {
    state.nodes[change.node].modified = change.modified;
    state.nodes[change.node].changed = change.changed;
  }
}

}  // namespace

size_t next_change(const std::vector<FileOperation>& operations, size_t count) {
  while (count < operations.size() && operations[count].call.op == FileOp::read) ++count;
  return count;
}

std::vector<NodeId> closed_at_cut(const std::vector<FileOperation>& operations, size_t count) {
  std::vector<NodeId> closed;
  const size_t next = next_change(operations, count);
  if (next == operations.size()) {
    for (const FileOperation& operation : operations) {
      if (operation.is_on_checkpoints && operation.node != no_node) closed.push_back(operation.node);
    }
    return closed;
  }
  closed = operations[next].closed;
  if (operations[next].call.op == FileOp::close) return closed;
  const auto own = count > 0 ? std::ranges::find(closed, operations[count - 1].node) : closed.end();
  closed.erase(own != closed.end() ? std::next(own) : closed.begin(), closed.end());
  return closed;
}

DiskState LocalDisk::state_at(const Journal& journal, const Cut& cut) const {
  DiskState state = initial_state(journal);
  const Durability durability(journal, cut.operations, rules());
  const bool loses_names = cut.lose == Loss::all || cut.lose == Loss::names;
  // Each file's changes from its first unsynced one on, with their operations' indexes.
  std::map<NodeId, std::vector<std::pair<size_t, DataChange>>> unsynced;
  for (size_t index = 0; index < cut.operations; ++index) {
    const FileOperation& operation = journal.operations[index];
    apply_attributes(operation, state);
    const bool is_at_risk = !operation.names.empty() && !durability.is_name_durable(index);
    if (!is_at_risk || state.unsynced_names++ < cut.names_kept || !loses_names) state.apply_names(operation);
    for (const DataChange& change : operation.data) {
      if (durability.is_data_durable(index, change.node) && !unsynced.contains(change.node)) {
        state.nodes[change.node].apply(change);
      } else {
        unsynced[change.node].emplace_back(index, change);
      }
    }
    if (operation.node == no_node || operation.modified == 0) continue;
    state.nodes[operation.node].modified = operation.modified;
    state.nodes[operation.node].changed = operation.time;
  }
  if (cut.bytes) {
    const FileOperation& torn = journal.operations.at(cut.operations);
    apply_attributes(torn, state);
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

std::vector<Loss> LocalDisk::possible_losses(bool has_unsynced_data, bool has_unsynced_names) const {
  std::vector<Loss> possible;
  if (has_unsynced_data) possible = {Loss::data, Loss::tail, Loss::zeros};
  if (has_unsynced_names) possible.push_back(Loss::names);
  if (!possible.empty()) possible.push_back(Loss::all);
  return possible;
}

const StorageModel& local_disk_model() {
  static const LocalDisk model;
  return model;
}

}  // namespace derail
