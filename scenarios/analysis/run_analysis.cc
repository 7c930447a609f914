#include "derail/scenarios/analysis/run_analysis.h"

#include <algorithm>

#include "derail/core/glob.h"
#include "derail/core/paths.h"

namespace derail {
namespace {

bool has_restarted_as_a_whole(const History& history) {
  const auto restarts = history.all<Restarted>();
  const auto starts = history.all<TaskStarted>();
  return history.all<RunAgain>().empty() && std::ranges::all_of(restarts, [&](const auto& restart) {
           return !restart->ended.empty() &&
                  std::cmp_equal(restart->ended.size(), std::ranges::count_if(starts, [&](const auto& start) {
                                   return start->who.number == restart->ended[0].number &&
                                          start.time <= restart.time;
                                 }));
         });
}

std::shared_ptr<const SaveLayout> layout_for(const History& run, const Runs& runs) {
  if (runs.layout) return runs.layout;
  const bool has_reference = runs.baseline && !runs.baseline->all<FileCalled>().empty();
  SaveLayout layout = learn_layout(has_reference ? *runs.baseline : run, files_restored_in(run));
  if (has_reference && runs.second_baseline)
    layout.is_regular = learn_layout(*runs.second_baseline, files_restored_in(run)).saves == layout.saves;
  return std::make_shared<const SaveLayout>(std::move(layout));
}

}  // namespace

RunAnalysis::RunAnalysis(const History& run, const Runs& runs, Duration grace)
    : history(run),
      exits(run, grace),
      renumbered(counts_per_epoch(run) ? std::optional(derail::with_running_steps(run)) : std::nullopt),
      resumes(find_resumes(with_running_steps())),
      steps(run),
      layout(layout_for(run, runs)),
      files(trace_files(run, steps, layout->final_shapes)),
      saves(find_saves(run, files, steps, *layout)) {
  if (!layout->members.empty() && has_restarted_as_a_whole(run))
    restores = find_restores(run, steps, *layout, saves);
}

size_t RunAnalysis::end_of_attempt_at(Duration time) const {
  const auto ends_it = [&](const Event& event) {
    return event.time >= time &&
           (std::holds_alternative<Restarted>(event.data) || std::holds_alternative<JobEnded>(event.data));
  };
  return std::ranges::find_if(history.events, ends_it) - history.events.begin();
}

bool RunAnalysis::is_in_saves(const std::string& output) const {
  const std::string glob = newest_glob_in(output).value_or(output);
  return std::ranges::any_of(files.versions, [&](const FileVersion& file) {
    return is_within_match(file.name, glob) && layout->members.contains(layout->key_of(file.name));
  });
}

bool RunAnalysis::has_same_last_save() const {
  const auto last = std::find_if(saves.all.rbegin(), saves.all.rend(),
                                 [](const ObservedSave& save) { return save.has_data; });
  // A job may train on after a save has failed, and then ends with an earlier one.
  const auto may_have_cost_a_save = [&](const Timed<FaultFelt>& felt) {
    return felt->error != 0 &&
           (!is_whole(*last, *layout) ||
            (felt.time > history.events[last->events.back()].time && last->step < layout->step_of_last_save));
  };
  if (last != saves.all.rend() && std::ranges::any_of(history.all<FaultFelt>(), may_have_cost_a_save))
    return false;
  const bool was_warned = std::ranges::any_of(
      history.all<FaultFired>(), [](const auto& fault) { return fault->effect == Effect::notice; });
  const std::vector<int64_t> last_steps =
      steps.between(restores.empty() ? 0 : restores.back().event, history.events.size());
  if (last != saves.all.rend() && last->step && layout->step_of_last_save && layout->stride == 1 &&
      stride_of(last_steps) == 1) {
    // No schedule of saves excuses a job that has gone on counting, and ends on another step.
    const bool ends_elsewhere =
        !was_warned && last_steps.front() > 1 && last_steps.back() != layout->last_step;
    return last->step == layout->step_of_last_save || ends_elsewhere;
  }
  return layout->is_regular != false && !was_warned;
}

}  // namespace derail
