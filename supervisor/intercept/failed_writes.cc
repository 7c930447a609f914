#include "derail/supervisor/intercept/failed_writes.h"

#include <algorithm>

#include "derail/core/text.h"

namespace derail {
namespace {

constexpr uint64_t enough_bytes = 256;

// Empty for a write that takes its bytes from another file.
std::string first_bytes(const DecodedCall& call) {
  std::array<uint64_t, 2> buffer = {call.address, call.length};
  if (call.kind != CallKind::write || call.address == 0 ||
      (call.has_iovecs && !read_memory(call.thread, call.address, buffer.data(), sizeof(buffer))))
    return "";
  std::string bytes(std::min(buffer[1], enough_bytes), '\0');
  return read_memory(call.thread, buffer[0], bytes.data(), bytes.size()) ? bytes : "";
}

std::string bare_name_of(const Path& path) { return without_numbers(path.filename().native()); }

}  // namespace

void FailedWrites::on_refused(const FileOperation& request) {
  has_refused_ = true;
  has_refused_a_save_ = has_refused_a_save_ || request.is_on_checkpoints;
  if (request.is_on_checkpoints) refused_names_.insert(bare_name_of(request.call.path));
}

void FailedWrites::on_refused(const DecodedCall& call, const PlannedCall& planned) {
  on_refused(planned.operation);
  if (planned.operation.call.op == FileOp::rename) refused_.insert(planned.operation.node);
  if (planned.operation.call.op != FileOp::write) return;
  const std::string& bytes = incomplete_.try_emplace(planned.operation.node, first_bytes(call)).first->second;
  if (planned.operation.is_on_checkpoints && bytes.size() == enough_bytes) refused_bytes_.insert(bytes);
}

// The job may try the write that failed again, also in another folder.
void FailedWrites::on_let_through(const DecodedCall& call, const PlannedCall& planned) {
  const FileOperation& operation = planned.operation;
  if (has_refused_a_save_ && operation.call.op == FileOp::write && !operation.is_on_checkpoints &&
      !operation.is_on_outputs && !operation.call.path.starts_with("$TMPDIR") &&
      (refused_names_.contains(bare_name_of(operation.call.path)) ||
       refused_bytes_.contains(first_bytes(call))))
    saved_elsewhere_ = operation.call.path;
  if (operation.call.op == FileOp::rename && operation.call.path == saved_elsewhere_)
    saved_elsewhere_ =
        operation.is_on_checkpoints || operation.is_on_outputs ? "" : operation.call.destination;
  if (planned.operation.call.op == FileOp::rename) refused_.erase(planned.operation.node);
  const auto failed = incomplete_.find(planned.operation.node);
  if (failed != incomplete_.end() && !failed->second.empty() && failed->second == first_bytes(call))
    incomplete_.erase(failed);
}

std::optional<LeftUnwritten> FailedWrites::take_summary(const JournalRecorder& files, const CallLog& calls) {
  if (!std::exchange(has_refused_, false)) return std::nullopt;
  LeftUnwritten left{.saved_elsewhere = std::exchange(saved_elsewhere_, "")};
  const std::vector<Path> places = files.checkpoints();
  const bool has_a_checkpoint = std::ranges::any_of(places, [&](const Path& place) {
    const std::vector<Path> below = files_below(place);
    return std::ranges::any_of(below, [&](const Path& file) {
      const NodeId node = files.node_behind(file);
      std::error_code error;
      return std::filesystem::file_size(file, error) > 0 && !incomplete_.contains(node) &&
             !refused_.contains(node) && !calls.is_log(node) && !calls.is_from_start_up(node);
    });
  });
  const auto add_incomplete = [&](const Path& place, std::vector<std::string>& problems,
                                  std::vector<std::string>& undecided) {
    for (const Path& file : files_below(place)) {
      const NodeId node = files.node_behind(file);
      if (!incomplete_.contains(node) || calls.is_log(node)) continue;
      const auto holds = [&](const Path& folder) { return is_within(file, folder); };
      const std::string name = files.journal().name_of(file);
      if (has_a_checkpoint && file != place && std::ranges::any_of(places, holds))
        undecided.push_back(name);
      else
        problems.push_back(name + " is incomplete");
    }
  };
  for (const Path& place : places) add_incomplete(place, left.checkpoints, left.among_checkpoints);
  if (std::exchange(has_refused_a_save_, false) && !has_a_checkpoint && left.checkpoints.empty())
    left.checkpoints.emplace_back("it has left no checkpoint");
  refused_.clear();
  refused_names_.clear();
  refused_bytes_.clear();
  for (const Path& place : files.outputs()) {
    add_incomplete(place, left.outputs, left.among_outputs);
    if (files_below(place).empty()) left.outputs.push_back(files.journal().name_of(place) + " is missing");
  }
  incomplete_.clear();
  return left;
}

}  // namespace derail
