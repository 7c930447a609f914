#include "derail/supervisor/intercept/journal_recorder.h"

#include <fmt/core.h>
#include <linux/falloc.h>
#include <linux/fs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>

#include "derail/checkpoint/storage/disk_state.h"
#include "derail/core/error.h"
#include "derail/core/glob.h"
#include "derail/core/paths.h"
#include "derail/core/storage_paths.h"
#include "derail/supervisor/process/proc.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

constexpr size_t most_remembered_elsewhere = 1000;
constexpr uint64_t rwf_noappend = 0x20;  // Newer than Debian 12's headers.

bool is_within_any(const Path& path, const std::vector<Path>& places) {
  return std::ranges::any_of(places, [&](const Path& place) { return is_within_match(path, place); });
}

bool is_journalled_kind(uint32_t mode) { return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode); }

std::vector<Path> children_of(const Path& folder) {
  std::vector<Path> children;
  std::error_code error;
  if (!fs::is_directory(fs::symlink_status(folder, error))) return children;
  for (const auto& entry : fs::directory_iterator(folder, error)) children.push_back(entry.path());
  return children;
}

}  // namespace

FileRange pages_of(uint64_t offset, uint64_t size) {
  const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  return {offset / page * page, (offset + size + page - 1) / page * page};
}

JournalRecorder::JournalRecorder(const Job& job, const Workspace& workspace, const Path& bytes,
                                 const RunOptions& options)
    : workspace_(workspace),
      job_(job),
      is_learning_(options.is_learning),
      checkpoints_(workspace.resolve_all(job.checkpoints)),
      outputs_(workspace.resolve_all(job.outputs)),
      bytes_(bytes, options) {
  for (const std::string& path : job.state_outputs) outputs_.push_back(workspace.resolve(path));
  journal_ = {workspace.folder(), workspace.temporary_folder(), bytes};
  places_ = {journal_.temporary.empty() ? journal_.folder : journal_.folder.parent_path()};
  if (!journal_.temporary.empty()) places_.push_back(journal_.temporary);
  for (const auto* owned : {&checkpoints_, &outputs_}) {
    for (const Path& path : *owned) {
      if (!is_within_any(path, places_)) places_.push_back(path);
    }
  }
  start();
}

void JournalRecorder::restart() {
  bytes_.forget_built_files();
  start();
}

void JournalRecorder::start() {
  journal_ = {.folder = journal_.folder,
              .temporary = journal_.temporary,
              .bytes = journal_.bytes,
              .storage = job_.storage.kind,
              .shared_bytes = bytes_.shared_file()};
  nodes_.clear();
  sizes_.clear();
  known_names_.clear();
  spliced_.clear();
  new_modes_.clear();
  new_times_.clear();
  failed_syncs_.clear();
  started_ = wall_time();
  // A request is seen only once it has replaced or removed what was there.
  if (keeps_operations() && workspace_.has_buckets()) adopt(buckets_folder(journal_.folder), true);
}

std::vector<Path> JournalRecorder::checkpoints() const {
  std::vector<Path> entries = workspace_.matches(job_.checkpoints);
  for (const int node : job_.storage.is_local() ? std::vector<int>() : nodes_with_files(journal_.folder)) {
    for (const std::string& place : job_.checkpoints) {
      for (Path& entry : workspace_.matches(place, path_on_node("/", node, journal_.folder)))
        entries.push_back(std::move(entry));
    }
  }
  return entries;
}

std::vector<Path> JournalRecorder::outputs() const {
  std::vector<Path> entries;
  for (const auto* list : {&job_.outputs, &job_.state_outputs}) {
    for (const std::string& path : *list) {
      const Path newest = newest_among(workspace_.matches(path));
      entries.push_back(newest.empty() ? workspace_.resolve(path) : newest);
    }
  }
  return entries;
}

std::vector<Path> JournalRecorder::owned_entries() const {
  std::vector<Path> entries = checkpoints();
  for (Path& output : outputs()) entries.push_back(std::move(output));
  return entries;
}

