// Warning signals: which, to whom and when.
#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "derail/core/signals.h"
#include "derail/scenarios/analysis/signal_answers.h"
#include "derail/scenarios/explore/live_faults.h"

namespace derail {
namespace {

constexpr size_t most_lines_signalled = 3;
constexpr size_t most_locked_lines = 2;
constexpr size_t moments_for_a_later_signal = 2;
constexpr int times_the_longest_gap = 5;  // Enough for checks/signals.cc to tell a hang.

struct Recipient {
  std::string target = "all";
  ProcessChoice process = ProcessChoice::workload;
};

std::vector<Recipient> recipients_of(const Baseline& baseline) {
  const Job& job = baseline.scenario.job;
  if (job.deployment) return {{"all", job.deployment->process}};
  const JobProcesses& processes = baseline.processes;
  std::vector<Recipient> recipients = {{}};
  std::vector<TaskInfo> tasks = tasks_of(job);
  std::erase_if(tasks, [](const TaskInfo& task) { return task.service; });
  if (processes.ranks.empty() && tasks.size() > 1)
    recipients.insert(recipients.end(), {{tasks.front().name}, {tasks.back().name}});
  for (const int rank : spread_over(processes.ranks, 2)) recipients.push_back({fmt::format("rank-{}", rank)});
  if (!processes.ranks.empty() || processes.with_loader) recipients.push_back({"all", ProcessChoice::all});
  return recipients;
}

// Between steps, or between saves in a job that reports no steps.
Duration longest_gap_of(const Baseline& baseline) {
  return baseline.clean.baseline ? longest_time_without_work(*baseline.clean.baseline, forever, false)
                                 : Duration();
}

// Those that cannot be outrun come first.
std::vector<Moment> moments_in_time(const Baseline& baseline, const Timeline& timeline,
                                    const std::vector<CrashPoint>& points, bool has_a_handler) {
  std::vector<Moment> moments;
  std::set<FileOp> seen;
  for (const CrashPoint& point : points) {
    const FileOperation& operation = timeline.journal.operations[point.index];
    const FileOp op = operation.call.op;
    if (is_saving(operation) && !operation.is_mapped &&
        (op == FileOp::write || op == FileOp::rename || op == FileOp::remove) && seen.insert(op).second)
      moments.push_back(at_a_call(baseline, timeline, point.index));
  }
  moments.insert(moments.begin() + std::min<ptrdiff_t>(1, std::ssize(moments)),
                 after_the_first_save(baseline, timeline, 3));
  // In sixteenths of the run, and eighths of the step there.
  std::vector<std::pair<int, int>> places = {{9, 6}, {11, 0}};
  // Lines do better than the clock, and without a handler the signal is only another kill.
  if (has_a_handler && baseline.processes.lines.empty())
    places.insert(places.end(), {{6, 4}, {10, 2}, {7, 7}, {8, 1}});
  for (const auto& [place, part] : places) moments.push_back(amid_a_step(baseline, timeline, place, part));
  moments.push_back(
      {{.after = std::chrono::round<std::chrono::milliseconds>(baseline.timing.start / 2), .attempt = 0}});
  return moments;
}

std::vector<Moment> moments_in_lines(const Baseline& baseline, const std::string& target, bool only_locks) {
  const std::vector<JobProcesses::Lines>& all = baseline.processes.lines;
  const auto own = std::ranges::find(all, target, &JobProcesses::Lines::target);
  if (all.empty() || (own == all.end() && target != "all")) return {};
  std::array<std::vector<TrainingLine>, 2> lines;  // Without a lock, and with one.
  for (const TrainingLine& line : (own != all.end() ? *own : all[0]).lines)
    lines.at(line.holds_a_lock ? 1 : 0).push_back(line);
  std::vector<Moment> moments;
  for (const TrainingLine& line : spread_over(lines[1], only_locks ? 1 : most_locked_lines))
    moments.push_back(at_a_line(line));
  for (const TrainingLine& line : spread_over(lines[0], only_locks ? 0 : most_lines_signalled))
    moments.push_back(at_a_line(line));
  return moments;
}

void add_signal(const Baseline& baseline, int signal, const Recipient& recipient,
                const std::vector<Moment>& moments, TrialList& plan) {
  const Duration grace = baseline.scenario.job.grace;
  const Duration enough =
      std::chrono::ceil<std::chrono::seconds>(times_the_longest_gap * longest_gap_of(baseline));
  const std::string kind =
      fmt::format("{} {} {}", signal_name(signal), recipient.target, name_of(recipient.process));
  for (const Moment& moment : moments) {
    Fault fault{.kind = "preempt",
                .target = recipient.target,
                .when = moment.when,
                .signal = signal == SIGTERM ? 0 : signal,
                .process = recipient.process};
    if (enough > grace) fault.grace = enough;
    Trial& trial = plan.add(FaultFamily::preempt, moment.cut, kind);
    trial.live = {fault};
    trial.shape =
        interned("preempt " + kind);  // A fast job outruns all but the signals that are sent at a call.
  }
}

}  // namespace

// Each recipient gets the first signal at all moments. The others mostly have the same handler, and get
// fewer.
void add_preemptions(const Baseline& baseline, const Timeline& timeline,
                     const std::vector<CrashPoint>& points, TrialList& plan) {
  const JobProcesses& processes = baseline.processes;
  const std::optional<Deployment>& deployment = baseline.scenario.job.deployment;
  std::vector<int> signals;
  for (const int signal : warning_signals()) {
    if (!deployment && (signal == SIGTERM || processes.signals.contains(signal))) signals.push_back(signal);
  }
  if (deployment) signals = {deployment->signal};
  bool has_had_all_moments = false;
  for (const int signal : signals) {
    const bool has_a_handler = processes.signals.contains(signal);
    const bool gets_all = signal == signals[0] || !has_had_all_moments;
    has_had_all_moments = has_had_all_moments || has_a_handler;
    std::vector<Moment> in_time = moments_in_time(baseline, timeline, points, has_a_handler);
    if (!gets_all) in_time.resize(std::min(in_time.size(), moments_for_a_later_signal));
    for (const Recipient& recipient : recipients_of(baseline)) {
      add_signal(baseline, signal, recipient, in_time, plan);
      if (has_a_handler)
        add_signal(baseline, signal, recipient, moments_in_lines(baseline, recipient.target, !gets_all),
                   plan);
    }
  }
  for (const int signal : deployment ? std::set<int>() : processes.script_signals)
    add_signal(baseline, signal, {"all", ProcessChoice::first},
               spread_over(moments_in_time(baseline, timeline, points, false), 3), plan);
}

}  // namespace derail
