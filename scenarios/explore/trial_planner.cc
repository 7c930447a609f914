#include "derail/scenarios/explore/trial_planner.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "derail/scenarios/explore/crash_points.h"
#include "derail/scenarios/explore/plan.h"

namespace derail {

void TrialPlanner::begin(Timeline clean_run) {
  const Timeline& clean = timelines_.emplace_back(std::move(clean_run));
  if (!clean.history.all<Leaked>().empty()) add({{.live = std::vector<Fault>()}});
  const StorageSettings& storage = baseline_.scenario.job.storage;
  if (storage.is_local()) {
    plan_from_clean_run();
  } else {
    add({{.live = std::vector<Fault>(),
          .journal_title = interned("on " + storage.kind + " storage"),
          .is_first_on_storage = true}});
  }
}

// Its saves may have other calls and other callers than those on the local disk.
void TrialPlanner::take_for_clean_run(const Trial& trial, const Path& journal) {
  Timeline timeline = timeline_of(baseline_, trial, journal);
  const SaveLayout& local = *baseline_.clean.layout;
  SaveLayout layout = learn_layout(timeline.history, baseline_.restored_files);
  std::tie(layout.is_regular, layout.fewest_saves, layout.has_skipped_saves, layout.saves_on_resume) =
      std::tie(local.is_regular, local.fewest_saves, local.has_skipped_saves, local.saves_on_resume);
  mark_saves(timeline, layout);
  baseline_.clean.layout = std::make_shared<const SaveLayout>(std::move(layout));
  timeline.title.clear();
  timelines_.front() = std::move(timeline);
  plan_from_clean_run();
}

void TrialPlanner::plan_from_clean_run() {
  has_planned_ = true;
  const Timeline& clean = timelines_.front();
  std::deque<Trial> held_runs = plan_held_runs(clean, baseline_.timing);
  held_runs_pending_ = held_runs.size();
  if (held_runs.empty()) add_points_of(clean);
  if (!held_runs.empty()) baseline_.order = held_runs[0].live.value_or(std::vector<Fault>());
  add(std::move(held_runs));
}

// Every shard needs the runs that give further timelines.
void TrialPlanner::assign_to_shard(Trial& trial, size_t place) {
  if (trial.timeline == nullptr) return;
  const uint64_t start = digest_of(trial.timeline->title, 0);
  plan_ += digest_of(fmt::format("{} {} {}", name_of(trial.family), trial.cut.operations, place), start);
  const Shard& shard = options_.shard;
  if (shard.count == 0 || std::cmp_equal((start % shard.count + place) % shard.count + 1, shard.number))
    return;
  left_to_others_.insert(trial.family);
  trial.is_for_another_shard = true;
  if (trial.journal_title.empty()) trial.state = Trial::State::skipped;
}

void TrialPlanner::add(std::deque<Trial> trials) {
  for (size_t place = 0; place < trials.size(); ++place) assign_to_shard(trials[place], place);
  on_planned_(std::move(trials));
}

void TrialPlanner::add_points_of(const Timeline& timeline) {
  const bool is_first = !std::exchange(has_explored_one_, true);
  add(plan_states(baseline_, timeline, options_.families, is_first, options_.is_exhaustive));
  if (!is_first) return;
  // Writers that were held back may have saved only once training was over, when no fault can tell much.
  const Timeline& clean = timelines_.front();
  const bool is_too_late = real_saves(timeline).size() < std::min<size_t>(2, real_saves(clean).size());
  add(plan_live(baseline_, is_too_late ? clean : timeline, options_.families, options_.is_exhaustive));
}

void TrialPlanner::add_timeline_of(const Trial& trial, const Path& journal) {
  Timeline timeline = timeline_of(baseline_, trial, journal);
  // A run that had to fall back on `command` is two attempts in one journal.
  if (std::ssize(timeline.history.all<Restarted>()) != timeline.attempt) return;
  const Timeline& added = timelines_.emplace_back(std::move(timeline));
  timeline_of_trial_[trial.number] = &added;
  if (held_runs_pending_ == 0) return add_points_of(added);
  const Fault& hold = added.faults.at(0);
  if (hold.reverse || hold.last || !hold.path.empty()) return;
  std::deque<Trial> orders = plan_request_orders(added, baseline_.normalizer);
  held_runs_pending_ += orders.size();
  add(std::move(orders));
}

void TrialPlanner::learn_from(const Trial& trial, const Path& journal) {
  const bool has_a_timeline = !journal.empty() && is_present(journal);
  if (has_a_timeline && trial.is_first_on_storage && !has_planned_) take_for_clean_run(trial, journal);
  if (has_a_timeline && !trial.is_first_on_storage && !timeline_of_trial_.contains(trial.number))
    add_timeline_of(trial, journal);
  if (trial.live && !trial.journal_title.empty() && !trial.is_first_on_storage && held_runs_pending_ > 0 &&
      --held_runs_pending_ == 0) {
    if (timeline_of_trial_.empty()) add_points_of(timelines_.front());
    for (const auto& [number, timeline] : timeline_of_trial_) add_points_of(*timeline);
  }
}

}  // namespace derail
