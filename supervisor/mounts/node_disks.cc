#include "derail/supervisor/mounts/node_disks.h"

#include <algorithm>

#include "derail/core/storage_paths.h"

namespace derail {

Path NodeDisks::locate(const Path& path, int node) {
  if (node == 0) return path;
  const auto make = [&](const Path& folder) {
    std::error_code ignored;
    std::filesystem::create_directories(path_on_node(folder, node, workspace_.folder()), ignored);
  };
  if (prepared_.insert(node).second) {
    make("/");  // So that the node is counted, even if it never saves.
    std::ranges::for_each(workspace_.first_folders(), make);
  }
  if (!places_.hold(path)) return path;
  // The folders above a checkpoint are shared.
  if (!places_.hold(path.parent_path()) && is_present(path.parent_path())) make(path.parent_path());
  return path_on_node(path, node, workspace_.folder());
}

bool NodeDisks::is_on_another_node(const Path& path) const {
  return is_present(path) || std::ranges::any_of(nodes_with_files(workspace_.folder()), [&](int node) {
           return is_present(path_on_node(path, node, workspace_.folder()));
         });
}

MountAnswer NodeDisks::list(const Path& folder, int node) {
  if (places_.hold(folder)) {
    const bool lacks_some = std::ranges::any_of(entries_of_folder(folder), [&](const FolderEntry& entry) {
      return !is_present(locate(folder, node) / entry.name);
    });
    return {.property = lacks_some ? "a node has only what was written on it" : ""};
  }
  if (node == 0 || !places_.lie_in(folder)) return {};
  std::vector<FolderEntry> entries = entries_of_folder(folder);
  std::erase_if(entries, [&](const FolderEntry& entry) {
    return entry.name != "." && entry.name != ".." && places_.hold(folder / entry.name);
  });
  for (FolderEntry& entry : entries_of_folder(path_on_node(folder, node, workspace_.folder()))) {
    if (entry.name != "." && entry.name != ".." && places_.hold(folder / entry.name))
      entries.push_back(std::move(entry));
  }
  return {.entries = std::move(entries)};
}

MountAnswer NodeDisks::answer(const MountAccess& access) {
  if (access.call.kind == CallKind::list) return list(access.path, access.node);
  if (access.call.fd >= 0) return {};
  const MountAnswer::Replacement own{.path = locate(access.path, access.node),
                                     .destination = locate(access.destination, access.node)};
  MountAnswer answer;
  if (own.path != access.path || own.destination != access.destination) answer.replacement = own;
  const auto sought = [&](const Path& path) {
    return creates_its_path(access.call) ? path.parent_path() : path;
  };
  if (places_.hold(sought(access.path)) && !is_present(sought(own.path)) &&
      is_on_another_node(sought(access.path)))
    answer.property = "a node has only what was written on it";
  return answer;
}

}  // namespace derail
