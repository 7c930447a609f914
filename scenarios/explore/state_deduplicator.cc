#include "derail/scenarios/explore/state_deduplicator.h"
#include "derail/core/glob.h"
#include "derail/core/paths.h"
#include "derail/core/storage_paths.h"
#include "derail/scenarios/engine/outputs.h"

#include <algorithm>

namespace derail {
namespace {

constexpr size_t most_views = 16;

enum class Counted { nothing, name, all };

// Folders and links always count in full.
uint64_t fingerprint_of(const CrashListing& listing,
                        const std::function<Counted(const std::string&)>& counts) {
  uint64_t sum = 0;
  for (const auto& [path, entry] : listing) {
    const Counted part = entry.kind == DiskNode::Kind::file ? counts(path) : Counted::all;
    if (part != Counted::nothing)
      sum += digest_of(path, (part == Counted::all ? entry.digest : 0) + static_cast<uint64_t>(entry.kind));
  }
  return sum;
}

uint64_t fingerprint_with(Counted part, const CrashListing& listing) {
  return fingerprint_of(listing, [&](const std::string&) { return part; });
}

uint64_t fingerprint_without(const std::set<std::string>& ignored, const CrashListing& listing) {
  return fingerprint_of(listing, [&](const std::string& path) {
    return ignored.contains(path) ? Counted::name : Counted::all;
  });
}

bool is_name_seen(const NamesSeen& names, const std::string& file) {
  if (names.looked_up.contains(file) || names.listed.contains(file.substr(0, file.rfind('/')))) return true;
  for (std::string above = file; !above.empty(); above.resize(above.rfind('/'))) {
    if (names.moved.contains(above)) return true;
  }
  return false;
}

// A trial that has rejoined another would have gone on to look at what that one did.
void add_later_looks(const FilesIgnored& later, std::set<std::string>& ignored, NamesSeen& names) {
  for (const std::string& path : later.opened) {
    if (!names.overwritten.contains(path)) ignored.erase(path);
  }
  for (const NamesSeen& more : later.names) {
    for (const auto kind : {&NamesSeen::looked_up, &NamesSeen::listed, &NamesSeen::moved})
      (names.*kind).insert((more.*kind).begin(), (more.*kind).end());
  }
}

}  // namespace

StateDeduplicator::Key StateDeduplicator::key_of(const Trial& trial, uint64_t fingerprint) const {
  const Timeline& timeline = *trial.timeline;
  const auto& roles = baseline_.scenario.job.roles;
  const bool falls_back =
      std::ranges::any_of(roles, [](const Role& role) { return role.has_own_resume(); }) &&
      !has_saved(timeline, trial.cut);
  const std::optional<int64_t> step =
      baseline_.scenario.expect.max_lost_steps ? timeline.steps[timeline.index_of(trial.cut)] : std::nullopt;
  // A job may go by its count of restarts, so some third attempts are always tried.
  const bool is_second_restore = timeline.attempt > 0 && timeline.is_between_saves(trial.cut);
  // The same files are right after one save and lose progress after the next.
  return {fingerprint, falls_back, trial.saves_before(), step, is_second_restore};
}

uint64_t StateDeduplicator::fingerprint_in(const View& view, const CrashListing& listing) const {
  bool leaves_litter = false;
  const uint64_t seen = fingerprint_of(listing, [&](const std::string& file) {
    const bool is_overwritten = view.names.overwritten.contains(file);
    const bool is_unseen =
        is_overwritten ? listing.at(file).can_be_replaced : !is_name_seen(view.names, file);
    if (!is_unseen ||
        std::ranges::any_of(named_places_, [&](const Path& place) { return is_within_match(file, place); }))
      return view.ignored.contains(file) ? Counted::name : Counted::all;
    leaves_litter = leaves_litter ||
                    (!is_overwritten && !baseline_.clean.layout->final_shapes.contains(
                                            PathShape(view.trial->timeline->journal.name_of(file)).shape));
    return Counted::nothing;
  });
  return seen + (leaves_litter ? 1 : 0);
}

const Trial* StateDeduplicator::find(const Trial& trial, bool may_rejoin) const {
  if (trial.live || trial.needs_real_kill || !trial.journal_title.empty()) return nullptr;
  const CrashListing listing = list_crash_state(*trial.timeline, trial.cut);
  const auto same = states_.find(key_of(trial, fingerprint_with(Counted::all, listing)));
  if (same != states_.end() && same->second != &trial) return same->second;
  const auto stands_in = [&](const Trial* other) {
    return other != &trial && (may_rejoin || other->rejoined == nullptr);
  };
  if (const auto alike = by_names_.find(key_of(trial, fingerprint_with(Counted::name, listing)));
      alike != by_names_.end()) {
    for (const auto& [ignored, tried] : alike->second) {
      const auto found = tried.find(fingerprint_without(ignored, listing));
      if (found != tried.end() && stands_in(found->second)) return found->second;
    }
  }
  if (const auto alike = by_folders_.find(key_of(trial, fingerprint_with(Counted::nothing, listing)));
      alike != by_folders_.end()) {
    for (const View& view : alike->second) {
      if (stands_in(view.trial) && fingerprint_in(view, listing) == view.fingerprint) return view.trial;
    }
  }
  return nullptr;
}

void StateDeduplicator::note_start(const Trial& trial) {
  if (trial.live || trial.needs_real_kill) return;
  states_.try_emplace(
      key_of(trial, fingerprint_with(Counted::all, list_crash_state(*trial.timeline, trial.cut))), &trial);
}

void StateDeduplicator::learn_from(const Trial& trial) {
  if (trial.live || trial.needs_real_kill) return;
  const FilesIgnored& looks = trial.result.looks;
  View view{
      &trial, {looks.files.begin(), looks.files.end()}, looks.names.empty() ? NamesSeen() : looks.names[0]};
  const FilesIgnored& later = trial.rejoined != nullptr ? trial.rejoined->result.looks : looks;
  if (trial.rejoined != nullptr) add_later_looks(later, view.ignored, view.names);
  const CrashListing listing = list_crash_state(*trial.timeline, trial.cut);
  if (!view.ignored.empty())
    by_names_[key_of(trial, fingerprint_with(Counted::name, listing))][view.ignored].emplace(
        fingerprint_without(view.ignored, listing), &trial);
  // On a mount, a call may be answered from a cache or be led elsewhere.
  if (looks.names.empty() || later.names.empty() || !baseline_.scenario.job.storage.is_local()) return;
  view.fingerprint = fingerprint_in(view, listing);
  std::deque<View>& views = by_folders_[key_of(trial, fingerprint_with(Counted::nothing, listing))];
  views.push_front(std::move(view));
  if (views.size() > most_views) views.pop_back();
}

std::vector<Path> places_named_in(const Scenario& scenario, const Workspace& workspace) {
  std::vector<std::string> paths = compared_paths(scenario.job);
  const ExpectedFiles& expected = scenario.expect.files;
  for (const auto* list : {&expected.present, &expected.absent})
    paths.insert(paths.end(), list->begin(), list->end());
  for (const Role& role : scenario.job.roles) {
    for (const Command* command : {&role.resume_command, &role.resume_with}) {
      for (const std::string& word : *command)
        replace_newest(word, [&](const std::string& glob) { return paths.emplace_back(glob); });
    }
  }
  std::vector<Path> places = workspace.resolve_all(paths);
  places.push_back(buckets_folder(workspace.folder()));
  return places;
}

}  // namespace derail
