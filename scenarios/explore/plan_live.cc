// The trials that take a running job.
#include <fmt/core.h>

#include <algorithm>

#include "derail/scenarios/explore/crash_points.h"
#include "derail/scenarios/explore/plan.h"

namespace derail {
namespace {

constexpr size_t most_full_disks_of_a_kind = 3;
constexpr int most_ranks_held = 8;

void add_full_disks(const Timeline& timeline, const std::vector<CrashPoint>& points,
                    const PathNormalizer& normalizer, TrialList& plan) {
  const auto& all = timeline.journal.operations;
  // A store through a memory map cannot be made to fail.
  if (std::ranges::none_of(
          all, [](const FileOperation& one) { return one.call.op == FileOp::write && !one.is_mapped; }))
    return;
  std::map<std::string, size_t> counts;
  for (const CrashPoint& point : points) {
    const FileOperation& operation = all[point.index];
    const FileOp op = operation.call.op;
    if ((op != FileOp::write && op != FileOp::mkdir) || operation.is_mapped || !point.is_at_an_end())
      continue;
    for (const bool is_partial : {false, true}) {
      const std::optional<uint64_t> bytes = is_partial ? half_of(operation) : std::nullopt;
      const std::string kind =
          fmt::format("{} {} {} {}", operation.call.caller(), point.kind, point.in_row == 0, is_partial);
      const bool matters = operation.is_on_checkpoints || operation.is_on_outputs;
      if (is_partial && (!bytes || !matters || point.in_row + 1 != point.row)) continue;
      const bool is_skipped = ++counts[kind] > (matters ? most_full_disks_of_a_kind : 1);
      Fault fault{"disk-full", "all", is_skipped ? Trigger() : trigger_at(timeline, point.index, normalizer)};
      if (fault.when.file) fault.when.file->bytes = bytes;
      Trial& trial = plan.add(FaultFamily::disk_full, {bytes ? point.index : point.index + 1, bytes}, kind);
      trial.live = {fault};
      trial.shape = op == FileOp::write && matters ? "disk-full " + point.kind : "";

      if (is_skipped) trial.state = Trial::State::skipped;
    }
  }
}

void add_preemptions(const Baseline& baseline, const Timeline& timeline,
                     const std::vector<CrashPoint>& points, const TimingProfile& timing, TrialList& plan) {
  std::vector<std::pair<Trigger, Cut>> moments;
  std::vector<int64_t> steps;
  const auto reports = timeline.history.all<StepReported>();
  for (const auto report : reports) {
    if (report->who == reports[0]->who) steps.push_back(report->step);
  }
  const bool has_steps = steps.size() > 2 && std::is_sorted(steps.begin(), steps.end());
  // Pairs of a place in the run, in sixteenths, and one within the step, in eighths.
  for (const auto& [place, part] :
       {std::pair(6, 4), {9, 6}, {11, 0}, {10, 2}, {2, 5}, {7, 7}, {8, 1}, {13, 3}}) {
    const Duration start = reports.empty() ? Duration::zero() : timing.start;
    const Duration time =
        has_steps ? timing.usual_step * part / 8 : start + (timing.whole - start) * (place + 2) / 16;
    const Duration rounded = std::chrono::round<std::chrono::microseconds>(time);
    moments.push_back({has_steps ? Trigger{.step = steps[(steps.size() - 1) * place / 16], .delay = rounded}
                                 : Trigger{.after = rounded},
                       {}});
  }
  moments.push_back({{.after = std::chrono::round<std::chrono::milliseconds>(timing.start / 2)}, {}});
  std::set<FileOp> seen;
  for (const CrashPoint& point : points) {
    const FileOperation& operation = timeline.journal.operations[point.index];
    const FileOp op = operation.call.op;
    if (is_saving(operation) && !operation.is_mapped &&
        (op == FileOp::write || op == FileOp::rename || op == FileOp::remove) && seen.insert(op).second)
      moments.push_back({trigger_at(timeline, point.index, baseline.normalizer), {point.index + 1}});
  }

  std::vector<std::string> targets = {"all"};
  std::vector<TaskInfo> tasks = tasks_of(baseline.scenario.job);
  std::erase_if(tasks, [](const TaskInfo& task) { return task.service; });
  std::set<int> own_ranks;
  for (const FileOperation& operation : timeline.journal.operations) {
    if (operation.call.own_rank) own_ranks.insert({*operation.call.own_rank, 0});
  }
  if (own_ranks.empty() && tasks.size() > 1)
    targets.insert(targets.end(), {tasks.front().name, tasks.back().name});
  if (!own_ranks.empty())
    targets.insert(targets.end(), {"rank-0", fmt::format("rank-{}", std::max(1, *own_ranks.rbegin()))});
  for (auto& [when, cut] : moments) {
    when.attempt = 0;
    for (const std::string& target : targets) {
      Trial& trial = plan.add(FaultFamily::preempt, cut, target + (when.file ? " file" : ""));
      trial.live = {Fault{"preempt", target, when}};
      trial.shape = "preempt " + target;  // A fast job outruns all but the signals that are sent at a call.
    }
  }
}

}  // namespace

std::vector<Trial> plan_held_runs(const Timeline& clean_run, const TimingProfile& timing) {
  std::set<int> threads;
  std::set<int> ranks;
  bool is_in_background = false;
  bool is_interleaved = false;  // Otherwise they may be the commands of a script, one after another.
  int last_thread = 0;
  for (const FileOperation& operation : clean_run.journal.operations) {
    if (!is_saving(operation)) continue;
    ranks.insert(operation.call.rank());
    is_in_background = is_in_background || operation.is_in_background;
    if (operation.is_in_background) continue;
    const bool is_back = !threads.insert(operation.thread).second && operation.thread != last_thread;
    is_interleaved = is_interleaved || is_back;
    last_thread = operation.thread;
  }
  std::vector<Trial> trials;
  const auto add = [&](const std::string& title, std::optional<int> last, bool reverse) {
    const Fault hold{.kind = "hold",
                     .when = {.after = Duration::zero(), .attempt = 0},
                     .patience = timing.patience(),
                     .last = last,
                     .reverse = reverse};
    trials.push_back({.live = {{hold}}, .priority = -2, .journal_title = title});
  };
  const auto behind = [](int rank) { return fmt::format("with rank {} held back", rank); };
  if (ranks.size() > 1) {
    add(behind(*ranks.rbegin()), std::nullopt, false);
    add(behind(*ranks.begin()), std::nullopt, true);
    for (auto rank = std::next(ranks.begin());
         std::next(rank) != ranks.end() && std::ssize(trials) < most_ranks_held; ++rank)
      add(behind(*rank), *rank, false);
  } else if (is_in_background || threads.size() > 1) {
    add("with its writers held back", std::nullopt, false);
    if (is_interleaved) add("with its first process held back", std::nullopt, true);
  }
  return trials;
}

std::vector<Trial> plan_live(const Baseline& baseline, const Timeline& timeline,
                             const std::set<FaultFamily>& families, const TimingProfile& timing) {
  TrialList plan(timeline);
  const std::vector<CrashPoint> points = find_crash_points(timeline, baseline.normalizer);
  // A journal knows nothing of shared memory, or of files elsewhere.
  if (const auto saves = real_saves(timeline); families.contains(FaultFamily::kill) && !saves.empty()) {
    const size_t index = saves[std::min<size_t>(1, saves.size() - 1)]->begin;
    plan.add(FaultFamily::kill, {index + 1}, "real").live = {
        Fault{"kill", "all", trigger_at(timeline, index, baseline.normalizer)}};
  }
  if (families.contains(FaultFamily::disk_full)) add_full_disks(timeline, points, baseline.normalizer, plan);
  if (families.contains(FaultFamily::preempt)) add_preemptions(baseline, timeline, points, timing, plan);
  return plan.take();
}

}  // namespace derail
