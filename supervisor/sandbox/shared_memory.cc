#include "derail/supervisor/sandbox/shared_memory.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include "derail/core/error.h"
#include "derail/core/frames.h"

namespace derail {
namespace {

constexpr std::string_view list_prefix = "shared-memory-";

bool was_made_by(int segment, pid_t process) {
  shmid_ds status{};
  return shmctl(segment, IPC_STAT, &status) == 0 && status.shm_cpid == process;
}

}  // namespace

struct SharedMemoryRegistry::Entry {
  enum class Kind { kept, file, segment, making_begun, making_ended };
  Kind kind = Kind::kept;
  Path path;
  uint64_t id = 0;  // An inode, or a segment's.
  pid_t creator = 0;
};

SharedMemoryRegistry::SharedMemoryRegistry(const Path& root, std::set<Path> kept)
    : kept_(std::move(kept)), list_path_(root / fmt::format("{}{}", list_prefix, getpid())) {}

void SharedMemoryRegistry::apply(const Entry& entry, int owner) {
  if (entry.kind == Entry::Kind::kept) kept_.insert(entry.path);
  if (entry.kind == Entry::Kind::file) files_[entry.id] = owner;
  if (entry.kind == Entry::Kind::segment) segments_[static_cast<int>(entry.id)] = {owner, entry.creator};
  if (entry.kind == Entry::Kind::making_begun) being_made_[entry.path] = owner;
  if (entry.kind == Entry::Kind::making_ended) being_made_.erase(entry.path);
}

// The paths to keep come first, so that a list which is cut short can only remove too little.
void SharedMemoryRegistry::add(const Entry& entry, int owner) {
  apply(entry, owner);
  if (is_list_broken_) return;
  try {
    std::string start;
    if (!list_) {
      list_ = open_file(list_path_, O_WRONLY | O_CREAT | O_TRUNC, 0600);
      for (const Path& path : kept_) start += message_frame(Entry{Entry::Kind::kept, path});
    }
    write_all(list_.get(), start + message_frame(entry), list_path_.native());
  } catch (const SystemError&) {
    is_list_broken_ = true;  // A full disk need not end the run for this.
  }
}

void SharedMemoryRegistry::add_file(ino_t inode, int owner) { add({Entry::Kind::file, {}, inode}, owner); }
void SharedMemoryRegistry::begin_making(const Path& path, int owner) {
  add({Entry::Kind::making_begun, path}, owner);
}
void SharedMemoryRegistry::end_making(const Path& path) { add({Entry::Kind::making_ended, path}, 0); }

void SharedMemoryRegistry::add_segment(int id, pid_t process, int owner) {
  if (was_made_by(id, process)) add({Entry::Kind::segment, {}, static_cast<uint64_t>(id), process}, owner);
}

std::vector<SharedMemoryRegistry::Leftover> SharedMemoryRegistry::remove() {
  std::vector<Leftover> found;
  for (const auto& [path, owner] : std::exchange(being_made_, {})) {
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
    if (lstat(path.c_str(), &status) < 0 || !files_.contains(status.st_ino) || kept_.contains(path)) continue;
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

void SharedMemoryRegistry::remove_listed_in(const Path& root) {
  for (const Path& file : expand_glob(root, fmt::format("{}*", list_prefix))) {
    SharedMemoryRegistry made(root, {});
    FrameReader list(ScopedFd(open(file.c_str(), O_RDONLY | O_CLOEXEC)));
    try {
      while (const auto entry = list.next_message<Entry>()) made.apply(*entry, 0);
    } catch (const Error&) {
      // The job can reach that file. What came before the damage still holds.
    }
    made.remove();
  }
}

}  // namespace derail
