#include "derail/core/paths.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "derail/core/clock.h"
#include "derail/core/error.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view newest_opening = "{newest:";

fs::file_time_type last_change_of(const Path& path) {
  std::error_code ignored;
  fs::file_time_type last = fs::last_write_time(path, ignored);
  for (const Path& file : files_below(path)) last = std::max(last, fs::last_write_time(file, ignored));
  return last;
}

// In a bucket, the later of an object and a prefix with one key has a suffix.
Path without_alias(const Path& path) {
  const std::string& name = path.native();
  return name.ends_with("%f") || name.ends_with("%d") ? Path(name.substr(0, name.size() - 2)) : path;
}

}  // namespace

std::string expand_home(const std::string& path) {
  if (const auto glob = newest_glob_in(path)) return newest_of(expand_home(*glob));
  const std::string first = path.substr(0, path.find('/'));
  if (first != "~" && first != "$HOME" && first != "${HOME}") return path;
  const char* home = getenv("HOME");
  if (home == nullptr || *home != '/') throw InputError(path + " needs $HOME, which is not set");
  return home + path.substr(first.size());
}

std::optional<std::string> newest_glob_in(std::string_view path) {
  if (!path.starts_with(newest_opening) || path.find('}') != path.size() - 1) return std::nullopt;
  return std::string(path.substr(newest_opening.size(), path.size() - newest_opening.size() - 1));
}

std::string newest_of(const std::string& glob) { return std::string(newest_opening) + glob + "}"; }

std::optional<std::string> replace_newest(
    std::string text, const std::function<std::optional<std::string>(const std::string& glob)>& replace) {
  for (size_t at = 0; (at = text.find(newest_opening, at)) != std::string::npos;) {
    const size_t start = at + newest_opening.size();
    const size_t end = text.find('}', start);
    if (end == std::string::npos) break;
    const std::optional<std::string> replacement = replace(text.substr(start, end - start));
    if (!replacement) return std::nullopt;
    text.replace(at, end + 1 - at, *replacement);
    at += replacement->size();
  }
  return text;
}

Path newest_among(const std::vector<Path>& paths) {
  Path newest;
  fs::file_time_type latest;
  for (const Path& path : paths) {
    // A key that is both an object and a prefix counts once.
    if (const Path plain = without_alias(path); plain != path && std::ranges::count(paths, plain) > 0)
      continue;
    const fs::file_time_type time = last_change_of(path);
    if (!newest.empty() &&
        (time < latest || (time == latest && strverscmp(path.c_str(), newest.c_str()) < 0)))
      continue;
    newest = path;
    latest = time;
  }
  return newest;
}

bool was_created_before(const Path& path, int64_t time) {
  struct statx status {};
  if (statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BTIME | STATX_MTIME | STATX_TYPE, &status) < 0)
    return false;
  // Not every file system keeps the time of birth, and a folder looks new whenever an entry is added.
  if ((status.stx_mask & STATX_BTIME) == 0 && S_ISDIR(status.stx_mode)) return true;
  const statx_timestamp stamp = (status.stx_mask & STATX_BTIME) != 0 ? status.stx_btime : status.stx_mtime;
  return nanoseconds_of({stamp.tv_sec, stamp.tv_nsec}) <= time;
}

int64_t wall_time() { return Duration(std::chrono::system_clock::now().time_since_epoch()).count(); }

}  // namespace derail
