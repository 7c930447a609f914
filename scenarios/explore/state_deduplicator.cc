#include "derail/scenarios/explore/state_deduplicator.h"

#include <algorithm>

namespace derail {
namespace {

uint64_t fingerprint_of_names(const Journal& journal, const DiskState& state) {
  return fingerprint(journal, state, [](const Path&) { return true; });
}

uint64_t fingerprint_without(const Journal& journal, const DiskState& state, const std::set<Path>& ignored) {
  return fingerprint(journal, state, [&](const Path& path) { return ignored.contains(path); });
}

}  // namespace

StateDeduplicator::Key StateDeduplicator::key_of(const Trial& trial, uint64_t fingerprint) const {
  const Timeline& timeline = *trial.timeline;
  const auto& roles = baseline_.scenario.job.roles;
  const bool falls_back =
      std::ranges::any_of(roles, [](const Role& role) { return role.has_own_resume(); }) &&
      !has_saved(timeline, trial.cut);
  // The same files are right after one save and lose progress after the next.
  const size_t index = timeline.index_of(trial.cut);
  const auto is_done = [&](const Save& save) { return save.has_data && save.end <= trial.cut.operations; };
  const auto saves = std::ranges::count_if(timeline.saves, is_done);
  const std::optional<int64_t> step =
      baseline_.scenario.expect.max_lost_steps ? timeline.steps[index] : std::nullopt;
  return {timeline.attempt > 0 ? &timeline : nullptr, fingerprint, falls_back, saves, step};
}

const Trial* StateDeduplicator::find(const Trial& trial) {
  if (trial.live || trial.needs_real_kill) return nullptr;
  const Journal& journal = trial.timeline->journal;
  const DiskState state = state_at(journal, trial.cut);
  const Trial*& first = states_.try_emplace(key_of(trial, fingerprint(journal, state)), &trial).first->second;
  if (!trial.journal_title.empty()) return nullptr;
  if (first != &trial) return first;
  for (const auto& [ignored, tried] : by_names_[key_of(trial, fingerprint_of_names(journal, state))]) {
    const auto found = tried.find(fingerprint_without(journal, state, ignored));
    if (found != tried.end() && found->second != &trial) return first = found->second;
  }
  return nullptr;
}

void StateDeduplicator::learn_from(const Trial& trial) {
  const Ignored ignored(trial.result.ignored_files.begin(), trial.result.ignored_files.end());
  if (trial.live || ignored.empty()) return;
  const Journal& journal = trial.timeline->journal;
  const DiskState state = state_at(journal, trial.cut);
  by_names_[key_of(trial, fingerprint_of_names(journal, state))][ignored].emplace(
      fingerprint_without(journal, state, ignored), &trial);
}

void StateDeduplicator::note_origin(const Timeline& resumed, const Trial& origin) {
  states_[{&resumed, fingerprint(resumed.journal, state_at(resumed.journal, {})), false, 0, std::nullopt}] =
      &origin;
}

}  // namespace derail
