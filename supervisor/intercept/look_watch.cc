#include "derail/supervisor/intercept/look_watch.h"

#include <sys/stat.h>
#include <sys/syscall.h>

#include "derail/supervisor/process/tracee.h"

namespace derail {
namespace {

namespace fs = std::filesystem;

constexpr size_t most_calls_after_last_file = 200;

// The last two begin work that cannot be seen.
const std::vector<TrapRule>& rules() {
  static const std::vector<TrapRule> all = {
      {SYS_open},  {SYS_openat}, {SYS_openat2},  {SYS_stat},     {SYS_lstat},         {SYS_newfstatat},
      {SYS_statx}, {SYS_execve}, {SYS_execveat}, {SYS_io_setup}, {SYS_io_uring_setup}};
  return all;
}

}  // namespace

LookWatch::LookWatch(const std::vector<Path>& files, const Workspace& workspace)
    : workspace_(workspace), filter_(rules()) {
  for (const Path& file : files) {
    struct stat status {};
    if (lstat(file.c_str(), &status) == 0) unseen_.emplace(std::pair(status.st_dev, status.st_ino), file);
  }
}

void LookWatch::note(const Path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) < 0) return note_missing(path);
  unseen_.erase({status.st_dev, status.st_ino});
  if (std::error_code error;
      S_ISDIR(status.st_mode) && status.st_nlink <= 2 && is_in_folder(path) && fs::is_empty(path, error))
    note_missing(path);
}

// Imports look for thousands of files elsewhere, so this goes by the spelling alone.
bool LookWatch::is_in_folder(const Path& spelling) const {
  const std::string& text = spelling.native();
  return text.find("/cwd/") != std::string::npos ||
         text.find(workspace_.folder().native()) != std::string::npos;
}

void LookWatch::note_missing(const Path& spelling) {
  constexpr size_t most_missing = 200;
  if (missing_.size() >= most_missing || !is_in_folder(spelling)) return;
  std::error_code ignored;
  const Path path = workspace_.uncovered(fs::weakly_canonical(spelling, ignored));
  if (is_within(path, workspace_.folder()))
    missing_.insert(normalized(path.lexically_relative(workspace_.folder())));
}

void LookWatch::note_open(const Path& path, uint64_t flags) {
  struct stat status {};
  const bool empties = (flags & (O_TRUNC | O_PATH | O_EXCL | O_NOFOLLOW | O_DIRECTORY)) == O_TRUNC &&
                       stat(path.c_str(), &status) == 0 && (status.st_mode & S_IWUSR) != 0;
  const auto [first, last] = unseen_.equal_range({status.st_dev, status.st_ino});
  for (auto file = first; empties && file != last; ++file) emptied_.push_back(file->second);
  note(path);
}

void LookWatch::on_call(pid_t thread, const SystemCall& call) {
  const auto& given = call.arguments;
  const auto plain = [&] { return spelling_of(thread, {AT_FDCWD, given[0]}); };
  const auto based = [&] { return spelling_of(thread, {static_cast<int>(given[0]), given[1]}); };
  // A search for the checkpoint may go on after it has passed the last file.
  if (unseen_.empty() && ++calls_after_last_file_ > most_calls_after_last_file) return;
  switch (call.number) {
    case SYS_open:
      return note_open(plain(), given[1]);
    case SYS_openat:
      return note_open(based(), given[2]);
    case SYS_stat:
    case SYS_lstat:
    case SYS_execve:
      return note(plain());
    case SYS_openat2:
    case SYS_newfstatat:
    case SYS_statx:
    case SYS_execveat:
      // With no name it asks about a descriptor, which it has opened before.
      if (char first = 0; read_memory(thread, given[1], &first, 1) && first != '\0') note(based());
      return;
    case SYS_io_setup:
    case SYS_io_uring_setup:
      return unseen_.clear();
    default:
      return;
  }
}

FilesIgnored LookWatch::summary(const std::vector<Path>& outputs) {
  const std::vector<std::string> missing(missing_.begin(), missing_.end());
  for (const Path& output : outputs) {
    note(output);
    std::error_code error;
    for (fs::recursive_directory_iterator
             entry(output, fs::directory_options::follow_directory_symlink, error),
         end;
         !error && entry != end; entry.increment(error))
      note(entry->path());
  }
  FilesIgnored ignored{emptied_, missing};
  for (const auto& [identity, file] : unseen_) ignored.files.push_back(file);
  return ignored;
}

}  // namespace derail
