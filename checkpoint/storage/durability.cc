#include "derail/checkpoint/storage/durability.h"

#include <algorithm>

#include "derail/checkpoint/storage/disk_state.h"
#include "derail/inject/scratch.h"

namespace derail {
namespace {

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

}  // namespace

DataChange part_of(DataChange write, uint64_t skipped, uint64_t size) {
  if (size == write.size) return write;
  write.digest = digest_of(std::to_string(size), write.digest + skipped);
  write.offset += skipped;
  write.size = size;
  if (write.stored_at != DataChange::zeros) write.stored_at += static_cast<int64_t>(skipped);
  return write;
}

Durability::Durability(const Journal& journal, size_t count)
    : operations_(journal.operations),
      is_name_durable_(count),
      data_durable_until_(journal.nodes.size()),
      named_by_(journal.nodes.size()),
      pending_(journal.nodes.size()) {
  for (size_t index = 0; index < count; ++index) add(index);
}

bool Durability::is_data_durable(size_t index, NodeId node) const {
  return index < std::max(all_durable_until_, data_durable_until_[node]) &&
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
  if (operation.syncs_all) {
    all_durable_until_ = std::max(all_durable_until_, until);
    for (const auto& [node, first] : first_failed_) write_backs_[node].emplace(until, WriteBack());
  }
  for (const NodeId node : operation.synced) {
    if (operation.synced_range || first_failed_.contains(node))
      write_backs_[node].emplace(until, WriteBack{operation.synced_range.value_or(FileRange())});
    if (!operation.synced_range) data_durable_until_[node] = std::max(data_durable_until_[node], until);
    // A file that was moved in had been synced under its earlier name.
    if (!operation.names.empty()) continue;
    const auto later = std::lower_bound(pending_[node].begin(), pending_[node].end(), until);
    if (later != pending_[node].begin()) settle(*std::prev(later));
    if (const auto naming = named_by_[node]; naming && *naming < until) settle(*naming);
  }
}

// With a change of names go the earlier ones in its folders, and those folders' own names.
void Durability::settle(size_t first) {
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

}  // namespace derail
