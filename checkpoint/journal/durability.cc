#include "derail/checkpoint/journal/durability.h"

#include <algorithm>

#include "derail/checkpoint/journal/disk_state.h"
#include "derail/inject/scratch.h"

namespace derail {
namespace {

// Ranges that do not touch, as their starts by their ends.
class RangeSet {
 public:
  bool empty() const { return starts_.empty(); }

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

bool Durability::has_failed(size_t index, NodeId node) const {
  const auto [first, end] = failed_.equal_range(node);
  return std::any_of(first, end, [&](const auto& failure) {
    return index >= failure.second.first && index < failure.second.second;
  });
}

bool Durability::is_data_durable(size_t index, NodeId node) const {
  return index < std::max(all_durable_until_, data_durable_until_[node]) && !has_failed(index, node);
}

std::vector<PendingChange> Durability::split(
    NodeId node, const std::vector<std::pair<size_t, DataChange>>& changes) const {
  static const std::multimap<size_t, FileRange> none;
  const auto& ranges = ranges_.contains(node) ? ranges_.at(node) : none;
  std::vector<PendingChange> reversed;
  RangeSet synced_later;
  auto range = ranges.rbegin();
  for (auto entry = changes.rbegin(); entry != changes.rend(); ++entry) {
    const auto& [index, change] = *entry;
    for (; range != ranges.rend() && range->first > index; ++range) synced_later.add(range->second);
    const bool is_synced = index < std::max(all_durable_until_, data_durable_until_[node]);
    if (change.is_resize) {
      reversed.push_back({change, is_synced || !synced_later.empty()});
    } else if (is_synced) {
      reversed.push_back({change, !has_failed(index, node)});
    } else {
      const auto first = std::ssize(reversed);
      synced_later.split(change, reversed);
      std::reverse(reversed.begin() + first, reversed.end());
    }
  }
  return {reversed.rbegin(), reversed.rend()};
}

void Durability::add(size_t index) {
  const FileOperation& operation = operations_[index];
  for (const NodeId node : operation.failed_syncs)
    failed_.emplace(node, std::pair(std::max(all_durable_until_, data_durable_until_[node]), index));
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
    if (operation.synced_range) {
      ranges_[node].emplace(until, *operation.synced_range);
    } else {
      data_durable_until_[node] = std::max(data_durable_until_[node], until);
    }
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
