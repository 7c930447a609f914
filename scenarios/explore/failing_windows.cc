#include "derail/scenarios/explore/failing_windows.h"

#include <algorithm>

#include "derail/core/text.h"

namespace derail {
namespace {

// With fewer, a file of records that is safe after each whole one could look like one window.
constexpr int least_failures = 5;

bool fail_alike(const Trial& first, const Trial& second) {
  const Finding* one = first.result->error();
  const Finding* other = second.result->error();
  return one != nullptr && other != nullptr && one->kind == other->kind &&
         without_numbers(one->message) == without_numbers(other->message);
}

}  // namespace

std::optional<FailingWindows::File> FailingWindows::file_of(const Trial& trial) {
  if (!trial.is_plain_crash() || trial.needs_real_kill || !trial.is_at_a_call() ||
      trial.timeline->is_between_saves(trial.cut))
    return std::nullopt;
  const FileOperation& operation = trial.timeline->operation_of(trial.cut);
  if (operation.call.op != FileOp::write || !operation.call.request.empty()) return std::nullopt;
  return File{trial.timeline, operation.node, trial.saves_before()};
}

void FailingWindows::learn_from(const Trial& trial) {
  if (const auto file = file_of(trial)) files_[*file][{trial.cut.operations, trial.cut.bytes}] = &trial;
}

const Trial* FailingWindows::find(const Trial& trial) const {
  const auto file = file_of(trial);
  if (!file || !files_.contains(*file) || !trial.journal_title.empty()) return nullptr;
  const auto& tried = files_.at(*file);
  const auto after = tried.upper_bound({trial.cut.operations, trial.cut.bytes});
  if (after == tried.begin() || after == tried.end()) return nullptr;
  const Trial& before = *std::prev(after)->second;
  const auto has_failed = [](const auto& one) { return one.second->result->error() != nullptr; };
  const auto operations = trial.timeline->journal.operations.begin();
  const bool has_only_writes =
      std::all_of(operations + static_cast<ptrdiff_t>(before.cut.operations),
                  operations + static_cast<ptrdiff_t>(after->first.first),
                  [](const FileOperation& one) { return one.call.op == FileOp::write; });
  const bool is_window = std::ranges::count_if(tried, has_failed) >= least_failures &&
                         std::all_of(tried.begin(), std::prev(tried.end()), has_failed);
  return &before != &trial && is_window && has_only_writes && fail_alike(before, *after->second) ? &before
                                                                                                 : nullptr;
}

}  // namespace derail
