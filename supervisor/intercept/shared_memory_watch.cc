#include "derail/supervisor/intercept/shared_memory_watch.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>

#include "derail/supervisor/process/proc.h"

namespace derail {
namespace {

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

// A job that replaces a file, as `sed -i` does, has made its inode but not the user's data in it.
std::set<Path> paths_to_spare(const std::vector<Path>& wanted) {
  std::set<Path> paths(wanted.begin(), wanted.end());
  std::error_code error;
  for (std::filesystem::directory_iterator entry(shared_memory_folder, error), end; !error && entry != end;
       entry.increment(error))
    paths.insert(entry->path());
  return paths;
}

}  // namespace

SharedMemoryWatch::SharedMemoryWatch(Tracer& tracer, const Workspace& workspace,
                                     const std::vector<Path>& wanted)
    : tracer_(tracer),
      filter_(calls_that_create()),
      folder_(identity_of(shared_memory_folder)),
      made_(workspace.root(), paths_to_spare(wanted)) {
  if (identity_of(workspace.folder()) == folder_) folder_ = {};  // Then its files are its results.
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
  callers_.erase(thread);
  if (is_of_interest) {
    Path& file = callers_[thread];
    if (!path.empty() && !is_present(path))
      made_.begin_making(file = shared_memory_folder / path.filename(),
                         maker_for(tracer_.process_of(thread)));
  }
  return is_of_interest;
}

void SharedMemoryWatch::on_result(pid_t thread) {
  const auto caller = callers_.extract(thread);
  if (!caller) return;
  const pid_t process = tracer_.process_of(thread);
  const auto registers = Registers::of(thread);
  const SystemCall call = registers ? registers->system_call() : SystemCall{.result = -1};
  if (call.result >= 0 && call.number == SYS_shmget) {
    made_.add_segment(static_cast<int>(call.result), process, maker_for(process));
  } else if (const auto file = identity_of(proc::path(thread, fmt::format("fd/{}", call.result)));
             call.result >= 0 && file.first == folder_.first) {
    made_.add_file(file.second, maker_for(process));
  }
  if (!caller.mapped().empty()) made_.end_making(caller.mapped());
}

int SharedMemoryWatch::maker_for(pid_t process) {
  if (const auto known = living_makers_.find(process); known != living_makers_.end()) return known->second;
  const pid_t parent = tracer_.parent_of(process);
  // A rank's children inherit its number.
  const std::optional<int> rank = tracer_.own_rank(process);
  Maker maker{tracer_.tree_of(process), std::nullopt, rank && rank != tracer_.own_rank(parent)};
  if (tracer_.birth_of(parent) > 0 && tracer_.birth_of(parent) < tracer_.birth_of(process))
    maker.parent = maker_for(parent);
  makers_.push_back(maker);
  return living_makers_[process] = static_cast<int>(makers_.size()) - 1;
}

void SharedMemoryWatch::on_exit(pid_t process, ExitStatus status) {
  const auto ended = living_makers_.extract(process);
  if (!ended) return;
  Maker& maker = makers_[ended.mapped()];
  // SIGTERM is how a pool ends its workers in good order, and what they have made is then their parent's.
  maker.was_killed = status.signal != 0 && (status.signal != SIGTERM || maker.is_rank);
}

std::vector<SharedMemoryWatch::Leftover> SharedMemoryWatch::remove_leftovers() {
  std::vector<Leftover> found;
  for (MadeMemory::Leftover& leftover : made_.remove()) {
    bool was_killed = false;
    for (std::optional<int> maker = leftover.owner; maker; maker = makers_[*maker].parent)
      was_killed = was_killed || makers_[*maker].was_killed;
    found.push_back({makers_[leftover.owner].tree, std::move(leftover.what), was_killed});
  }
  return found;
}

}  // namespace derail
