#include "derail/supervisor/intercept/name_watch.h"
#include "derail/diagnosis/stack_match.h"

#include <sys/syscall.h>

#include <algorithm>

namespace derail {
namespace {

constexpr size_t most_names = 20000;

bool is_a_listing(const DecodedCall& call) {
  return call.kind == CallKind::list || call.raw.number == SYS_getdents;
}

bool removes_a_folder(const DecodedCall& call) {
  return call.kind == CallKind::remove && (call.flags & AT_REMOVEDIR) != 0;
}

Path folder_listed_by(const DecodedCall& call) { return path_behind(descriptor_link(call.thread, call.fd)); }

bool is_at_or_below(const std::set<std::string>& folders, Path path) {
  for (; !folders.empty() && path.has_relative_path(); path = path.parent_path()) {
    if (folders.contains(path)) return true;
  }
  return false;
}

// A recursive removal has no other business with an entry than to learn its kind, enter it and remove it.
bool is_part_of_a_sweep(const DecodedCall& call, const Path& folder) {
  if (is_a_listing(call)) return is_within(folder_listed_by(call), folder);
  const Path& entry = call.path.resolved(false);
  if (!call.path.is_name_in_open_folder() || entry == folder || !is_within(entry, folder)) return false;
  std::error_code ignored;
  return call.kind == CallKind::remove ||
         ((call.kind == CallKind::look || call.is_plain_read()) &&
          std::filesystem::is_directory(std::filesystem::symlink_status(entry, ignored)));
}

}  // namespace

// Nothing for one that cannot be of the crash state.
std::optional<Path> NameWatch::name_of(const Path& path) const {
  Path own = workspace_.path_in_copy(path);
  if (!workspace_.owns(own) || is_at_or_below(names_.discarded, own)) return std::nullopt;
  return own;
}

void NameWatch::add(std::set<std::string>& names, const Path& path) const {
  if (const auto name = name_of(path)) names.insert(*name);
}

void NameWatch::add_with_folders(NamesSeen& names, const Path& path) const {
  Path name = name_of(path).value_or(Path());
  while (name.has_relative_path() && names.looked_up.insert(name).second) name = name.parent_path();
}

// If a folder on the way is missing, that is all that the job has learned.
void NameWatch::look_up(NamesSeen& names, const TraceePath& path) {
  const Path entry = path.resolved(false).empty() ? path.first_obstacle() : path.resolved(false);
  add_with_folders(names, entry);
  std::error_code ignored;
  if (std::filesystem::is_symlink(entry, ignored)) {
    add_with_folders(names, path.resolved(true));
    // Where a link leads into a missing folder, it is not known which.
    if (path.resolved(true).empty() && name_of(entry)) knows_all_ = false;
  }
  // "a/../b" needs a.
  Path before;
  for (const Path& part : path.text().find("/..") != std::string::npos ? path.spelling() : Path()) {
    if (part == "..") add_with_folders(names, std::filesystem::canonical(before, ignored));
    before /= part;
  }
}

bool NameWatch::overwrites(NamesSeen& names, const DecodedCall& call) {
  if (call.kind != CallKind::open || call.raw.number == SYS_openat2 ||
      (call.flags & (O_CREAT | O_TRUNC | O_EXCL | O_PATH | O_DIRECTORY)) != (O_CREAT | O_TRUNC))
    return false;
  const Path path = workspace_.path_in_copy(call.path.resolved(false));
  const auto may_be_swept = [&](const auto& sweep) {
    return sweep.second.names.listed.contains(path.parent_path());
  };
  if (std::error_code ignored; path.empty() || std::filesystem::is_symlink(path, ignored) ||
                               call.path.text().find("/..") != std::string::npos ||
                               names.looked_up.contains(path) || names.listed.contains(path.parent_path()) ||
                               is_at_or_below(names.moved, path) ||
                               std::ranges::any_of(sweeps_, may_be_swept))
    return false;
  add(names.overwritten, path);
  add_with_folders(names, path.parent_path());
  return true;
}

void NameWatch::note(NamesSeen& names, const DecodedCall& call) {
  if (is_a_listing(call)) return add(names.listed, folder_listed_by(call));
  if (overwrites(names, call)) return;
  look_up(names, call.path);
  if (removes_a_folder(call)) add(names.listed, call.path.resolved(false));
  if (call.destination_argument < 0) return;
  look_up(names, call.destination);
  if (call.kind != CallKind::rename) return;
  add(names.moved, call.path.resolved(false));
  add(names.moved, call.destination.resolved(false));
}

void NameWatch::count_as_seen(pid_t thread) {
  auto sweep = sweeps_.extract(thread);
  if (!sweep) return;
  names_.looked_up.merge(sweep.mapped().names.looked_up);
  names_.listed.merge(sweep.mapped().names.listed);
}

// The calls alone do not tell. `find -delete` makes the same ones until it meets a name that it is to spare.
bool NameWatch::removes_whatever_it_finds(pid_t thread) {
  if (path_behind(proc::path(thread, "exe")).filename() == "rm") return true;
  const std::vector<Frame> frames = python_frames_.of_process(thread)[thread_pointer_of(thread)];
  return !frames.empty() && frames[0].function.find("rmtree") != std::string::npos &&
         frames[0].file.ends_with("/shutil.py") && !is_of_the_job(frames[0]);
}

// False if the call is none of a sweep's.
bool NameWatch::follow_sweep(const DecodedCall& call) {
  if (const auto found = sweeps_.find(call.thread); found != sweeps_.end()) {
    Sweep& sweep = found->second;
    if (is_part_of_a_sweep(call, sweep.folder)) {
      note(sweep.names, call);
      return true;
    }
    if (std::error_code error; removes_a_folder(call) && call.path.resolved(false) == sweep.folder &&
                               std::filesystem::is_empty(sweep.folder, error) &&
                               removes_whatever_it_finds(call.thread)) {
      look_up(names_, call.path);
      add(names_.discarded, sweep.folder);
      sweeps_.erase(found);
      return true;
    }
    count_as_seen(call.thread);
  }
  if (!is_a_listing(call)) return false;
  if (const Path folder = folder_listed_by(call); name_of(folder))
    note((sweeps_[call.thread] = {folder}).names, call);
  return true;
}

void NameWatch::on_call(const DecodedCall& call) {
  if (names_.looked_up.size() > most_names) knows_all_ = false;
  const bool has_a_name = call.path_argument >= 0 && !call.path.text().empty();
  if (knows_all_ && (has_a_name || is_a_listing(call)) && !follow_sweep(call)) note(names_, call);
}

std::optional<NamesSeen> NameWatch::names() {
  while (!sweeps_.empty()) count_as_seen(sweeps_.begin()->first);
  return knows_all_ ? std::optional(names_) : std::nullopt;
}

}  // namespace derail
