#include "derail/scenarios/explore/crash_listing.h"

#include <sys/stat.h>

#include <algorithm>

namespace derail {
namespace {

// As in ListedEntry, for each node. Nothing if the timeline has not changed it by then.
std::vector<std::optional<int>> last_changes(const Timeline& timeline, const Cut& cut) {
  std::vector<std::optional<int>> changes(timeline.journal.nodes.size());
  int ended = timeline.parent != nullptr ? saves_before(*timeline.parent, timeline.parent_cut) : 0;
  auto save = timeline.saves.begin();
  for (size_t index = 0; index < cut.operations + (cut.bytes ? 1 : 0); ++index) {
    for (; save != timeline.saves.end() && save->end <= index; ++save) ended += save->has_data ? 1 : 0;
    const bool is_in_a_save = save != timeline.saves.end() && save->has_data && save->begin <= index;
    const int now = 2 * ended + (is_in_a_save ? 1 : 0);
    const FileOperation& operation = timeline.journal.operations[index];
    for (const DataChange& change : operation.data) changes[change.node] = now;
    for (const NameChange& change : operation.names) {
      changes[change.folder] = now;
      if (change.node != no_node) changes[change.node] = now;
    }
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
    if (folders.size() == 1) folders[0]->changed_in = 0;
  }
}

CrashListing list_with_all_times(const Timeline& timeline, const Cut& cut) {
  const Journal& journal = timeline.journal;
  const DiskState state = state_at(journal, cut);
  CrashListing listing;
  // A journal has what it found as one write, so a file that is as it was keeps its earlier digest.
  std::map<NodeId, uint64_t> unchanged;
  std::vector<std::optional<int>> changes = last_changes(timeline, cut);
  if (timeline.parent != nullptr) {
    listing = list_with_all_times(*timeline.parent, timeline.parent_cut);
    const DiskState start = initial_state(journal);
    for_each_entry(journal, start, [&](const Path& path, NodeId node) {
      const auto earlier = listing.extract(path);
      if (earlier && !changes[node]) changes[node] = earlier.mapped().changed_in;
      if (earlier && start.nodes[node].data == state.nodes[node].data)
        unchanged[node] = earlier.mapped().digest;
    });
  }
  std::map<NodeId, ListedEntry*> first_names;
  for_each_entry(journal, state, [&](const Path& path, NodeId node) {
    const DiskNode& info = journal.nodes[node];
    const uint64_t digest = unchanged.contains(node)
                                ? unchanged[node]
                                : digest_of(info.target, digest_of_content(state.nodes[node]));
    const uint32_t mode = state.nodes[node].mode.value_or(info.mode);
    ListedEntry& entry =
        listing[path] = {info.kind, digest, mode, (mode & S_IWUSR) != 0, changes[node].value_or(0)};
    if (const auto [first, is_new] = first_names.emplace(node, &entry); !is_new)
      entry.can_be_replaced = first->second->can_be_replaced = false;
  });
  return listing;
}

}  // namespace

CrashListing list_crash_state(const Timeline& timeline, const Cut& cut) {
  CrashListing listing = list_with_all_times(timeline, cut);
  forget_times_of_lone_folders(listing);
  return listing;
}

int saves_before(const Timeline& timeline, const Cut& cut) {
  const auto own = std::ranges::count_if(
      timeline.saves, [&](const Save& save) { return save.has_data && save.end <= cut.operations; });
  return static_cast<int>(own) +
         (timeline.parent != nullptr ? saves_before(*timeline.parent, timeline.parent_cut) : 0);
}

}  // namespace derail
