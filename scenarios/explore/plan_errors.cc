// Write errors and exceptions.
#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "derail/core/glob.h"
#include "derail/core/paths.h"
#include "derail/scenarios/explore/live_faults.h"

namespace derail {
namespace {

constexpr size_t most_transient_errors = 10;
constexpr size_t most_errors_of_one_caller = 6;
constexpr size_t most_errors_after_training = 3;
constexpr size_t most_errors_in_outputs = 2;
constexpr size_t most_lines_raising = 10;
constexpr size_t most_lines_for_a_collective = 3;

// A call that can be made to fail. That of a close comes after the file's last write.
struct FallibleCall {
  size_t index = 0;
  FileOp op = FileOp::write;
  std::string kind;
};

bool is_synced_later(const std::vector<FileOperation>& operations, size_t write) {
  return std::any_of(operations.begin() + static_cast<ptrdiff_t>(write), operations.end(),
                     [&](const FileOperation& later) {
                       return later.call.op == FileOp::sync && later.node == operations[write].node;
                     });
}

// The first of each kind among these operations, in their order.
std::vector<FallibleCall> fallible_calls(const Timeline& timeline, std::vector<CrashPoint> points,
                                         const std::function<bool(size_t)>& is_chosen) {
  const std::vector<FileOperation>& operations = timeline.journal.operations;
  std::ranges::sort(points, {}, &CrashPoint::index);
  std::set<NodeId> written;
  std::vector<FallibleCall> calls;
  const auto add = [&](const CrashPoint& point, FileOp op) {
    const std::string kind = name_of(op) + point.kind;
    if (std::ranges::count(calls, kind, &FallibleCall::kind) == 0) calls.push_back({point.index, op, kind});
  };
  for (const CrashPoint& point : points) {
    const FileOperation& operation = operations[point.index];
    const FileOp op = operation.call.is_open ? FileOp::create : operation.call.op;
    if (!is_chosen(point.index) || operation.is_mapped || !operation.call.request.empty()) continue;
    // Many file systems refuse to sync a folder, so jobs rightly pass over that.
    if (op == FileOp::create || op == FileOp::rename ||
        (op == FileOp::sync && written.contains(operation.node)))
      add(point, op);
    if (op != FileOp::write || point.in_row + 1 != point.row) continue;
    written.insert(operation.node);
    add(point, op);
    if (!is_synced_later(operations, point.index)) add(point, FileOp::close);
  }
  return calls;
}

Trigger trigger_of(const Baseline& baseline, const Timeline& timeline, const std::vector<CrashPoint>& points,
                   const FallibleCall& call) {
  Trigger when = trigger_at(timeline, call.index, baseline.normalizer);
  if (call.op != FileOp::close || !when.file) return when;
  const FileTrigger write = *when.file;
  when.nth = static_cast<int>(std::ranges::count_if(points, [&](const CrashPoint& point) {
    const FileCall& earlier = timeline.journal.operations[point.index].call;
    return point.index <= call.index && point.in_row + 1 == point.row && is_made_by(earlier, write.by) &&
           matches(write, earlier);
  }));
  when.file->op = FileOp::close;
  return when;
}

// The first write and rename of each. None if one caller makes the whole save.
std::vector<FallibleCall> calls_of_each_caller(const Timeline& timeline, const Save& save) {
  std::set<std::pair<std::string, FileOp>> seen;
  std::set<std::string> callers;
  std::vector<FallibleCall> calls;
  for (size_t index = save.begin; index < save.end; ++index) {
    const FileOperation& operation = timeline.journal.operations[index];
    const FileCall& call = operation.call;
    if (!is_saving(operation) || operation.is_mapped || !call.request.empty() ||
        (call.op != FileOp::write && call.op != FileOp::rename) ||
        !seen.emplace(call.caller(), call.op).second)
      continue;
    callers.insert(call.caller());
    calls.push_back({index, call.op});
  }
  return callers.size() > 1 ? spread_over(calls, most_errors_of_one_caller) : std::vector<FallibleCall>();
}

// Whether one of its files is compared in full.
bool is_a_product(const Save& save, const Timeline& timeline, const Job& job) {
  for (size_t index = save.begin; index < save.end; ++index) {
    const FileOperation& operation = timeline.journal.operations[index];
    const FileCall& call = operation.call;
    const auto holds_it = [&](const std::string& output) {
      return is_within_match(call.destination.empty() ? call.path : call.destination,
                             normalized(newest_glob_in(output).value_or(output)));
    };
    if (is_saving(operation) && std::ranges::any_of(job.outputs, holds_it)) return true;
  }
  return false;
}

// Those that each call is known for.
std::vector<int> errors_of(FileOp op) {
  if (op == FileOp::create) return {EACCES, EDQUOT};
  if (op == FileOp::rename) return {ESTALE, EACCES};
  return op == FileOp::write  ? std::vector{EIO, ESTALE}
         : op == FileOp::sync ? std::vector{EIO, EDQUOT}
                              : std::vector{EDQUOT, EIO};
}

}  // namespace

// A permanent error begins with the first save, so a job that carries on has no checkpoint. A transient one
// hits the last save, which no later one can make up for, and the job is then started on what it has left.
void add_write_errors(const Baseline& baseline, const Timeline& timeline,
                      const std::vector<CrashPoint>& points, TrialList& plan) {
  const std::vector<FileOperation>& operations = timeline.journal.operations;
  const std::vector<const Save*> saves = saves_to_aim_at(timeline);
  if (saves.empty()) return;
  const auto calls_of = [&](const Save* save) {
    return fallible_calls(timeline, points, [&](size_t index) {
      return index >= save->begin && index < save->end && is_saving(operations[index]);
    });
  };
  const auto add = [&](const FallibleCall& call, int error, bool lasts) -> Trial& {
    Fault fault{.kind = "io-error", .when = trigger_of(baseline, timeline, points, call), .error = error};
    fault.drops_data = call.op == FileOp::sync || call.op == FileOp::close;
    if (lasts)
      std::tie(fault.lasts, fault.path, fault.calls) =
          std::tuple(permanent, all_checkpoints, std::vector{call.op});
    // Each task would fail one call of its own.
    if (!lasts) fault.target = operations[call.index].call.caller();
    Trial& trial = plan.add(FaultFamily::io_error, {call.index + 1},
                            fmt::format("{} {}", lasts ? "permanent" : "transient", name_of(call.op)));
    trial.live = {fault};
    if (call.op == FileOp::close) trial.shape = {};  // The journal does not show whether the job makes it.
    return trial;
  };
  std::set<FileOp> seen;
  std::set<int> errors;
  const std::vector<FallibleCall> first = calls_of(saves.front());
  for (const FallibleCall& call : first) {
    if (!seen.insert(call.op).second || call.op == FileOp::close) continue;
    errors.insert(errors_of(call.op)[0]);
    add(call, errors_of(call.op)[0], true);
  }
  for (const int error : {EACCES, EIO, EDQUOT, ESTALE}) {
    if (!errors.contains(error) && !first.empty())
      add(first[std::min<size_t>(1, first.size() - 1)], error, true);
  }
  // One rank's exit would hide that another carries on.
  for (const FallibleCall& call : calls_of_each_caller(timeline, *saves.front())) {
    const std::string caller = operations[call.index].call.caller();
    Trial& trial = add(call, EIO, true);
    if (trial.live) trial.live->back().target = caller;
    trial.shape = interned(fmt::format("{} {}", trial.shape, caller));
  }
  // With a checkpoint on the disk, a job may carry on, but has to keep that one.
  const std::vector<FallibleCall> later = saves.size() > 1 ? calls_of(saves[1]) : std::vector<FallibleCall>();
  if (const auto write = std::ranges::find(later, FileOp::write, &FallibleCall::op); write != later.end()) {
    Trial& trial = add(*write, EIO, true);
    trial.shape = interned(fmt::format("{} later", trial.shape));
  }
  for (const FallibleCall& call : spread_over(calls_of(saves.back()), most_transient_errors))
    add(call, errors_of(call.op)[1], false).relaunches = true;
  const Save* after_training = save_after_training(timeline);
  if (after_training != nullptr) {
    for (const FallibleCall& call : spread_over(calls_of(after_training), most_errors_after_training))
      add(call, errors_of(call.op)[1], false).relaunches = true;
  }
  // A restart would mend such a product, but nobody restarts a job that has exited with 0.
  if (const Save* save = after_training != nullptr ? after_training : saves.back();
      is_a_product(*save, timeline, baseline.scenario.job)) {
    for (const FallibleCall& call : spread_over(calls_of(save), most_errors_in_outputs))
      add(call, errors_of(call.op)[0], false);
  }
  std::vector<FallibleCall> last = fallible_calls(timeline, points, [&](size_t index) {
    return index >= start_of_final_outputs(timeline) && operations[index].is_on_outputs &&
           !is_saving(operations[index]);
  });
  std::erase_if(
      last, [](const FallibleCall& call) { return call.op != FileOp::write && call.op != FileOp::rename; });
  for (const FallibleCall& call : spread_over(last, most_errors_in_outputs))
    add(call, errors_of(call.op)[0], false);
}

// A handler may look for one kind of error, so each line gets the likelier one, and some get the others.
void add_exceptions(const Baseline& baseline, TrialList& plan) {
  const std::vector<JobProcesses::Lines>& all = baseline.processes.lines;
  for (const auto& [target, lines] : all) {
    std::vector<TrainingLine> fallible;
    std::ranges::copy_if(lines, std::back_inserter(fallible), &TrainingLine::may_raise);
    const auto add = [&, &target = target](const char* exception, size_t most) {
      for (const TrainingLine& line : spread_over(fallible, most))
        plan.add(FaultFamily::raise, {}, target + " " + exception).live = {
            Fault{.kind = "raise", .target = target, .when = at_a_line(line).when, .exception = exception}};
    };
    const bool is_first = target == all[0].target;
    add(is_first ? "cuda-out-of-memory" : "collective-error",
        is_first ? most_lines_raising : most_lines_for_a_collective);
    if (is_first) add("collective-error", most_lines_for_a_collective);
  }
}

}  // namespace derail
