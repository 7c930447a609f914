// The part of the FileWatch that makes calls fail.
//
// NFS and quotas report a failed write only at the next sync or close, and the data is gone by then.
#include <unistd.h>

#include <algorithm>

#include "derail/supervisor/intercept/file_watch.h"

namespace derail {

const DiskFault* FileWatch::meet_disk_fault(const PendingSyscall& pending, DiskFault::Action action) {
  const FileCall& call = pending.planned->operation.call;
  const CallingTask task = task_of(pending.call.thread);
  DiskFault* met = find_disk_fault(task.disk_faults, action, call, !pending.due->before.empty());
  if (met != nullptr && !std::exchange(met->was_felt, true))
    recorder_.record(FaultFelt{met->number, task.who, describe(call), met->error});
  return met;
}

void FileWatch::refuse(const PendingSyscall& pending, const DiskFault& failure) {
  failed_writes_.on_refused(pending.call, *pending.planned);
  const FileOperation& operation = pending.planned->operation;
  if (operation.call.op == FileOp::sync && operation.node != no_node) {
    journal_recorder_.note_failed_sync(operation.node, operation.synced_range.value_or(FileRange()));
    if (failure.fault.drops_data) drop_unflushed(pending.call, operation);
  }
  pending.call.fail_with(failure.error);
  pending_.erase(pid_t{pending.call.thread});
}

void FileWatch::note_unflushed(pid_t thread, const FileOperation& operation) {
  const FileOp op = operation.call.op;
  if (op == FileOp::write && !operation.is_mapped) {
    Unflushed& unflushed = unflushed_[operation.node];
    unflushed.writer = tracer_.process_of(thread);
    for (const DataChange& change : operation.data) {
      unflushed.from = std::min(unflushed.from, change.offset);
      unflushed.bytes += change.size;
    }
  } else if ((op == FileOp::sync || op == FileOp::truncate) && unflushed_.contains(operation.node)) {
    unflushed_[operation.node] = {unflushed_[operation.node].writer};
  }
}

// Takes the second half of it, unless older data lies behind that.
void FileWatch::drop_unflushed(const DecodedCall& call, const FileOperation& operation) {
  const auto found = unflushed_.find(operation.node);
  if (found == unflushed_.end() || found->second.bytes == 0 || call.fd < 0) return;
  const Unflushed lost = std::exchange(found->second, {found->second.writer});
  const ScopedFd file(open(descriptor_link(call.thread, call.fd).c_str(), O_WRONLY | O_CLOEXEC));
  const off_t size = lseek(file.get(), 0, SEEK_END);
  if (size <= 0 || std::cmp_less(lost.from + lost.bytes, size) || std::cmp_greater(lost.from, size)) return;
  const DecodedCall own{getpid(), CallKind::truncate, file.get()};
  std::optional<PlannedCall> cut = journal_recorder_.plan(own);
  if (!cut || ftruncate(file.get(), (static_cast<off_t>(lost.from) + size) / 2) < 0) return;
  journal_recorder_.complete(own, *cut, 0);
  journal_recorder_.add(std::move(cut->operation));
  failed_writes_.on_data_lost(operation.node);
}

// Only the writer's first close after a write counts. It takes place even if it is to fail, as in Linux.
Tracer::Next FileWatch::on_close(const DecodedCall& call) {
  pending_.erase(call.thread);
  const Path link = descriptor_link(call.thread, call.fd);
  const NodeId node =
      unflushed_.empty() && open_on_mount_.empty() ? no_node : journal_recorder_.node_behind(link);
  const bool stores_it = closes_a_file_on_mount(node, call);
  const bool is_unflushed =
      unflushed_.contains(node) && unflushed_[node].writer == tracer_.process_of(call.thread);
  if ((!stores_it && !is_unflushed) || task_of(call.thread).is_abandoned) return Tracer::Next::proceed;
  FileOperation operation =
      journal_recorder_.operation_on(FileOp::close, workspace_.path_in_copy(path_behind(link)));
  operation.node = node;
  name_caller(call.thread, operation.call);
  const PendingSyscall closing{
      .call = call, .planned = PlannedCall{operation}, .due = triggers_.count(operation.call)};
  triggers_.fire(call.thread, operation.call, closing.due->before);
  const DiskFault* failure = meet_disk_fault(closing, DiskFault::Action::fail);
  if (failure != nullptr) {
    forced_errors_[call.thread] = failure->error;
    failed_writes_.on_refused(call, *closing.planned);
    if (failure->fault.drops_data && is_unflushed) drop_unflushed(call, operation);
  }
  unflushed_.erase(node);
  if (stores_it && !has_lost_power_ && open_on_mount_.erase(node) > 0) closed_on_mount_.push_back(node);
  triggers_.fire(call.thread, operation.call, closing.due->after);
  return failure != nullptr ? Tracer::Next::await_result : Tracer::Next::proceed;
}

void FileWatch::force_error(pid_t thread) {
  const auto failing = forced_errors_.extract(thread);
  std::optional<Registers> registers = failing ? Registers::of(thread) : std::nullopt;
  if (!registers) return;
  registers->set_result(-failing.mapped());
  registers->store(thread);
}

}  // namespace derail
