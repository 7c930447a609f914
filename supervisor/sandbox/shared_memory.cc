#include "derail/supervisor/sandbox/shared_memory.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include <sstream>

#include "derail/core/error.h"
#include "derail/core/text.h"

namespace derail {
namespace {

constexpr std::string_view list_prefix = "shared-memory-";

// The list is a row of these: 'k' for a path to keep, 'f' for a file's inode, 's' for a segment's id and its
// creator, and 'b' and 'e' for the path of a call that begins and ends.
std::string field(char letter, const std::string& text) { return letter + text + '\0'; }

bool was_made_by(int segment, pid_t process) {
  shmid_ds status{};
  return shmctl(segment, IPC_STAT, &status) == 0 && status.shm_cpid == process;
}

}  // namespace

MadeMemory::MadeMemory(const Path& root, std::set<Path> spared)
    : spared_(std::move(spared)), list_path_(root / fmt::format("{}{}", list_prefix, getpid())) {}

// The paths to keep come first, so that a list which is cut short can only remove too little.
void MadeMemory::list(const std::string& fields) {
  if (is_list_broken_) return;
  try {
    std::string start;
    if (!list_) {
      list_ = open_file(list_path_, O_WRONLY | O_CREAT | O_TRUNC, 0600);
      for (const Path& path : spared_) start += field('k', path);
    }
    write_all(list_.get(), start + fields, list_path_.native());
  } catch (const SystemError&) {
    is_list_broken_ = true;  // A full disk need not end the run for this.
  }
}

void MadeMemory::add_file(ino_t inode, int owner) {
  files_[inode] = owner;
  list(field('f', std::to_string(inode)));
}

void MadeMemory::begin_making(const Path& path, int owner) {
  underway_[path] = owner;
  list(field('b', path));
}

void MadeMemory::end_making(const Path& path) {
  underway_.erase(path);
  list(field('e', path));
}

void MadeMemory::add_segment(int id, pid_t process, int owner) {
  if (!was_made_by(id, process)) return;
  segments_[id] = {owner, process};
  list(field('s', fmt::format("{} {}", id, process)));
}

std::vector<MadeMemory::Leftover> MadeMemory::remove() {
  std::vector<Leftover> found;
  for (const auto& [path, owner] : std::exchange(underway_, {})) {
    // If it is that call's, nothing has been written to it.
    if (struct stat status{}; lstat(path.c_str(), &status) == 0 && status.st_size == 0)
      files_[status.st_ino] = owner;
  }
  // By inode, since a segment may have got another name: sem_open makes its file under a temporary one.
  std::error_code error;
  for (std::filesystem::directory_iterator entry(shared_memory_folder, error), end;
       !files_.empty() && !error && entry != end; entry.increment(error)) {
    const Path& path = entry->path();
    struct stat status {};
    if (lstat(path.c_str(), &status) < 0 || !files_.contains(status.st_ino) || spared_.contains(path))
      continue;
    if (unlink(path.c_str()) == 0) found.push_back({files_[status.st_ino], "shared memory " + path.native()});
  }
  for (const auto& [id, maker] : segments_) {
    if (was_made_by(id, maker.second) && shmctl(id, IPC_RMID, nullptr) == 0)
      found.push_back({maker.first, fmt::format("System V shared memory {}", id)});
  }
  files_.clear();
  segments_.clear();
  if (std::exchange(list_, {})) unlink(list_path_.c_str());
  return found;
}

void MadeMemory::remove_listed_in(const Path& root) {
  for (const Path& file : expand_glob(root, fmt::format("{}*", list_prefix))) {
    std::string text = try_read_file(file).value_or("");
    text.resize(text.rfind('\0') + 1);
    MadeMemory made(root, {});
    for (const std::string_view entry : split(text, '\0')) {
      if (entry.empty()) continue;
      std::istringstream numbers{std::string(entry.substr(1))};
      ino_t inode = 0;
      int id = 0;
      pid_t creator = 0;
      if (entry[0] == 'k') made.spared_.emplace(entry.substr(1));
      if (entry[0] == 'f' && numbers >> inode) made.files_[inode] = 0;
      if (entry[0] == 's' && numbers >> id >> creator) made.segments_[id] = {0, creator};
      if (entry[0] == 'b') made.underway_[entry.substr(1)] = 0;
      if (entry[0] == 'e') made.underway_.erase(entry.substr(1));
    }
    made.remove();
  }
}

}  // namespace derail
