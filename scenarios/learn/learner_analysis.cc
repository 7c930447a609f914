// Works out the job's files, steps and saves from the learner's experiments. It runs nothing.
#include <algorithm>
#include <fstream>

#include <fmt/core.h>

#include "derail/core/storage_paths.h"
#include "derail/scenarios/checks/differences.h"
#include "derail/scenarios/engine/compare_rules.h"
#include "derail/scenarios/engine/outputs.h"
#include "derail/scenarios/learn/learner.h"

namespace derail {
namespace {

FileRoles without_given(FileRoles roles, const Job& given) {
  const std::vector<std::string> known = compared_paths(given);
  for (auto* list : {&roles.outputs, &roles.state_outputs, &roles.records, &roles.possible_products})
    std::erase_if(*list, [&](const std::string& path) { return std::ranges::count(known, path) > 0; });
  return roles;
}

// For each save its step, if the log is sure to tell.
std::vector<std::string> schedule_of(const History& run, const SaveLayout& layout) {
  const StepIndex steps(run);
  const bool has_exact_steps =
      layout.step_of_last_save && stride_of(steps.between(0, SIZE_MAX)) == layout.stride;
  std::vector<std::string> schedule;
  for (const ObservedSave& save :
       find_saves(run, trace_files(run, steps, layout.final_shapes), steps, layout).all) {
    if (save.has_data) schedule.push_back(has_exact_steps ? std::to_string(save.step.value_or(0)) : "");
  }
  return schedule;
}

// So it is no step, and the user has named it as the job's result.
bool is_a_number_beyond(const Path& file, std::optional<int64_t> last_step) {
  int64_t number = 0;
  return last_step && std::ifstream(file) >> number && number > *last_step + 1;
}

// "worker-1 reads ckpt/a, which only worker-0 writes", or nothing.
std::string find_read_across_ranks(const History& resumed) {
  const StepIndex steps(resumed);
  const FileTrace trace = trace_files(resumed, steps, find_final_shapes(resumed, steps));
  for (const TracedCall& traced : trace.calls) {
    if (traced.action != TracedCall::Action::read || traced.versions.empty() || !traced.call->request.empty())
      continue;
    const FileCalled& read = *traced.call;
    const auto is_own = [&](const FileVersion& one) {
      return one.name == read.path && one.caller == read.caller;
    };
    const FileVersion& file = trace.versions[traced.versions[0]];
    if (file.caller != read.caller && std::ranges::none_of(trace.versions, is_own))
      return fmt::format("{} reads {}, which only {} writes", read.caller, read.path, file.caller);
  }
  return "";
}

std::string find_local_copy(const FileTrace& files, const std::set<std::string>& restored) {
  std::set<std::string> read_shapes;
  for (const std::string& name : restored) read_shapes.insert(PathShape(name).shape);
  std::set<std::string> seen_shapes;
  std::set<uint64_t> unread_sizes;  // Of objects that recur, unlike a copy of the settings.
  for (const FileVersion& file : files.versions) {
    const std::string shape = PathShape(file.name).shape;
    if (is_s3_url(file.name) && file.bytes > 0 && !read_shapes.contains(shape) &&
        !seen_shapes.insert(shape).second)
      unread_sizes.insert(file.bytes);
  }
  const auto copy = std::ranges::find_if(files.versions, [&](const FileVersion& file) {
    return !is_s3_url(file.name) && restored.contains(file.name) && unread_sizes.contains(file.bytes);
  });
  return copy != files.versions.end() ? copy->name : "";
}

bool is_same_schedule(const std::vector<std::string>& left, const std::vector<std::string>& right) {
  return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                    [](const std::string& one, const std::string& other) {
                      return one.empty() || other.empty() || one == other;
                    });
}

}  // namespace

// The saves are sought where the user says that they are.
SaveLayout Learner::layout_where_given(const History& run, const std::set<std::string>& restored) const {
  if (given_.job.checkpoints.empty()) return learn_layout(run, restored);
  History candidates = run;
  keep_calls_on_checkpoints(candidates, nullptr, given_.job, testbed().workspace());
  return learn_layout(candidates, restored);
}