void JournalRecorder::adopt_owned_paths() {
  for (const Path& path : owned_entries()) adopt(path, true);
}

std::optional<JournalRecorder::FileStatus> JournalRecorder::status_of(const Path& path, bool follow) {
  struct statx found {};
  if (statx(AT_FDCWD, path.c_str(), follow ? 0 : AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME,
            &found) < 0)
    return std::nullopt;
  const auto time = [](statx_timestamp stamp) { return nanoseconds_of({stamp.tv_sec, stamp.tv_nsec}); };
  return FileStatus{{makedev(found.stx_dev_major, found.stx_dev_minor), found.stx_ino,
                     (found.stx_mask & STATX_BTIME) != 0 ? time(found.stx_btime) : 0},
                    found.stx_mode,
                    found.stx_size,
                    found.stx_nlink,
                    time(found.stx_mtime),
                    time(found.stx_ctime)};
}

bool JournalRecorder::is_watched(const Path& path) const {
  return !path.empty() && is_within_any(path, places_);
}

NodeId JournalRecorder::node_behind(const Path& link) const {
  const auto status = status_of(link, true);
  const auto found = status && S_ISREG(status->mode) ? nodes_.find(status->identity) : nodes_.end();
  return found == nodes_.end() ? no_node : found->second;
}

FileOperation JournalRecorder::operation_on(FileOp op, const Path& on_disk,
                                            const Path& destination_on_disk) const {
  const Path path = without_node(on_disk, journal_.folder);
  const Path destination = without_node(destination_on_disk, journal_.folder);
  FileOperation operation{
      {op, journal_.name_of(path), destination.empty() ? "" : journal_.name_of(destination)}};
  const auto touches = [&](const std::vector<Path>& places) {
    // Making or syncing a folder on the way there counts too.
    return is_within_any(path, places) || (!destination.empty() && is_within_any(destination, places)) ||
           std::ranges::any_of(places, [&](const Path& place) {
             return path != journal_.folder && is_watched(path) && leads_to_match(path, place);
           });
  };
  // A checkpoint's name may be in the job's own folder.
  const bool syncs_their_folder = op == FileOp::sync && path == journal_.folder && !checkpoints_.empty();
  operation.is_on_checkpoints =
      syncs_their_folder || touches(checkpoints_) || (is_learning_ && touches({places_[0]}));
  operation.call.is_on_checkpoints = operation.is_on_checkpoints;
  operation.is_on_outputs = touches(outputs_);
  return operation;
}

void JournalRecorder::note_unfollowed(const Path& path) {
  if (unfollowed_.empty() && (is_within_any(path, checkpoints_) || is_within_any(path, outputs_)))
    unfollowed_ = journal_.name_of(path);
}

NodeId JournalRecorder::new_node(const Path& path, const FileStatus& status) {
  DiskNode& node = journal_.nodes.emplace_back(DiskNode{.mode = status.mode & ALLPERMS});
  if (S_ISDIR(status.mode)) node.kind = DiskNode::Kind::folder;
  if (S_ISLNK(status.mode)) node = {DiskNode::Kind::link, 0, path_behind(path)};
  sizes_.push_back(0);
  return nodes_[status.identity] = static_cast<NodeId>(journal_.nodes.size() - 1);
}

DataChange JournalRecorder::store(int file, NodeId node, uint64_t offset, uint64_t size) {
  sizes_[node] = std::max(sizes_[node], offset + size);
  return bytes_.store(file, node, offset, size);
}

void JournalRecorder::store_whole(const Path& path, NodeId node, FileOperation& operation) {
  if (journal_.nodes[node].kind != DiskNode::Kind::file) return;
  // What was there at the start has no call, and needs no digest of its own.
  const bool is_read = keeps_operations() || !operation.call.path.empty();
  const ScopedFd file(is_read ? open(path.c_str(), O_RDONLY | O_CLOEXEC) : -1);
  const uint64_t size = status_of(path, true).value_or(FileStatus{}).size;
  if (size > 0) operation.data.push_back(store(file.get(), node, 0, size));
  if (std::exchange(sizes_[node], size) > size) operation.data.push_back({node, true, size});
}

