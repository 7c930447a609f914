#include "derail/supervisor/task/shared_memory_watch.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "derail/supervisor/process/proc.h"

namespace derail {
namespace {

const char* const shared_folder = "/dev/shm";

std::pair<dev_t, ino_t> identity_of(const Path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? std::pair(status.st_dev, status.st_ino)
                                          : std::pair<dev_t, ino_t>();
}

// The path that an open call names, spelt so that it leads to the same place from here.
Path path_of_call(pid_t thread, const SystemCall& call) {
  const bool has_base = call.number == SYS_openat;
  const ScopedFd memory(open(proc::path(thread, "mem").c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, PATH_MAX + 1> text{};
  if (pread(memory.get(), text.data(), PATH_MAX, static_cast<off_t>(call.arguments[has_base ? 1 : 0])) <= 0)
    return {};
  const int base = has_base ? static_cast<int>(call.arguments[0]) : AT_FDCWD;
  return proc::path(thread, base == AT_FDCWD ? "cwd" : fmt::format("fd/{}", base)) / text.data();
}

std::vector<TrapRule> calls_that_create() {
  std::vector<TrapRule> rules = {{SYS_creat}, {SYS_shmget}};
  for (const auto& [call, flags] : {std::pair(SYS_open, 1U), std::pair(SYS_openat, 2U)}) {
    for (const uint64_t flag : {O_CREAT, O_TMPFILE}) rules.push_back({call, flags, flag, flag});
  }
  return rules;
}

bool was_made_by(int segment, pid_t process) {
  shmid_ds status{};
  return shmctl(segment, IPC_STAT, &status) == 0 && status.shm_cpid == process;
}

}  // namespace

SharedMemoryWatch::SharedMemoryWatch(Tracer& tracer, const Path& job_folder, const std::vector<Path>& wanted)
    : tracer_(tracer),
      spared_(wanted.begin(), wanted.end()),
      filter_(calls_that_create()),
      folder_(identity_of(shared_folder)) {
  // A job that replaces a file, as `sed -i` does, has made its inode but not the user's data in it.
  std::error_code error;
  for (std::filesystem::directory_iterator entry(shared_folder, error), end; !error && entry != end;
       entry.increment(error))
    spared_.insert(entry->path());
  if (identity_of(job_folder) == folder_) folder_ = {};  // Then its files are its results.
}

SharedMemoryWatch::~SharedMemoryWatch() { remove_leftovers(); }

bool SharedMemoryWatch::on_call(pid_t thread, const SystemCall& call) {
  const uint64_t flags = call.arguments[call.number == SYS_openat ? 2 : 1];
  const bool creates =
      call.number == SYS_creat || ((call.number == SYS_open || call.number == SYS_openat) &&
                                   ((flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE));
  const Path path = creates && folder_.second != 0 ? path_of_call(thread, call) : Path();
  // With O_TMPFILE the path is the folder's, and the file may get a name later.
  const bool is_of_interest =
      call.number == SYS_shmget ||
      (!path.empty() && identity_of(is_present(path) ? path : path.parent_path()) == folder_);
  if (is_of_interest) {
    callers_.insert(thread);
  } else {
    callers_.erase(thread);
  }
  return is_of_interest;
}

void SharedMemoryWatch::on_result(pid_t thread) {
  if (callers_.erase(thread) == 0) return;
  const auto registers = Registers::of(thread);
  const SystemCall call = registers ? registers->system_call() : SystemCall{.result = -1};
  if (call.result < 0) return;
  if (call.number == SYS_shmget) {
    const int id = static_cast<int>(call.result);
    if (was_made_by(id, tracer_.process_of(thread)))
      segments_[id] = {tracer_.family_of(thread), tracer_.process_of(thread)};
  } else if (const auto file = identity_of(proc::path(thread, fmt::format("fd/{}", call.result)));
             file.first == folder_.first) {
    files_[file.second] = tracer_.family_of(thread);
  }
}

std::vector<SharedMemoryWatch::Leftover> SharedMemoryWatch::remove_leftovers() {
  std::vector<Leftover> found;
  // By inode, since a segment may have got another name: sem_open makes its file under a temporary one.
  std::error_code error;
  for (std::filesystem::directory_iterator entry(shared_folder, error), end;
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
  return found;
}

}  // namespace derail
