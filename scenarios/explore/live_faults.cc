#include "derail/scenarios/explore/live_faults.h"

#include <algorithm>

namespace derail {
namespace {

Duration in_microseconds(Duration time) { return std::chrono::round<std::chrono::microseconds>(time); }

}  // namespace

Moment amid_a_step(const Baseline& baseline, const Timeline& timeline, int place, int part) {
  const TimingProfile& timing = baseline.timing;
  std::vector<int64_t> steps;
  const auto reports = timeline.history.all<StepReported>();
  for (const auto report : reports) {
    // Ranks that share a pipe may be a step apart.
    if (report->who == reports[0]->who &&
        (steps.empty() || (report->step != steps.back() && report->step + 1 != steps.back())))
      steps.push_back(report->step);
  }
  if (steps.size() > 2 && std::ranges::is_sorted(steps))
    return {{.step = steps[(steps.size() - 1) * place / 16],
             .attempt = 0,
             .delay = in_microseconds(timing.usual_step * part / 8)}};
  const Duration start = reports.empty() ? Duration::zero() : timing.start;
  return {{.after = in_microseconds(start + (timing.whole - start) * (place + 2) / 16), .attempt = 0}};
}

Moment at_a_call(const Baseline& baseline, const Timeline& timeline, size_t operation, bool is_after) {
  Moment moment{trigger_at(timeline, operation, baseline.normalizer), {operation + 1}};
  if (moment.when.file) moment.when.file->is_after = is_after;
  return moment;
}

Moment at_a_line(const TrainingLine& line) { return {{.attempt = 0, .nth = line.nth, .line = line.place}}; }

Moment at_the_end_of(const Baseline& baseline, const Timeline& timeline, const Save& save) {
  const std::vector<FileOperation>& operations = timeline.journal.operations;
  size_t last = save.end - 1;
  while (last > save.begin && (!is_saving(operations[last]) || operations[last].is_mapped)) --last;
  return at_a_call(baseline, timeline, last, true);
}

Moment after_the_first_save(const Baseline& baseline, const Timeline& timeline, int part) {
  const std::vector<const Save*> saves = real_saves(timeline);
  if (saves.empty()) return amid_a_step(baseline, timeline, 8, part);
  const std::vector<FileOperation>& operations = timeline.journal.operations;
  Moment moment = at_the_end_of(baseline, timeline, *saves[0]);
  const size_t last = moment.cut.operations - 1;
  if (saves.size() > 1)
    moment.when.delay = in_microseconds(
        Duration(std::max<int64_t>(0, operations[saves[1]->begin].time - operations[last].time)) * part / 8);
  return moment;
}

std::vector<const Save*> saves_to_aim_at(const Timeline& timeline) {
  std::vector<const Save*> saves = real_saves(timeline);
  const bool takes_late_ones = saves.empty();
  for (const Save& save : timeline.saves) {
    if (takes_late_ones && save.has_data) saves.push_back(&save);
  }
  return saves;
}

const Save* save_after_training(const Timeline& timeline) {
  const std::vector<const Save*> others = saves_to_aim_at(timeline);
  const auto last = std::find_if(timeline.saves.rbegin(), timeline.saves.rend(),
                                 [](const Save& save) { return save.has_data; });
  return last != timeline.saves.rend() && !others.empty() && &*last != others.back() ? &*last : nullptr;
}

size_t start_of_final_outputs(const Timeline& timeline) {
  const bool has_a_last_step = timeline.last_step_at < timeline.journal.operations.size();
  return has_a_last_step || timeline.saves.empty() ? timeline.last_step_at : timeline.saves.back().begin;
}

const Save* second_or_only_save(const Timeline& timeline) {
  const std::vector<const Save*> saves = saves_to_aim_at(timeline);
  return saves.empty() ? nullptr : saves[std::min<size_t>(1, saves.size() - 1)];
}

}  // namespace derail
