// The kills that a state built from the journal cannot stand for, and overlaps.
#include <fmt/core.h>

#include <algorithm>

#include "derail/scenarios/explore/live_faults.h"

namespace derail {
namespace {

constexpr size_t most_ranks_killed = 8;
constexpr Duration shortest_sure_delay = std::chrono::milliseconds(20);
constexpr size_t most_kills_for_leftovers = 8;

void add_kill(TrialList& plan, const Moment& moment, const std::string& kind, Fault fault = {}) {
  fault.kind = "kill";
  fault.when = moment.when;
  plan.add(FaultFamily::kill, moment.cut, kind).live = {fault};
}

// A journal knows nothing of shared memory, pipes, sockets, or files elsewhere.
void add_whole_kills(const Baseline& baseline, const Timeline& timeline,
                     const std::vector<CrashPoint>& points, const Save& save, TrialList& plan) {
  add_kill(plan, at_a_call(baseline, timeline, save.begin), "real");
  if (!shared_outside_file(baseline) && !timeline.journal.made_special_files) return;
  std::vector<size_t> calls;
  for (const CrashPoint& point : points) {
    const FileOperation& operation = timeline.journal.operations[point.index];
    if (point.index > save.begin && point.index < save.end && point.in_row == 0 && is_saving(operation) &&
        !operation.is_mapped)
      calls.push_back(point.index);
  }
  for (const size_t call : spread_over(calls, most_kills_for_leftovers))
    add_kill(plan, at_a_call(baseline, timeline, call), "real");
  for (const int part : {2, 3, 5}) add_kill(plan, after_the_first_save(baseline, timeline, part), "real");
}

// The rank's last call of the save, or else the save's last one while the rank waits for it.
Moment amid_the_save(const Baseline& baseline, const Timeline& timeline, const Save& save, int rank) {
  const std::vector<FileOperation>& operations = timeline.journal.operations;
  size_t chosen = save.begin;
  for (size_t index = save.begin; index < save.end; ++index) {
    const FileOperation& operation = operations[index];
    if (is_saving(operation) && !operation.is_mapped && operation.call.op == FileOp::write &&
        (operation.call.rank() == rank || operations[chosen].call.rank() != rank || chosen == save.begin))
      chosen = index;
  }
  return at_a_call(baseline, timeline, chosen);
}

}  // namespace

// A background writer's call may come when the job has taken its last batch.
bool needs_a_line_for_the_loader(const JobProcesses& processes, const Timeline& timeline) {
  const std::vector<const Save*> saves = real_saves(timeline);
  return processes.with_loader &&
         (saves.empty() || timeline.journal.operations[saves[0]->begin].is_in_background);
}

void add_real_kills(const Baseline& baseline, const Timeline& timeline, const std::vector<CrashPoint>& points,
                    TrialList& plan) {
  const Save* save = second_or_only_save(timeline);
  if (save == nullptr) return;
  add_whole_kills(baseline, timeline, points, *save, plan);
  const JobProcesses& processes = baseline.processes;
  const Moment in_training = after_the_first_save(baseline, timeline, 3);
  for (const int rank : spread_over(processes.ranks, most_ranks_killed)) {
    const std::string target = fmt::format("rank-{}", rank);
    add_kill(plan, in_training, target, {.target = target});
    add_kill(plan, amid_the_save(baseline, timeline, *save, rank), target, {.target = target});
  }
  const Moment after_a_save = after_the_first_save(baseline, timeline, 0);
  if (!processes.ranks.empty())
    add_kill(plan, after_a_save, "launcher",
             {.target = fmt::format("rank-{}", processes.ranks.back()), .process = ProcessChoice::launcher});
  if (!processes.with_loader) return;
  Moment early = after_a_save;
  if (needs_a_line_for_the_loader(processes, timeline)) {
    // The job waits at a line for its fault, whereas it runs on after printing a step.
    early = processes.lines.empty() ? amid_a_step(baseline, timeline, 2, 0)
                                    : at_a_line(processes.lines.back().lines.front());
  }
  // It may be there only while the job starts or ends, so a pass does not need this one.
  Trial& trial = plan.add(FaultFamily::kill, early.cut, "loader");
  trial.live = {Fault{.kind = "kill",
                      .target = *processes.with_loader,
                      .when = early.when,
                      .process = ProcessChoice::loader}};
  trial.shape = {};
}

// An old attempt that goes on at once races with the new one. One that pauses is sure to be behind it.
void add_overlaps(const Baseline& baseline, const Timeline& timeline, TrialList& plan) {
  if (second_or_only_save(timeline) == nullptr) return;
  const Duration lasts = std::chrono::ceil<std::chrono::seconds>(2 * baseline.timing.whole);
  for (const bool pauses : {true, false}) {
    for (const int part : {3, 0}) {
      const Moment moment = after_the_first_save(baseline, timeline, part);
      // No fence holds if the old attempt stops between its check and its save, as it might in a fast job.
      if (part > 0 && moment.when.delay < shortest_sure_delay) continue;
      plan.add(FaultFamily::overlap, moment.cut, pauses ? "paused" : "running").live = {
          Fault{.kind = "overlap", .when = moment.when, .lasts = lasts, .pauses = pauses}};
    }
  }
}

}  // namespace derail