void JournalRecorder::give_name(const Path& path, NodeId node, FileOperation& operation) {
  const NodeId folder = adopt(path.parent_path());
  if (folder == no_node) return;
  known_names_.emplace(folder, path.filename());
  operation.names.push_back({folder, path.filename(), node});
}

// An entry joins the journal just before the job first changes it, as something that was there at the start.
NodeId JournalRecorder::adopt(const Path& path, bool with_children) {
  const auto status = status_of(path);
  if (!status || !is_journalled_kind(status->mode)) return no_node;
  const bool is_known = nodes_.contains(status->identity);
  const NodeId node = is_known ? nodes_[status->identity] : new_node(path, *status);
  if (!is_watched(path) || path == places_[0] || path == journal_.temporary) {
    journal_.nodes[node].root = path;
  } else if ((!is_known || !S_ISDIR(status->mode)) &&
             !known_names_.contains({adopt(path.parent_path()), path.filename()})) {
    FileOperation found{.node = node, .modified = status->modified};
    give_name(path, node, found);
    if (auto built = is_known ? std::nullopt : bytes_.built_content_of(path, node)) {
      found.data = std::move(*built);
      sizes_[node] = status->size;
    } else if (!is_known) {
      store_whole(path, node, found);
    }
    // A new owner, as SQLite gives its journal, matters only if the files are to be rebuilt.
    const auto changed = journal_.bytes.empty() ? status->modified : status->changed;
    if (!is_known && S_ISREG(status->mode) && changed > started_) note_unfollowed(path);
    journal_.found.push_back(std::move(found));
  }
  for (const Path& child : with_children ? children_of(path) : std::vector<Path>()) adopt(child, true);
  return node;
}

// What was staged elsewhere appears all at once, and is as durable as it was made there.
NodeId JournalRecorder::import(const Path& path, FileOperation& operation) {
  const auto status = status_of(path);
  if (!status || !is_journalled_kind(status->mode)) return no_node;
  const NodeId node = new_node(path, *status);
  give_name(path, node, operation);
  store_whole(path, node, operation);
  const auto synced = synced_elsewhere_.find(status->identity);
  if (status->modified < started_ - Duration(std::chrono::seconds(1)).count() ||
      (synced != synced_elsewhere_.end() && synced->second == status->modified))
    operation.synced.push_back(node);
  for (const Path& child : children_of(path)) import(child, operation);
  return node;
}

void JournalRecorder::check_size(const Path& path, NodeId node, const Path& name) {
  if (node == no_node || journal_.nodes[node].kind != DiskNode::Kind::file || spliced_.contains(node)) return;
  const auto status = status_of(path, true);
  if (status && status->size != sizes_[node]) note_unfollowed(name);
}

