#include "derail/scenarios/explore/state_deduplicator.h"
#include "derail/core/glob.h"
#include "derail/core/paths.h"
#include "derail/core/storage_paths.h"
#include "derail/scenarios/engine/outputs.h"

#include <algorithm>

namespace derail {
namespace {

constexpr size_t most_views = 48;

enum class Counted { nothing, name, all };

// Links always count in full.
uint64_t fingerprint_of(const CrashListing& listing,
                        const std::function<Counted(const std::string&, const ListedEntry&)>& counts) {
  uint64_t sum = 0;
  std::vector<const CrashListing::value_type*> dated;
  for (const auto& listed : listing) {
    const auto& [path, entry] = listed;
    const Counted part = entry.kind == DiskNode::Kind::link ? Counted::all : counts(path, entry);
    if (part == Counted::nothing) continue;
    if (part == Counted::all) dated.push_back(&listed);
    const uint64_t content = entry.link_group + (part == Counted::all ? entry.digest : 0);
    sum += digest_of(path, content + (uint64_t{entry.mode} << 8U) + static_cast<uint64_t>(entry.kind));
  }
  return sum + digest_of_order(std::move(dated));
}

uint64_t fingerprint_with(Counted part, const CrashListing& listing) {
  return fingerprint_of(listing, [&](const std::string&, const ListedEntry&) { return part; });
}

uint64_t fingerprint_without(const std::set<std::string>& ignored, const CrashListing& listing) {
  return fingerprint_of(listing, [&](const std::string& path, const ListedEntry&) {
    return ignored.contains(path) ? Counted::name : Counted::all;
  });
}

bool is_within_one_of(const std::set<std::string>& folders, std::string_view path) {
  for (; !folders.empty() && !path.empty(); path = path.substr(0, path.rfind('/'))) {
    if (folders.contains(std::string(path))) return true;
  }
  return false;
}

bool is_name_seen(const NamesSeen& names, const std::string& entry) {
  return names.looked_up.contains(entry) || names.listed.contains(entry.substr(0, entry.rfind('/'))) ||
         is_within_one_of(names.moved, entry);
}

// A trial that has rejoined another would have gone on to look at what that one did.
void add_later_looks(const FilesIgnored& later, std::set<std::string>& ignored, NamesSeen& names) {
  const auto is_still_there = [&](const std::string& path) {
    return !is_within_one_of(names.discarded, path);
  };
  for (const std::string& path : later.opened) {
    if (!names.overwritten.contains(path) && is_still_there(path)) ignored.erase(path);
  }
  for (const NamesSeen& more : later.names) {
    for (const auto kind : {&NamesSeen::looked_up, &NamesSeen::listed, &NamesSeen::moved})
      std::ranges::copy_if(more.*kind, std::inserter(names.*kind, (names.*kind).end()), is_still_there);
    // What the other did there afterwards is not known.
    std::ranges::copy_if(more.discarded, std::inserter(names.moved, names.moved.end()), is_still_there);
  }
}

bool can_stand_in(const Trial& other, const Trial& trial, bool may_rejoin) {
  return &other != &trial && (may_rejoin || other.rejoined == nullptr);
}

}  // namespace

const CrashListing& StateDeduplicator::listing_of(const Trial& trial) const {
  if (const std::pair point(trial.timeline, trial.cut); std::exchange(listed_point_, point) != point) {
    listing_ = list_crash_state(*trial.timeline, trial.cut);
    named_times_.reset();
  }
  return listing_;
}

// derail picks the newest of these for the job, which need not look at the others.
uint64_t StateDeduplicator::named_times_of(const Trial& trial) const {
  const CrashListing& listing = listing_of(trial);
  if (named_times_) return *named_times_;
  std::vector<const CrashListing::value_type*> named;
  for (const auto& listed : listing) {
    if (is_in_a_named_place(listed.first)) named.push_back(&listed);
  }
  return named_times_.emplace(digest_of_order(std::move(named)));
}

bool StateDeduplicator::is_in_a_named_place(const std::string& path) const {
  return std::ranges::any_of(named_places_, [&](const Path& place) { return is_within_match(path, place); });
}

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
  return {fingerprint + named_times_of(trial), falls_back, trial.saves_before(),
          due_save_at(timeline, trial.cut),    step,       is_second_restore};
}

