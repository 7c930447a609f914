#include "derail/scenarios/engine/side_files.h"

#include <algorithm>

#include "derail/core/glob.h"
#include "derail/core/paths.h"

namespace derail {
namespace {

constexpr size_t most_calls = 100'000;

bool goes_on_writing(const FileCalled& call) { return call.op == FileOp::write && call.request.empty(); }

}  // namespace

bool is_compared(const std::string& name, const Job& job) {
  const auto holds_it = [&](const std::string& output) {
    return is_within_match(name, normalized(newest_glob_in(output).value_or(output)));
  };
  return std::ranges::any_of(job.outputs, holds_it) || std::ranges::any_of(job.state_outputs, holds_it);
}

void SideFiles::Files::follow(const FileCalled& call) {
  all.follow(call);
  written.follow(call);
}

// A warm start has made its libraries' temporary files and caches ahead.
std::multiset<std::string> SideFiles::Files::entries() const {
  std::multiset<std::string> globs = all.entries();
  std::erase_if(globs, [](const std::string& glob) { return glob.starts_with('$'); });
  return globs;
}

SideFiles::SideFiles(const FileDigests& crash_state, const SaveTracker::Rules& rules, const Job& job)
    : crash_state_(crash_state), rules_(rules), job_(job) {}

void SideFiles::follow(const FileCalled& call, bool is_on_checkpoints) {
  if (call.op == FileOp::read || call.op == FileOp::link || call.op == FileOp::rename)
    used_.insert(call.path);
  if (call.op == FileOp::link && call.destination.empty()) links_.insert(call.digest);
  if (call.op != FileOp::read && call.op != FileOp::sync) {
    now_.follow(call);
    keep(call);
  }
  checkpoint_calls_ += is_on_checkpoints ? 1 : 0;
}

// The lines of a log become one write.
void SideFiles::keep(const FileCalled& call) {
  if (calls_.size() >= most_calls) return;
  for (auto last = calls_.rbegin(); last != calls_.rend(); ++last) {
    if (!goes_on_writing(call) || !goes_on_writing(last->call) || last->checkpoint_calls != checkpoint_calls_)
      break;
    if (last->call.path != call.path) continue;
    last->call.digest += call.digest;
    return;
  }
  calls_.push_back({call, checkpoint_calls_});
}

bool SideFiles::is_used(const std::string& name) const {
  for (Path path = name; path.has_relative_path(); path = path.parent_path()) {
    if (used_.contains(path)) return true;
  }
  return is_compared(name, job_);
}

bool SideFiles::is_in(const SideState& state) const {
  SaveDigests written;
  for (const auto& [name, digest] : now_.written.written_beside_saves())
    written.emplace(rules_.normalizer.glob_of({.path = name}), digest);
  return std::ranges::includes(written, state.written) && now_.entries() == state.entries;
}

std::optional<SideState> SideFiles::state_after(const History& history, size_t event) const {
  const auto is_a_call = [](const Event& one) { return std::holds_alternative<FileCalled>(one.data); };
  const size_t until =
      checkpoint_calls_ - std::count_if(history.events.begin() + static_cast<ptrdiff_t>(event) + 1,
                                        history.events.end(), is_a_call);
  if (calls_.size() >= most_calls && calls_.back().checkpoint_calls < until) return std::nullopt;
  Files files = at_start();
  for (const Call& call : calls_) {
    if (call.checkpoint_calls < until) files.follow(call.call);
  }
  SideState state{files.entries()};
  for (const auto& [name, digest] : files.written.written_beside_saves()) {
    if (is_used(name) || links_.contains(digest))
      state.written.emplace(rules_.normalizer.glob_of({.path = name}), digest);
  }
  return state;
}

}  // namespace derail
