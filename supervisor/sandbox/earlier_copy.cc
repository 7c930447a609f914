#include "derail/supervisor/sandbox/earlier_copy.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <thread>

#include "derail/core/clock.h"
#include "derail/core/descriptor.h"
#include "derail/core/error.h"
#include "derail/core/message.h"

namespace derail {
namespace {

constexpr off_t bytes_worth_a_wait = off_t{4} << 20;
constexpr int most_milliseconds_in_a_tick = 10;  // Of the clock that stamps files.

struct stat status_of(int file) {
  struct stat status {};
  checked(fstat(file, &status), "look at a file");
  return status;
}

// On tmpfs, a store to a mapped page that was read first changes none of the file's times.
bool do_mapped_stores_show(int file) {
  constexpr std::array<timespec, 2> long_ago{};
  write_all(file, "a", "the stamp of the job's copy");
  void* page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (page == MAP_FAILED) return false;
  const bool is_backdated = futimens(file, long_ago.data()) == 0;
  volatile char* byte = static_cast<char*>(page);
  *byte = static_cast<char>(*byte + 1);
  munmap(page, 1);
  return is_backdated && status_of(file).st_mtime != 0;
}

}  // namespace

EarlierCopy::EarlierCopy(const Path& folder, Path place) : place_(std::move(place)) {
  struct stat status {};
  const bool is_stamped = lstat(stamp().c_str(), &status) == 0;
  if (is_stamped) inodes_ = decode_message<std::map<Path, uint64_t>>(read_file(list_of_folders()));
  remove_tree(place_);
  std::filesystem::create_directory(place_);
  if (!is_stamped || std::filesystem::is_symlink(folder.parent_path()) ||
      std::rename(folder.c_str(), files().c_str()) < 0)
    return;
  stamped_ = nanoseconds_of(status.st_ctim);
}

// A rename of a folder leaves the ctimes within it as they are. And through a link in its place, a file that
// is moved could be the user's.
void EarlierCopy::enter(const Path& name, const Path& destination) {
  struct stat status {};
  if (lstat(destination.c_str(), &status) == 0) next_inodes_[name] = status.st_ino;
  const Path path = name.empty() ? files() : files() / name;
  if (inodes_.contains(name) && (name.empty() || intact_folders_.contains(name.parent_path())) &&
      lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_ino == inodes_.at(name))
    intact_folders_.insert(name);
}

bool EarlierCopy::move_if_unchanged(const Path& name, const struct stat& original,
                                    const Path& destination) const {
  struct stat copy {};
  const Path path = files() / name;
  return intact_folders_.contains(name.parent_path()) && lstat(path.c_str(), &copy) == 0 &&
         copy.st_mode == (S_IFREG | mode_of_copy(original.st_mode)) && copy.st_nlink == 1 &&
         nanoseconds_of(copy.st_ctim) < stamped_ && nanoseconds_of(original.st_ctim) < stamped_ &&
         copy.st_size == original.st_size &&
         nanoseconds_of(copy.st_mtim) == nanoseconds_of(original.st_mtim) &&
         std::rename(path.c_str(), destination.c_str()) == 0;
}

void EarlierCopy::finish(off_t copied_bytes) const {
  remove_tree(files());
  write_file(list_of_folders(), encode_message(next_inodes_));
  const ScopedFd file = open_file(stamp(), O_RDWR | O_CREAT | O_EXCL, 0600);
  if (!do_mapped_stores_show(file.get())) return remove_tree(stamp());
  // A file that has come in the stamp's own tick counts as changed.
  const auto changed = [&] { return nanoseconds_of(status_of(file.get()).st_ctim); };
  const int64_t first = changed();
  for (int waits = 0; copied_bytes > bytes_worth_a_wait && waits < most_milliseconds_in_a_tick; ++waits) {
    if (futimens(file.get(), nullptr) == 0 && changed() > first) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace derail
