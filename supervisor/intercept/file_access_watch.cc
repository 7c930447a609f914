#include "derail/supervisor/intercept/file_access_watch.h"

#include <sys/stat.h>
#include <sys/syscall.h>

#include "derail/supervisor/intercept/async_calls.h"

namespace derail {
namespace {

namespace fs = std::filesystem;

}  // namespace

FileAccessWatch::FileAccessWatch(const std::vector<Path>& files, const Workspace& workspace)
    : workspace_(workspace), filter_(trap_rules(for_accesses | for_names)), names_(workspace) {
  for (const Path& file : files) {
    struct stat status {};
    if (lstat(file.c_str(), &status) == 0) unseen_.emplace(std::pair(status.st_dev, status.st_ino), file);
  }
  unopened_ = unseen_;
}

void FileAccessWatch::note(const Path& path, bool is_opened) {
  struct stat status {};
  if (stat(path.c_str(), &status) < 0) return note_missing(path);
  unseen_.erase({status.st_dev, status.st_ino});
  while (const auto file =
             is_opened ? unopened_.extract({status.st_dev, status.st_ino}) : decltype(unopened_)::node_type())
    opened_.push_back(file.mapped());
  if (std::error_code error;
      S_ISDIR(status.st_mode) && status.st_nlink <= 2 && is_in_folder(path) && fs::is_empty(path, error))
    note_missing(path);
}

// Imports look for thousands of files elsewhere, so this goes by the spelling alone.
bool FileAccessWatch::is_in_folder(const Path& spelling) const {
  const std::string& text = spelling.native();
  return text.find("/cwd/") != std::string::npos ||
         text.find(workspace_.folder().native()) != std::string::npos;
}

void FileAccessWatch::note_missing(const Path& spelling) {
  constexpr size_t most_missing = 200;
  if (missing_.size() >= most_missing || !is_in_folder(spelling)) return;
  std::error_code ignored;
  const Path path = workspace_.path_in_copy(fs::weakly_canonical(spelling, ignored));
  if (is_within(path, workspace_.folder()))
    missing_.insert(normalized(path.lexically_relative(workspace_.folder())));
}

void FileAccessWatch::note_open(const Path& path, uint64_t flags) {
  struct stat status {};
  const bool empties = (flags & (O_TRUNC | O_PATH | O_EXCL | O_NOFOLLOW | O_DIRECTORY)) == O_TRUNC &&
                       stat(path.c_str(), &status) == 0 && (status.st_mode & S_IWUSR) != 0;
  const auto [first, last] = unseen_.equal_range({status.st_dev, status.st_ino});
  for (auto file = first; empties && file != last; ++file) emptied_.push_back(file->second);
  if (empties) unopened_.erase({status.st_dev, status.st_ino});
  // What a job only appends to tells it no more than a size.
  note(path, (flags & O_ACCMODE) != O_WRONLY);
}

void FileAccessWatch::on_call(const DecodedCall& call) {
  names_.on_call(call);
  if (sees_all_ && may_reach_files_unseen(call)) {
    sees_all_ = false;
    for (const auto& [identity, file] : std::exchange(unopened_, {})) opened_.push_back(file);
    return unseen_.clear();
  }
  // With no name it asks about a file descriptor, which it has opened before.
  if ((call.trapped_for & for_accesses) == 0 || call.path.text().empty()) return;
  // openat2 has more ways to fail, so it is not trusted to empty a file.
  if (call.kind != CallKind::open || call.raw.number == SYS_openat2)
    return note(call.path.spelling(), call.kind == CallKind::open);
  note_open(call.path.spelling(), call.flags);
}

FilesIgnored FileAccessWatch::summary(const std::vector<Path>& outputs) {
  const std::vector<std::string> missing(missing_.begin(), missing_.end());
  for (const Path& output : outputs) {
    note(output, true);
    std::error_code error;
    for (fs::recursive_directory_iterator
             entry(output, fs::directory_options::follow_directory_symlink, error),
         end;
         !error && entry != end; entry.increment(error))
      note(entry->path(), true);
  }
  FilesIgnored ignored{emptied_, missing, opened_};
  if (const std::optional<NamesSeen> names = names_.names(); names && sees_all_) ignored.names = {*names};
  for (const auto& [identity, file] : unseen_) ignored.files.push_back(file);
  return ignored;
}

}  // namespace derail
