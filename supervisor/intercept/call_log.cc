#include "derail/supervisor/intercept/call_log.h"

#include <utility>

#include "derail/checkpoint/storage/disk_state.h"
#include "derail/inject/scratch.h"

namespace derail {
namespace {

constexpr size_t most_files_read = 20000;
constexpr int steps_of_a_log = 3;

// The same bytes at another offset make another file, and so does another size.
uint64_t digest_with_place(const DataChange& change) {
  return change.offset == 0 ? change.digest : digest_of(std::to_string(change.offset), change.digest);
}

}  // namespace

FileCalled CallLog::event_of(const FileOperation& operation, bool is_torn, const std::string& source) {
  const FileCall& call = operation.call;
  const bool is_at_open = call.is_open || (call.op == FileOp::write && opened_.erase(operation.node) > 0);
  FileCalled called{call.op,       call.path,        call.destination,
                    call.caller(), operation.thread, operation.is_in_background,
                    is_at_open,    is_torn};
  for (const DataChange& change : operation.data) {
    // An object's metadata count as a part of it. Those of an unfinished upload have its random id.
    const bool is_metadata = !call.request.empty() && change.node != operation.node;
    called.bytes += is_metadata ? 0 : change.size;
    called.digest += is_metadata && !call.is_open ? 0 : digest_with_place(change);
  }
  called.request = call.request;
  called.source = source;
  called.node = call.node;
  called.modified = operation.modified;
  if (call.op == FileOp::link && operation.node != no_node)
    called.digest += digest_of(journal_.nodes[operation.node].target, 0);
  return called;
}

void CallLog::pass_on_side_call(const FileOperation& operation) {
  const bool is_read = operation.call.op == FileOp::read;
  if (!is_read && operation.node != no_node) changed_.insert(operation.node);
  if (!operation.is_on_checkpoints &&
      (!is_read || (changed_.contains(operation.node) && read_aside_.insert(operation.call.path).second)))
    recorder_.pass_on_side_call(event_of(operation, false, ""));
}

void CallLog::note_readable(const FileCall& open) {
  if (options_.digest_writes && open.op != FileOp::read && read_aside_.insert(open.path).second)
    recorder_.pass_on_side_call({.op = FileOp::read, .path = open.path});
}

bool CallLog::add(const FileOperation& operation, bool is_torn, const std::string& source) {
  const FileCall& call = operation.call;
  if (call.op == FileOp::create || call.is_open) appends_.erase(operation.node);
  if (call.op == FileOp::write && !operation.is_in_background && !operation.is_mapped) {
    Appends& appends = appends_[operation.node];
    appends.steps += std::exchange(appends.last_step, steps_) != steps_ ? 1 : 0;
  }
  if (is_bytecode_cache(call.path)) return false;
  if (options_.digest_writes) pass_on_side_call(operation);
  if (!operation.is_on_checkpoints) return false;
  if (call.op != FileOp::read) most_changes_ = std::max(most_changes_, ++changes_);
  if (!unanswered_.empty() && unanswered_.erase(call.caller() + describe(call)) > 0) return false;
  const int reader = options_.is_learning && options_.first_attempt > 0 ? call.rank() : call.node;
  if (call.op == FileOp::read &&
      (read_.size() >= most_files_read || !read_.emplace(reader, call.path).second))
    return false;
  if (!options_.record_file_calls) return true;
  recorder_.record(event_of(operation, is_torn, source));
  return true;
}

void CallLog::end_attempt() {
  read_.clear();
  unanswered_.clear();
  appends_.clear();
  changes_ = 0;
}

bool CallLog::is_log(NodeId node) const {
  const auto found = appends_.find(node);
  return found != appends_.end() && found->second.steps >= steps_of_a_log;
}

bool CallLog::is_from_start_up(NodeId node) const {
  const auto found = appends_.find(node);
  return steps_ > 0 && found != appends_.end() && found->second.last_step == 0;
}

}  // namespace derail