std::optional<PlannedCall> JournalRecorder::plan_open(const DecodedCall& call) {
  const Path path = workspace_.path_in_copy(call.path.resolved((call.flags & O_NOFOLLOW) == 0));
  const bool writes = (call.flags & O_ACCMODE) != O_RDONLY;
  const auto status = status_of(path);
  const bool is_nameless = (call.flags & O_TMPFILE) == O_TMPFILE;
  // Two trials would not fit on one accelerator.
  if (status && S_ISCHR(status->mode) && (path.native().starts_with("/dev/nvidia") || path == "/dev/kfd"))
    written_elsewhere_.insert(path);
  if ((call.flags & O_PATH) != 0 || (status && !S_ISREG(status->mode) && !is_nameless)) return std::nullopt;
  if (!is_watched(path)) {
    if (is_learning_ && !writes) {
      if (status) inputs_.note(path);
      inputs_.note(path_behind(proc::path(call.thread, "exe")));
    }
    const bool is_ours = is_within(path, workspace_.store());
    if (writes && !is_nameless && !path.empty() && !is_ours &&
        written_elsewhere_.size() < most_remembered_elsewhere)
      written_elsewhere_.insert(path);
    return std::nullopt;
  }
  if (!status && (call.flags & O_CREAT) == 0) return std::nullopt;
  if (!status || is_nameless) return PlannedCall{operation_on(FileOp::create, path), path};
  if ((call.flags & O_CREAT) != 0 && (call.flags & O_EXCL) != 0) return std::nullopt;

  const bool empties = (call.flags & O_TRUNC) != 0;
  const NodeId node = writes || empties ? adopt(path) : node_behind(path);
  if (writes) check_size(path, node, path);
  if (!empties && (call.flags & O_ACCMODE) == O_WRONLY) return std::nullopt;
  PlannedCall planned{operation_on(empties ? FileOp::truncate : FileOp::read, path), path};
  planned.operation.call.is_open = empties;
  planned.operation.node = node;
  return planned;
}

std::optional<PlannedCall> JournalRecorder::plan_on_file(const DecodedCall& call) {
  const Path path = call.fd >= 0 ? descriptor_link(call.thread, call.fd) : call.path.resolved(true);
  NodeId node = node_behind(path);
  if (node == no_node && call.kind == CallKind::write) return std::nullopt;
  const Path name = workspace_.path_in_copy(call.fd >= 0 ? path_behind(path) : path);
  // The folder that holds an outside checkpoint is synced for that checkpoint's sake.
  const bool holds_a_place =
      std::ranges::any_of(places_, [&](const Path& place) { return place.parent_path() == name; });
  if (node == no_node && (is_watched(name) || holds_a_place)) node = adopt(name);
  if (node == no_node) {
    const auto status = call.kind == CallKind::sync ? status_of(path, true) : std::nullopt;
    if (status && keeps_operations()) synced_elsewhere_[status->identity] = status->modified;
    return std::nullopt;
  }
  check_size(path, node, name);
  if (call.may_block) spliced_.insert(node);
  const FileOp op = call.kind == CallKind::sync       ? FileOp::sync
                    : call.kind == CallKind::truncate ? FileOp::truncate
                                                      : FileOp::write;
  PlannedCall planned{operation_on(op, name), path};
  planned.operation.node = node;
  return planned;
}

std::optional<PlannedCall> JournalRecorder::plan_on_names(const DecodedCall& call) {
  const bool follows = call.kind == CallKind::link && (call.flags & (AT_SYMLINK_FOLLOW | AT_EMPTY_PATH)) != 0;
  const Path path = workspace_.path_in_copy(call.path.resolved(follows));
  const auto status = status_of(path, follows);
  if (call.kind == CallKind::mkdir || call.kind == CallKind::symlink) {
    if (status || !is_watched(path)) return std::nullopt;
    return PlannedCall{operation_on(call.kind == CallKind::mkdir ? FileOp::mkdir : FileOp::link, path), path};
  }
  if (!status || !is_journalled_kind(status->mode)) return std::nullopt;
  if (call.kind == CallKind::remove) {
    const bool is_folder = S_ISDIR(status->mode);
    std::error_code error;
    if (!is_watched(path) || is_folder != ((call.flags & AT_REMOVEDIR) != 0) ||
        (is_folder && !fs::is_empty(path, error)))
      return std::nullopt;
    PlannedCall planned{operation_on(FileOp::remove, path), path};
    check_size(path, planned.operation.node = adopt(path), path);
    return planned;
  }

  const Path destination = workspace_.path_in_copy(call.destination.resolved(false));
  if (destination.empty() || destination == path || (!is_watched(path) && !is_watched(destination)))
    return std::nullopt;
  if (call.kind == CallKind::link && (!is_watched(destination) || is_present(destination)))
    return std::nullopt;
  PlannedCall planned{
      operation_on(call.kind == CallKind::link ? FileOp::link : FileOp::rename, path, destination), path,
      destination};
  planned.operation.node = is_watched(path) ? adopt(path, true) : follows ? node_behind(path) : no_node;
  if (is_watched(destination)) planned.displaced = adopt(destination, true);
  check_size(path, planned.operation.node, destination);
  check_size(destination, planned.displaced, destination);
  return planned;
}

