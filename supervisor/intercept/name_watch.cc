#include "derail/supervisor/intercept/name_watch.h"

#include <sys/syscall.h>

namespace derail {
namespace {

constexpr size_t most_names = 20000;

}  // namespace

void NameWatch::add(std::set<std::string>& names, const Path& path) const {
  if (const Path own = workspace_.path_in_copy(path); workspace_.owns(own)) names.insert(own);
}

// If a folder on the way is missing, so is the file, and states that differ in their folders are never alike.
void NameWatch::look_up(NamesSeen& names, const TraceePath& path) const {
  const Path& entry = path.resolved(false);
  if (entry.empty()) return;
  add(names.looked_up, entry);
  if (std::error_code ignored; std::filesystem::is_symlink(entry, ignored))
    add(names.looked_up, path.resolved(true));
}

bool NameWatch::overwrites(NamesSeen& names, const DecodedCall& call) const {
  if (call.kind != CallKind::open || call.raw.number == SYS_openat2 ||
      (call.flags & (O_CREAT | O_TRUNC | O_EXCL | O_PATH | O_DIRECTORY)) != (O_CREAT | O_TRUNC))
    return false;
  const Path path = workspace_.path_in_copy(call.path.resolved(false));
  if (std::error_code ignored; path.empty() || std::filesystem::is_symlink(path, ignored) ||
                               names.looked_up.contains(path) || names.listed.contains(path.parent_path()))
    return false;
  for (Path above = path; above.has_relative_path(); above = above.parent_path()) {
    if (names.moved.contains(above)) return false;
  }
  add(names.overwritten, path);
  return true;
}

void NameWatch::on_call(const DecodedCall& call) {
  if (names_ && (call.kind == CallKind::async_setup || names_->looked_up.size() > most_names)) names_.reset();
  if (!names_) return;
  NamesSeen& names = *names_;
  if (call.kind == CallKind::list || call.raw.number == SYS_getdents)
    return add(names.listed, path_behind(descriptor_link(call.thread, call.fd)));
  if (call.path_argument < 0 || call.path.text().empty() || overwrites(names, call)) return;
  look_up(names, call.path);
  if (call.kind == CallKind::remove && (call.flags & AT_REMOVEDIR) != 0)
    add(names.listed, call.path.resolved(false));
  if (call.destination_argument < 0) return;
  look_up(names, call.destination);
  if (call.kind != CallKind::rename) return;
  add(names.moved, call.path.resolved(false));
  add(names.moved, call.destination.resolved(false));
}

}  // namespace derail