void Learner::choose_files(const Observation& first, const std::optional<Observation>& resumed) {
  Job& job = baseline_.scenario.job;
  Expectations& expect = baseline_.scenario.expect;
  const Workspace& workspace = testbed().workspace();
  const std::set<std::string> restored =
      resumed ? files_restored_in(resumed->history) : std::set<std::string>();
  SaveLayout layout = layout_where_given(first.history, restored);
  const SaveLayout everywhere = learn_layout(first.history, restored);
  layout.final_shapes = everywhere.final_shapes;
  layout.keys = everywhere.keys;
  layout.parts = everywhere.parts;
  const FileTrace files = trace_files(first.history, StepIndex(first.history), layout.final_shapes);
  const std::vector<std::string> schedule = schedule_of(first.history, layout);
  fewest_saves_ = static_cast<int>(schedule.size());
  learned_.is_regular = true;
  for (const StoredObservation& later : later_runs_) {
    History history = later.history();
    read_steps(history, nullptr, job.progress);
    const std::vector<std::string> other = schedule_of(history, layout);
    fewest_saves_ = std::min(fewest_saves_, static_cast<int>(other.size()));
    learned_.is_regular = learned_.is_regular && is_same_schedule(schedule, other);
  }
  layout.is_regular = learned_.is_regular;
  for (const FileVersion& file : files.versions) {
    if (!file.path.empty()) learned_.files_written.push_back(file.path);
  }
  learned_.has_saves = layout.saves > 0;
  learned_.local_copy = find_local_copy(files, restored);

  const CompareRules rules = compare_rules_of(baseline_.scenario);
  if (given_.job.checkpoints.empty() || !names_outputs(given_)) {
    const bool has_completed = resumed && resumed->history.outcome() == Outcome::completed;
    const FileRoles roles = assign_roles(
        examine_left_files(
            {workspace, first, files, layout, baseline_.normalizer, first_save_,
             has_completed ? &*resumed : nullptr, later_runs_, rules,
             [&](const std::string& glob) { return reaches_users_files(glob, job.source, first_.hidden); }}),
        layout, held_numbers_);
    learned_.is_regular = learned_.is_regular && !roles.do_last_saves_differ;
    // Files that no resume reads are saves only if they look the part in every other way.
    if (given_.job.checkpoints.empty() && layout.restored.empty())
      learned_.has_saves = layout.saves > 1 && !layout.is_in_place && roles.do_saves_change;
    if (!names_outputs(given_)) learned_.roles = without_given(roles, given_.job);
  }
  if (given_.job.checkpoints.empty() && learned_.has_saves) {
    SavePlaces places = find_save_places(files, layout, baseline_.normalizer, job.source, first_.hidden);
    job.checkpoints = std::move(places.paths);
    job.checkpoints.insert(job.checkpoints.end(), first_.outside.begin(), first_.outside.end());
    learned_.unnamed_place = places.unnamed;
  }
  if (const auto& roles = learned_.roles) {
    job.outputs.insert(job.outputs.end(), roles->outputs.begin(), roles->outputs.end());
    job.state_outputs = roles->state_outputs;
    job.records.insert(job.records.end(), roles->records.begin(), roles->records.end());
    baseline_.clean.possible_products = roles->possible_products;
    expect.ignore.insert(expect.ignore.end(), roles->clocks.begin(), roles->clocks.end());
    for (const std::string& clock : known_clocks_) {
      if (std::ranges::count(expect.ignore, clock) > 0) continue;
      expect.ignore.push_back(clock);
      learned_.roles->clocks.push_back(clock);
    }
    testbed().compare_with(first.snapshot);
  }
  const auto steps = first.history.all<StepReported>();
  learned_.has_state =
      (learned_.roles && learned_.roles->has_state) || std::ranges::any_of(steps, [&](const auto& step) {
        return std::ranges::any_of(step->values,
                                   [&](const auto& value) { return !rules.ignores(value.first); });
      });
  for (const auto* list : {&given_.job.outputs, &given_.job.state_outputs}) {
    for (const std::string& path : *list) {
      const Path place = output_in(workspace, first.snapshot, path);
      learned_.has_state = learned_.has_state ||
                           holds_state(place, compare_each_value(place, place, rules), layout) ||
                           is_a_number_beyond(place, layout.last_step);
    }
  }
}

