#include "derail/supervisor/mounts/mount_view.h"

#include <dirent.h>

#include <algorithm>
#include <memory>

#include "derail/core/glob.h"

namespace derail {

std::vector<FolderEntry> entries_of_folder(const Path& folder) {
  std::vector<FolderEntry> entries;
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(folder.c_str()), closedir);
  while (const dirent* entry = stream ? readdir(stream.get()) : nullptr)
    entries.push_back({entry->d_name, entry->d_ino, entry->d_type});
  std::ranges::sort(entries, {}, &FolderEntry::name);
  return entries;
}

bool MountPlaces::hold(const Path& path) const {
  return std::ranges::any_of(places_, [&](const Path& place) { return is_within_match(path, place); });
}

bool MountPlaces::lie_in(const Path& folder) const {
  return std::ranges::any_of(places_, [&](const Path& place) {
    return leads_to_match(folder, place) && is_within_match(folder / place.filename(), place);
  });
}

bool creates_its_path(const DecodedCall& call) {
  return call.kind == CallKind::mkdir || call.kind == CallKind::symlink ||
         (call.kind == CallKind::open && (call.flags & O_CREAT) != 0);
}

}  // namespace derail
