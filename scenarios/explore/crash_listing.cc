#include "derail/scenarios/explore/crash_listing.h"

#include <sys/stat.h>

#include <algorithm>

namespace derail {
namespace {

size_t operations_before(const Timeline& timeline) {
  return timeline.parent != nullptr ? operations_before(*timeline.parent) + timeline.parent_cut.operations + 1
                                    : 0;
}

// For each node, in this timeline alone.
std::vector<LastChange> last_changes(const Timeline& timeline, const Cut& cut) {
  std::vector<LastChange> changes(timeline.journal.nodes.size());
  // Times are set between two operations, so each of those takes two ticks.
  size_t now = 2 * operations_before(timeline);
  for (size_t index = 0; index < cut.operations + (cut.bytes ? 1 : 0); ++index) {
    const FileOperation& operation = timeline.journal.operations[index];
    ++now;
    for (const TimeChange& change : operation.times) changes[change.node] = {now, now, true};
    ++now;
    for (const DataChange& change : operation.data) changes[change.node] = {now, now};
    for (const NameChange& change : operation.names) {
      changes[change.folder] = {now, now};
      if (change.node != no_node) changes[change.node].of_any_kind = now;
    }
    const bool is_new = operation.call.op == FileOp::create || operation.call.op == FileOp::mkdir;
    if (is_new && operation.node != no_node) changes[operation.node] = {now, now};
  }
  return changes;
}

// The one folder that holds all the saves changes with each draft, and there is none to prefer to it.
void forget_times_of_lone_folders(CrashListing& listing) {
  std::map<std::string_view, std::vector<ListedEntry*>> by_parent;
  for (auto& [path, entry] : listing) {
    if (entry.kind == DiskNode::Kind::folder)
      by_parent[std::string_view(path).substr(0, path.rfind('/'))].push_back(&entry);
  }
  for (const auto& [parent, folders] : by_parent) {
    if (folders.size() == 1) folders[0]->last_change = {};
  }
}

CrashListing list_with_all_times(const Timeline& timeline, const Cut& cut) {
  const Journal& journal = timeline.journal;
  const DiskState state = state_at(journal, cut);
  CrashListing listing;
  // A journal has what it found as one write, so a file that is as it was keeps its earlier digest.
  std::map<NodeId, uint64_t> unchanged;
  std::vector<LastChange> changes = last_changes(timeline, cut);
  if (timeline.parent != nullptr) {
    listing = list_with_all_times(*timeline.parent, timeline.parent_cut);
    const DiskState start = initial_state(journal);
    for_each_entry(journal, start, [&](const Path& path, NodeId node) {
      const auto earlier = listing.extract(path);
      if (!earlier) return;
      const LastChange& before = earlier.mapped().last_change;
      if (changes[node].of_content == 0)
        changes[node] = {before.of_content, std::max(changes[node].of_any_kind, before.of_any_kind),
                         before.has_set_the_time};
      if (start.nodes[node].data == state.nodes[node].data) unchanged[node] = earlier.mapped().digest;
    });
  }
  std::map<NodeId, Path> first_names;
  for_each_entry(journal, state, [&](const Path& path, NodeId node) {
    const DiskNode& info = journal.nodes[node];
    const uint64_t digest = unchanged.contains(node)
                                ? unchanged[node]
                                : digest_of(info.target, digest_of_content(state.nodes[node]));
    const uint32_t mode = state.nodes[node].mode.value_or(info.mode);
    ListedEntry& entry = listing[path] = {info.kind, digest, mode, (mode & S_IWUSR) != 0, changes[node]};
    const auto [first, is_new] = first_names.emplace(node, path);
    if (is_new) return;
    for (ListedEntry* linked : {&entry, &listing[first->second]}) {
      linked->can_be_replaced = false;
      linked->link_group = digest_of(first->second.native(), 0);
    }
  });
  return listing;
}

}  // namespace

CrashListing list_crash_state(const Timeline& timeline, const Cut& cut) {
  CrashListing listing = list_with_all_times(timeline, cut);
  forget_times_of_lone_folders(listing);
  return listing;
}

uint64_t digest_of_order(std::vector<const CrashListing::value_type*> entries) {
  uint64_t digest = 0;
  for (const auto clock : {&LastChange::of_content, &LastChange::of_any_kind}) {
    const auto time_of = [&](const auto* entry) { return entry->second.last_change.*clock; };
    std::ranges::stable_sort(entries, {}, time_of);
    for (const auto* entry : entries) {
      if (time_of(entry) != 0)
        digest = digest_of(entry->first, digest + (entry->second.last_change.has_set_the_time ? 1 : 0));
    }
  }
  return digest;
}

int saves_before(const Timeline& timeline, const Cut& cut) {
  const auto own = std::ranges::count_if(
      timeline.saves, [&](const Save& save) { return save.has_data && save.end <= cut.operations; });
  return static_cast<int>(own) +
         (timeline.parent != nullptr ? saves_before(*timeline.parent, timeline.parent_cut) : 0);
}

}  // namespace derail
