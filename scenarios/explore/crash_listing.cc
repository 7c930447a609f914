#include "derail/scenarios/explore/crash_listing.h"

#include <sys/stat.h>

#include <algorithm>

namespace derail {

CrashListing list_crash_state(const Timeline& timeline, const Cut& cut) {
  const Journal& journal = timeline.journal;
  const DiskState state = state_at(journal, cut);
  CrashListing listing;
  // A journal has what it found as one write, so a file that is as it was keeps its earlier digest.
  std::map<NodeId, uint64_t> unchanged;
  if (timeline.parent != nullptr) {
    listing = list_crash_state(*timeline.parent, timeline.parent_cut);
    const DiskState start = initial_state(journal);
    for_each_entry(journal, start, [&](const Path& path, NodeId node) {
      const auto earlier = listing.extract(path);
      if (earlier && start.nodes[node].data == state.nodes[node].data)
        unchanged[node] = earlier.mapped().digest;
    });
  }
  std::map<NodeId, ListedEntry*> first_names;
  for_each_entry(journal, state, [&](const Path& path, NodeId node) {
    const DiskNode& info = journal.nodes[node];
    ListedEntry& entry = listing[path] = {info.kind,
                                          unchanged.contains(node)
                                              ? unchanged[node]
                                              : digest_of(info.target, digest_of_content(state.nodes[node])),
                                          (state.nodes[node].mode.value_or(info.mode) & S_IWUSR) != 0};
    if (const auto [first, is_new] = first_names.emplace(node, &entry); !is_new)
      entry.can_be_replaced = first->second->can_be_replaced = false;
  });
  return listing;
}

int saves_before(const Timeline& timeline, const Cut& cut) {
  const auto own = std::ranges::count_if(
      timeline.saves, [&](const Save& save) { return save.has_data && save.end <= cut.operations; });
  return static_cast<int>(own) +
         (timeline.parent != nullptr ? saves_before(*timeline.parent, timeline.parent_cut) : 0);
}

}  // namespace derail