// The job's folder is a copy, and stands for the file system that the original is on.
bool JournalRecorder::is_on_file_system_of_checkpoints(const Path& link) const {
  const auto device_of = [](Path path) {
    while (!status_of(path, true) && path.has_relative_path()) path = path.parent_path();
    return std::get<0>(status_of(path, true).value_or(FileStatus{}).identity);
  };
  const Path& copy = places_[0];
  // The copy may cover the original.
  const auto device_standing_for = [&](const Path& name, const Path& path) {
    return device_of(!job_.source.empty() && is_within(name, copy) ? job_.source.parent_path() : path);
  };
  const uint64_t synced = device_standing_for(workspace_.path_in_copy(path_behind(link)), link);
  const std::vector<Path> places = checkpoints_.empty() ? std::vector{copy} : checkpoints_;
  return std::ranges::any_of(places,
                             [&](const Path& place) { return synced == device_standing_for(place, place); });
}

std::optional<PlannedCall> JournalRecorder::plan(const DecodedCall& call) {
  switch (call.kind) {
    case CallKind::open:
      return plan_open(call);
    case CallKind::write:
    case CallKind::reshape:
    case CallKind::truncate:
    case CallKind::sync:
      return plan_on_file(call);
    case CallKind::sync_all: {
      if (call.fd >= 0 && !is_on_file_system_of_checkpoints(descriptor_link(call.thread, call.fd)))
        return std::nullopt;
      PlannedCall planned{operation_on(FileOp::sync, journal_.folder)};
      planned.operation.syncs_all = true;
      return planned;
    }
    case CallKind::rename:
    case CallKind::link:
    case CallKind::symlink:
    case CallKind::remove:
    case CallKind::mkdir:
      return plan_on_names(call);
    default:
      return std::nullopt;
  }
}

void JournalRecorder::complete_write(const DecodedCall& call, PlannedCall& planned, uint64_t count) {
  FileOperation& operation = planned.operation;
  const uint64_t size = status_of(planned.path, true).value_or(FileStatus{}).size;
  if (call.kind == CallKind::reshape && call.offset && (call.flags & ~uint64_t{FALLOC_FL_KEEP_SIZE}) == 0) {
    operation.data.push_back({operation.node, true, sizes_[operation.node] = size});
    return;
  }
  if (call.kind == CallKind::reshape) return store_whole(planned.path, operation.node, operation);
  const DescriptorState state = descriptor_state(call.thread, call.fd);
  const bool appends =
      ((state.flags & O_APPEND) != 0 && (call.flags & rwf_noappend) == 0) || (call.flags & RWF_APPEND) != 0;
  const uint64_t end = appends ? size : call.offset ? *call.offset + count : state.position;
  const ScopedFd file(bytes_.have_digests() ? open(planned.path.c_str(), O_RDONLY | O_CLOEXEC) : -1);
  operation.data.push_back(store(file.get(), operation.node, end - std::min(end, count), count));
  if ((state.flags & O_DSYNC) == 0 && (call.flags & (RWF_DSYNC | RWF_SYNC)) == 0) return;
  operation.synced.push_back(operation.node);
  operation.synced_range = pages_of(operation.data.back().offset, count);
}