uint64_t StateDeduplicator::fingerprint_in(const View& view, const CrashListing& listing) const {
  bool leaves_litter = false;
  const uint64_t seen = fingerprint_of(listing, [&](const std::string& path, const ListedEntry& entry) {
    const bool is_a_file = entry.kind == DiskNode::Kind::file;
    const bool is_overwritten = view.names.overwritten.contains(path);
    const bool is_discarded = is_within_one_of(view.names.discarded, path);
    const bool is_unseen = is_overwritten
                               ? is_a_file && entry.can_be_replaced
                               : !is_name_seen(view.names, path) && (!is_discarded || entry.can_be_replaced);
    if (!is_unseen || is_in_a_named_place(path))
      return view.ignored.contains(path) ? Counted::name : Counted::all;
    leaves_litter = leaves_litter || (is_a_file && !is_overwritten && !is_discarded &&
                                      !baseline_.clean.layout->final_shapes.contains(
                                          PathShape(view.trial->timeline->journal.name_of(path)).shape));
    return Counted::nothing;
  });
  return seen + (leaves_litter ? 1 : 0);
}

const Trial* StateDeduplicator::find_in(const ByNames& index, const Trial& trial, bool may_rejoin) const {
  const CrashListing& listing = listing_of(trial);
  const auto alike = index.find(key_of(trial, fingerprint_with(Counted::name, listing)));
  if (alike == index.end()) return nullptr;
  for (const auto& [ignored, tried] : alike->second) {
    const auto found = tried.find(fingerprint_without(ignored, listing));
    if (found != tried.end() && can_stand_in(*found->second, trial, may_rejoin)) return found->second;
  }
  return nullptr;
}

void StateDeduplicator::add_to(ByNames& index, const Trial& trial, const Ignored& ignored) const {
  if (ignored.empty()) return;
  const CrashListing& listing = listing_of(trial);
  index[key_of(trial, fingerprint_with(Counted::name, listing))][ignored].emplace(
      fingerprint_without(ignored, listing), &trial);
}

const Trial* StateDeduplicator::find_apart_from_logs(const Trial& trial) const {
  // A job may open a file only once it has seen a certain size.
  const bool is_one_read =
      std::ranges::any_of(logs_, [&](const std::string& log) { return opened_.contains(log); });
  return trial.needs_real_kill || is_one_read ? nullptr : find_in(by_names_of_logs_, trial, true);
}

const Trial* StateDeduplicator::find(const Trial& trial, bool may_rejoin) const {
  if (trial.live || trial.needs_real_kill || !trial.journal_title.empty()) return nullptr;
  const CrashListing& listing = listing_of(trial);
  const auto same = states_.find(key_of(trial, fingerprint_with(Counted::all, listing)));
  if (same != states_.end() && same->second != &trial) return same->second;
  if (const Trial* alike = find_in(by_names_, trial, may_rejoin)) return alike;
  if (const auto alike = by_links_.find(key_of(trial, fingerprint_with(Counted::nothing, listing)));
      alike != by_links_.end()) {
    for (const View& view : alike->second) {
      if (can_stand_in(*view.trial, trial, may_rejoin) && fingerprint_in(view, listing) == view.fingerprint)
        return view.trial;
    }
  }
  return nullptr;
}

void StateDeduplicator::note_start(const Trial& trial) {
  if (trial.live || trial.needs_real_kill) return;
  states_.try_emplace(key_of(trial, fingerprint_with(Counted::all, listing_of(trial))), &trial);
}

void StateDeduplicator::learn_from(const Trial& trial) {
  if (trial.live || trial.needs_real_kill) return;
  const FilesIgnored& looks = trial.result->looks;
  opened_.insert(looks.opened.begin(), looks.opened.end());
  View view{
      &trial, {looks.files.begin(), looks.files.end()}, looks.names.empty() ? NamesSeen() : looks.names[0]};
  const FilesIgnored& later = trial.rejoined != nullptr ? trial.rejoined->result->looks : looks;
  if (trial.rejoined != nullptr) add_later_looks(later, view.ignored, view.names);
  const CrashListing& listing = listing_of(trial);
  add_to(by_names_, trial, view.ignored);
  // On a mount, a call may be answered from a cache or be led elsewhere.
  if (looks.names.empty() || later.names.empty() || !baseline_.scenario.job.storage.is_local()) return;
  Ignored unread = view.ignored;
  const SaveLayout& layout = *baseline_.clean.layout;
  for (const auto& [path, entry] : listing) {
    if (entry.kind == DiskNode::Kind::file &&
        !layout.members.contains(layout.key_of(trial.timeline->journal.name_of(path))))
      unread.insert(path);
  }
  for (const FilesIgnored* each : {&looks, &later}) {
    for (const std::string& path : each->opened) unread.erase(path);
  }
  std::ranges::set_difference(unread, view.ignored, std::inserter(logs_, logs_.end()));
  if (unread != view.ignored) add_to(by_names_of_logs_, trial, unread);
  view.fingerprint = fingerprint_in(view, listing);
  std::deque<View>& views = by_links_[key_of(trial, fingerprint_with(Counted::nothing, listing))];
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
