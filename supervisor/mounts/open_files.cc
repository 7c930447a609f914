#include "derail/supervisor/mounts/open_files.h"

#include "derail/supervisor/process/proc.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

// An exit or a dup2 closes a file too, so this asks the kernel.
bool has_open(pid_t process, const Path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && proc::inodes_open_for_writing(process).contains(status.st_ino);
}

uint64_t size_of(const Path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? status.st_size : 0;
}

}  // namespace

Path OpenFiles::copy_of(const Path& path, uint64_t size) {
  Path copy = scratch_ / std::to_string(snapshots_++);
  std::error_code error;
  fs::create_directories(scratch_);
  fs::copy_file(path, copy, error);
  fs::resize_file(copy, size, error);
  fs::last_write_time(copy, fs::last_write_time(path, error), error);
  return copy;
}

void OpenFiles::note_open(const MountAccess& access) {
  const Path& path = access.path;
  if (writer_on(access.node, path) != nullptr) return;
  Writer& writer = writers_[path][access.node];
  if (!writer.snapshot.empty()) remove_tree(writer.snapshot);
  const bool empties = (access.call.flags & O_TRUNC) != 0;
  writer = {access.node, access.process, empties ? 0 : size_of(path)};
  writer.is_new = !is_present(path) || is_hidden_from(access.node, path);
  if (rules_.holds_objects && empties && !writer.is_new) writer.snapshot = copy_of(path, size_of(path));
}

void OpenFiles::note_sync(const MountAccess& access) {
  Writer* writer = writer_on(access.node, access.path);
  if (writer == nullptr || rules_.publishing == MountRules::Publishing::at_close) return;
  if (!writer->snapshot.empty()) remove_tree(writer->snapshot);
  *writer = {.node = writer->node,
             .process = writer->process,
             .published = size_of(access.path),
             .was_synced = true};
}

void OpenFiles::note_close(const MountAccess& access) {
  const Writer* closing = writer_on(access.node, access.path);
  if (closing == nullptr || !closing->has_written || closing->was_overtaken) return;
  for (auto& [node, writer] : writers_[access.path]) writer.was_overtaken = node != access.node;
}

void OpenFiles::note_rename(const Path& from, const Path& to) {
  std::vector<Path> moved;
  for (auto file = writers_.lower_bound(from); file != writers_.end() && is_within(file->first, from); ++file)
    moved.push_back(file->first);
  for (const Path& path : moved) {
    auto writers = std::move(writers_.extract(path).mapped());
    writers_[normalized(to / path.lexically_relative(from))] = std::move(writers);
  }
}

OpenFiles::Writer* OpenFiles::writer_on(int node, const Path& path) {
  const auto file = writers_.find(path);
  if (file == writers_.end() || !file->second.contains(node)) return nullptr;
  Writer& writer = file->second.at(node);
  return has_open(writer.process, path) ? &writer : nullptr;
}

OpenFiles::Writer* OpenFiles::other_writer(int node, const Path& path) {
  const auto file = writers_.find(path);
  if (file == writers_.end() || writer_on(node, path) != nullptr) return nullptr;
  for (auto& [other, writer] : file->second) {
    if (other != node && has_open(writer.process, path)) return &writer;
  }
  return nullptr;
}

bool OpenFiles::is_hidden_from(int node, const Path& path) {
  const Writer* writer = rules_.holds_objects ? other_writer(node, path) : nullptr;
  return writer != nullptr && writer->is_new;
}

Path OpenFiles::seen_by(int node, const Path& path) {
  Writer* writer = other_writer(node, path);
  if (writer == nullptr) return path;
  if (rules_.holds_objects && writer->is_new) return {};
  if (writer->snapshot.empty() && size_of(path) > writer->published)
    writer->snapshot = copy_of(path, writer->published);
  return writer->snapshot.empty() ? path : writer->snapshot;
}

}  // namespace derail
