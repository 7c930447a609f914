// The planners of the faults that take a running job, each in a file of its own, and the moments that they
// share.
#pragma once

#include "derail/scenarios/explore/crash_points.h"

namespace derail {

bool needs_a_line_for_the_loader(const JobProcesses& processes, const Timeline& timeline);
void add_real_kills(const Baseline& baseline, const Timeline& timeline, const std::vector<CrashPoint>& points,
                    TrialList& plan);
void add_preemptions(const Baseline& baseline, const Timeline& timeline,
                     const std::vector<CrashPoint>& points, TrialList& plan);
void add_write_errors(const Baseline& baseline, const Timeline& timeline,
                      const std::vector<CrashPoint>& points, TrialList& plan);
void add_exceptions(const Baseline& baseline, TrialList& plan);
void add_overlaps(const Baseline& baseline, const Timeline& timeline, TrialList& plan);
void add_storage_errors(const Baseline& baseline, const Timeline& timeline, TrialList& plan);
void add_node_changes(const Baseline& baseline, const Timeline& timeline, TrialList& plan);

inline constexpr Duration permanent = std::chrono::hours(24);

// When a live fault comes. The cut has operations if that is at a call.
struct Moment {
  Trigger when;
  Cut cut;
};

// At `place` sixteenths of the run and `part` eighths of a step. Without steps it goes by the clock.
Moment amid_a_step(const Baseline& baseline, const Timeline& timeline, int place, int part);

// Before the operation, or after it.
Moment at_a_call(const Baseline& baseline, const Timeline& timeline, size_t operation, bool is_after = false);

Moment at_a_line(const TrainingLine& line);

Moment at_the_end_of(const Baseline& baseline, const Timeline& timeline, const Save& save);

// After the first save, and `part` eighths of the way to the next. Unlike a step, that cannot be outrun.
Moment after_the_first_save(const Baseline& baseline, const Timeline& timeline, int part);

// Those before the last step, or all if a slow writer has finished none by then.
std::vector<const Save*> saves_to_aim_at(const Timeline& timeline);

// The last save, if it is not among those. It may be the job's result.
const Save* save_after_training(const Timeline& timeline);

// The first operation after the last step, or of the last save if no step is known.
size_t start_of_final_outputs(const Timeline& timeline);
// The second, or else the only one. Null if the job makes none while it trains.
const Save* second_or_only_save(const Timeline& timeline);

// At most so many, evenly spaced and with both ends. One is the last.
template <typename Item>
std::vector<Item> spread_over(const std::vector<Item>& items, size_t most) {
  if (items.size() <= most) return items;
  std::vector<Item> chosen;
  if (most == 1) return {items.back()};
  for (size_t index = 0; index < most; ++index)
    chosen.push_back(items[index * (items.size() - 1) / (most - 1)]);
  return chosen;
}

}  // namespace derail