void JournalRecorder::complete_move(const DecodedCall& call, PlannedCall& planned) {
  FileOperation& operation = planned.operation;
  const bool is_exchange = call.kind == CallKind::rename && (call.flags & RENAME_EXCHANGE) != 0;
  const auto arrive = [&](const Path& path, NodeId node) {
    if (!is_watched(path)) return node;
    if (node == no_node) return import(path, operation);
    give_name(path, node, operation);
    return node;
  };
  // Renaming a file to another of its own names does nothing.
  if (call.kind == CallKind::rename && is_watched(planned.path) && !is_present(planned.path))
    give_name(planned.path, no_node, operation);
  if (is_exchange) arrive(planned.path, planned.displaced);
  operation.node = arrive(planned.destination, operation.node);
  planned.path = planned.destination;
}

void JournalRecorder::complete(const DecodedCall& call, PlannedCall& planned, int64_t result) {
  FileOperation& operation = planned.operation;
  const bool is_nameless = call.kind == CallKind::open && (call.flags & O_TMPFILE) == O_TMPFILE;
  if (is_nameless) planned.path = descriptor_link(call.thread, static_cast<int>(result));
  if (!planned.destination.empty()) complete_move(call, planned);
  const auto status = status_of(planned.path, is_nameless || call.fd >= 0);

  if (operation.call.op == FileOp::create || call.kind == CallKind::mkdir || call.kind == CallKind::symlink) {
    if (status) operation.node = new_node(planned.path, *status);
    if (status && !is_nameless) give_name(planned.path, operation.node, operation);
  } else if (operation.call.op == FileOp::write) {
    complete_write(call, planned, result);
  } else if (operation.call.op == FileOp::truncate && status && operation.node != no_node) {
    operation.data.push_back({operation.node, true, sizes_[operation.node] = status->size});
  } else if (operation.call.op == FileOp::sync && operation.node != no_node) {
    operation.synced.push_back(operation.node);
    // A folder above the checkpoints is shared, and each node has its own for the names in it.
    if (operation.call.node > 0 && status && S_ISDIR(status->mode)) {
      const Path folder = workspace_.path_in_copy(path_behind(planned.path));
      if (const NodeId own = adopt(path_on_node(folder, operation.call.node, journal_.folder));
          own != no_node)
        operation.synced.push_back(own);
    }
  } else if (operation.call.op == FileOp::remove) {
    give_name(planned.path, no_node, operation);
  }
  if (!status || (operation.node == no_node && operation.call.op != FileOp::read) ||
      operation.call.op == FileOp::sync)
    return;
  operation.modified = status->modified;
}

void JournalRecorder::complete_request(FileOperation& operation, const s3::Effect& effect) {
  for (const Path& path : effect.changed) {
    const auto status = status_of(path);
    const NodeId node = status ? new_node(path, *status) : no_node;
    give_name(path, node, operation);
    if (status) store_whole(path, node, operation);
  }
  operation.node = node_behind(effect.file);
  operation.modified = status_of(effect.file).value_or(FileStatus{}).modified;
}

void JournalRecorder::note_mode(const DecodedCall& call) {
  const Path& path = call.path.spelling();
  const NodeId node = keeps_operations() ? node_behind(path) : no_node;
  if (const auto status = status_of(path, true); status && node != no_node)
    new_modes_.emplace_back(node, status->mode & ALLPERMS);
}

void JournalRecorder::note_times(const DecodedCall& call) {
  if (!keeps_operations()) return;
  const bool follows = (call.flags & AT_SYMLINK_NOFOLLOW) == 0 || call.path.text().empty();
  const auto status = status_of(call.path.spelling(), follows);
  if (const auto known = status ? nodes_.find(status->identity) : nodes_.end(); known != nodes_.end())
    new_times_.push_back({known->second, status->modified, wall_time()});
}

void JournalRecorder::add(FileOperation operation) {
  operation.time = wall_time();
  operation.modes = std::exchange(new_modes_, {});
  operation.times = std::exchange(new_times_, {});
  operation.failed_syncs = std::exchange(failed_syncs_, {});
  if (operation.is_mapped) operation.modified = operation.time;
  if (keeps_operations()) journal_.operations.push_back(std::move(operation));
}

}  // namespace derail
