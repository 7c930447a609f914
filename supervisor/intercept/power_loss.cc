// The part of the FileWatch that carries a power loss out, and knows which files on a mount it would take.
#include "derail/checkpoint/storage/rebuild.h"
#include "derail/supervisor/intercept/file_watch.h"

namespace derail {

// Files are also closed by dup2 and by an exit, so this looks at the file descriptors rather than at the
// calls.
void FileWatch::look_for_closed_files() {
  std::erase_if(open_on_mount_, [&](const auto& file) {
    if (has_lost_power_ || journal_recorder_.node_behind(file.second.descriptor) == file.first) return false;
    closed_on_mount_.push_back(file.first);
    return true;
  });
}

bool FileWatch::closes_a_file_on_mount(NodeId node, const DecodedCall& call) {
  look_for_closed_files();
  const auto file = open_on_mount_.find(node);
  return file != open_on_mount_.end() &&
         file->second.descriptor == descriptor_link(tracer_.process_of(call.thread), call.fd);
}

void FileWatch::note_closed_files(const DecodedCall& call, int fd, FileOperation& operation) {
  if (mount_rules_.publishing == MountRules::Publishing::at_once || operation.call.op == FileOp::read ||
      has_lost_power_)
    return;
  if (call.kind == CallKind::open && open_on_mount_.erase(operation.node) > 0)
    closed_on_mount_.push_back(operation.node);
  look_for_closed_files();
  // A move from the job's own folder counts as one within the mount, where the file would have been closed.
  if (!operation.call.destination.empty() && operation.is_on_checkpoints &&
      !journal_recorder_.operation_on(FileOp::read, workspace_.folder() / operation.call.path)
           .is_on_checkpoints) {
    for (const Path& file : files_below(workspace_.folder() / operation.call.destination)) {
      if (const NodeId node = journal_recorder_.node_behind(file); node != no_node)
        closed_on_mount_.push_back(node);
    }
  }
  operation.closed = std::exchange(closed_on_mount_, {});
  if (operation.call.op == FileOp::sync && mount_rules_.publishing != MountRules::Publishing::at_close)
    open_on_mount_.erase(operation.node);
  if (operation.is_on_checkpoints && (!operation.data.empty() || operation.call.op == FileOp::create) &&
      !call.is_on_names())
    open_on_mount_[operation.node] = {descriptor_link(tracer_.process_of(call.thread), fd), operation.call};
}

// A save that has a file open is not complete, whatever has been written to that.
void FileWatch::before_power_loss() {
  look_for_closed_files();
  has_lost_power_ = true;
  for (const auto& [node, file] : open_on_mount_) {
    FileOperation unfinished{.call = file.last_change, .node = node, .is_on_checkpoints = true};
    std::tie(unfinished.call.op, unfinished.call.is_open) = std::pair(FileOp::write, false);
    calls_.add(unfinished, true);
  }
}

void FileWatch::carry_out_power_loss(const Fault& fault) {
  report_blind_spots();
  const Journal& journal = journal_recorder_.journal();
  const size_t count = journal.operations.size();
  journal_recorder_.add({.call = {FileOp::close}, .closed = std::exchange(closed_on_mount_, {})});
  has_lost_power_ = false;
  rebuild(journal, state_at(journal, {count}),
          state_at(journal, {count, std::nullopt, fault.lose, fault.path}));
  journal_recorder_.restart();
  mapped_.clear();
}

}  // namespace derail