std::shared_ptr<const SaveLayout> Learner::learn_save_layout(const std::optional<Observation>& resumed) {
  const std::set<std::string> restored =
      resumed ? files_restored_in(resumed->history) : std::set<std::string>();
  learned_.files_read = {restored.begin(), restored.end()};
  baseline_.restored_files = restored;
  if (resumed) learned_.read_across_ranks = find_read_across_ranks(resumed->history);
  const auto layout = std::make_shared<SaveLayout>(learn_layout(timeline_.history, restored));
  layout->is_regular = learned_.is_regular;
  layout->fewest_saves = std::min(layout->saves, fewest_saves_);
  if (!resumed) return layout;
  const RunAnalysis analysis(resumed->history, {.layout = layout}, {});
  const Restore restore = analysis.restores.empty() ? Restore() : analysis.restores.back();
  if (!restore.read || !restore.saves_made) return layout;
  layout->has_skipped_saves = 2 * *restore.saves_made <= layout->fewest_saves;
  const int beyond = *restore.saves_made - (layout->saves - restore.read->number);
  if (*restore.saves_made < layout->saves && (beyond == 0 || beyond == 1)) layout->saves_on_resume = beyond;
  return layout;
}

void Learner::analyse() {
  const Workspace& workspace = testbed().workspace();
  const Job timed = baseline_.scenario.job;
  learned_ = {.resume_flags = learned_.resume_flags};
  baseline_.scenario = given_;
  Job& job = baseline_.scenario.job;
  if (is_concluded_)
    std::tie(job.timeout, job.hang_timeout, job.start_timeout) =
        std::tie(timed.timeout, timed.hang_timeout, timed.start_timeout);

  timeline_ = {};
  baseline_.clean = {};
  Journal journal = first_seen_.journal();
  if (!is_concluded_)
    baseline_.normalizer = later_runs_.empty() ? PathNormalizer(journal, journal)
                                               : PathNormalizer(journal, later_runs_[0].journal());
  Observation first = first_seen_.load();
  std::optional<Observation> resumed = resumed_ ? std::optional(resumed_->load()) : std::nullopt;
  // Trials that have been planned count on the steps and the names as they were.
  if (!is_concluded_) {
    const bool has_steps = job.progress || !first.history.all<StepReported>().empty();
    counter_ = has_steps
                   ? std::nullopt
                   : find_step_counter(first.history, resumed ? &resumed->history : nullptr, later_runs_);
  }
  learned_.counter = counter_;
  if (counter_) job.progress = counter_->guess.pattern;
  read_steps(first.history, &journal, job.progress);
  if (resumed) read_steps(resumed->history, nullptr, job.progress);
  choose_files(first, resumed);

  keep_calls_on_checkpoints(first.history, &journal, job, workspace);
  if (resumed) keep_calls_on_checkpoints(resumed->history, nullptr, job, workspace);
  timeline_ = {"", std::move(journal), std::move(first.history)};
  baseline_.clean.layout = learn_save_layout(std::exchange(resumed, std::nullopt));
  baseline_.clean.baseline = timeline_.history;
  mark_saves(timeline_, *baseline_.clean.layout);
  baseline_.timing = {};
  baseline_.timing.learn(timeline_.history);
  size_t most_differences = 0;
  for (const StoredObservation& later : later_runs_) {
    History history = later.history();
    read_steps(history, nullptr, job.progress);
    keep_calls_on_checkpoints(history, nullptr, job, workspace);
    baseline_.timing.learn(history);
    const CompareRules rules = compare_rules_of(baseline_.scenario);
    if (learned_.roles)
      std::erase_if(history.events,
                    [](const Event& event) { return std::holds_alternative<Compared>(event.data); });
    for (Compared& compared : learned_.roles
                                  ? compare_outputs(workspace, job, rules, first.snapshot, later.snapshot())
                                  : std::vector<Compared>())
      history.events.push_back({history.events.back().time, std::move(compared)});
    const size_t differences =
        differences_between(timeline_.history, history, baseline_.scenario.expect).size();
    if (differences < most_differences) continue;
    most_differences = differences;
    baseline_.clean.second_baseline = std::move(history);
  }
}

}  // namespace derail
