#include "derail/supervisor/intercept/shared_memory_watch.h"

#include <sys/stat.h>

#include <csignal>

namespace derail {
namespace {

std::pair<dev_t, ino_t> identity_of(const Path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? std::pair(status.st_dev, status.st_ino)
                                          : std::pair<dev_t, ino_t>();
}

// A job that replaces a file, as `sed -i` does, has made its inode but not the user's data in it.
std::set<Path> paths_to_keep(const std::vector<Path>& wanted) {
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
      filter_(trap_rules(for_shared_memory, {O_CREAT, O_TMPFILE})),
      folder_(identity_of(shared_memory_folder)),
      made_(workspace.root(), paths_to_keep(wanted)) {
  if (identity_of(workspace.folder()) == folder_) folder_ = {};  // Then its files are its results.
}

SharedMemoryWatch::~SharedMemoryWatch() { remove_leftovers(); }

Tracer::Next SharedMemoryWatch::on_call(const DecodedCall& call) {
  awaited_.erase(call.thread);
  if (call.kind == CallKind::make_segment) {
    awaited_[call.thread] = {true};
    return Tracer::Next::await_result;
  }
  const bool creates = (call.flags & O_CREAT) != 0 || (call.flags & O_TMPFILE) == O_TMPFILE;
  if ((call.trapped_for & for_shared_memory) == 0 || !creates || folder_.second == 0)
    return Tracer::Next::proceed;
  // With O_TMPFILE the path is the folder's, and the file may get a name later.
  const Path& path = call.path.spelling();
  const bool exists = is_present(path);
  if (identity_of(exists ? path : path.parent_path()) != folder_) return Tracer::Next::proceed;
  const Path new_file = exists ? Path() : shared_memory_folder / path.filename();
  if (!exists) made_.begin_making(new_file, maker_for(tracer_.process_of(call.thread)));
  awaited_[call.thread] = {false, new_file};
  return Tracer::Next::await_result;
}

void SharedMemoryWatch::on_result(pid_t thread, int64_t result) {
  const auto awaited = awaited_.extract(thread);
  if (!awaited) return;
  const auto& [is_system_v, new_file] = awaited.mapped();
  const pid_t process = tracer_.process_of(thread);
  if (result >= 0 && is_system_v) {
    made_.add_segment(static_cast<int>(result), process, maker_for(process));
  } else if (result >= 0) {
    const auto [device, inode] = identity_of(descriptor_link(thread, static_cast<int>(result)));
    if (device == folder_.first) made_.add_file(inode, maker_for(process));
  }
  if (!new_file.empty()) made_.end_making(new_file);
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
  for (SharedMemoryRegistry::Leftover& leftover : made_.remove()) {
    bool was_killed = false;
    for (std::optional<int> maker = leftover.owner; maker; maker = makers_[*maker].parent)
      was_killed = was_killed || makers_[*maker].was_killed;
    found.push_back({makers_[leftover.owner].tree, std::move(leftover.what), was_killed});
  }
  return found;
}

}  // namespace derail
