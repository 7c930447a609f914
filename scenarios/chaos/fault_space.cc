#include "derail/scenarios/chaos/fault_space.h"

#include <algorithm>

#include "derail/inject/kinds.h"

namespace derail {
namespace {

std::vector<FaultSpace::WeightedFault> all_weighted_faults() {
  std::vector<FaultSpace::WeightedFault> faults;
  for (const FaultKind& kind : fault_kinds()) {
    const auto& [family, ending, passing] = kind.chaos;
    if (ending > 0) faults.push_back({kind.name, family, true, ending});
    if (passing > 0) faults.push_back({kind.name, family, false, passing});
  }
  return faults;
}

std::vector<FaultSpace::Call> calls_in(const Timeline& clean_run, const PathNormalizer& normalizer) {
  std::map<std::tuple<FileOp, std::string, std::string>, int> counts;
  for (const FileOperation& operation : clean_run.journal.operations) {
    if (!is_saving(operation) || operation.is_mapped) continue;
    std::string glob = normalizer.shape_of(operation.call);
    std::replace(glob.begin(), glob.end(), '#', '*');
    // Which of the ranks makes or syncs a folder first is a race.
    const bool is_own = operation.call.op == FileOp::write || operation.call.op == FileOp::create;
    ++counts[{operation.call.op, glob, is_own ? operation.call.caller() : "all"}];
  }
  std::vector<FaultSpace::Call> calls;
  calls.reserve(counts.size());
  for (const auto& [key, count] : counts)
    calls.push_back({{std::get<0>(key), std::get<1>(key), std::get<2>(key)}, count});
  return calls;
}

void note_steps(const Timeline& clean_run, FaultSpace& space) {
  std::set<int64_t> steps;
  for (const auto step : clean_run.history.all<StepReported>()) steps.insert(step->step);
  space.steps.assign(steps.begin(), steps.end());
  int saves = 0;
  for (const Save& save : clean_run.saves) {
    if (!clean_run.is_between_saves({save.end}) || ++saves != 3) continue;
    space.after_two_saves = clean_run.steps[save.begin];
  }
}

}  // namespace

const std::vector<std::string>& chaos_families() {
  static const std::vector<std::string> families = {"process", "time", "disk", "network", "numbers"};
  return families;
}

std::set<std::string> chaos_kinds() {
  std::set<std::string> kinds;
  for (const FaultSpace::WeightedFault& choice : all_weighted_faults()) kinds.insert(choice.kind);
  return kinds;
}

void FaultSpace::leave_out(const std::string& family_or_kind, const std::string& reason) {
  const auto is_meant = [&](const WeightedFault& choice) {
    return choice.kind == family_or_kind || choice.family == family_or_kind;
  };
  if (std::erase_if(faults, is_meant) > 0) left_out[family_or_kind] = reason;
}

FaultSpace make_fault_space(const Scenario& file, const Timeline& clean_run, const PathNormalizer& normalizer,
                            const ChaosOptions& options, const JobProcesses& processes) {
  FaultSpace space{.faults = all_weighted_faults(),
                   .tasks = tasks_of(file.job),
                   .calls = calls_in(clean_run, normalizer),
                   .checkpoints = file.job.checkpoints,
                   .processes = processes,
                   .deployment = file.job.deployment};
  note_steps(clean_run, space);
  space.announces_saves = !clean_run.history.all<Saved>().empty();
  space.has_library = space.announces_saves || (!space.steps.empty() && !file.job.progress);
  std::erase_if(space.faults, [&](const FaultSpace::WeightedFault& choice) {
    return !options.faults.empty() && !options.faults.contains(choice.kind) &&
           !options.faults.contains(choice.family);
  });

  // A right job may well refuse a damaged checkpoint, or train on a bad number. Only the file can say.
  std::set<std::string> kinds;
  for (const Fault& fault : file.job.faults) {
    const Effect effect = find_fault_kind(fault.kind)->effect;
    if ((effect != Effect::damage && effect != Effect::numbers) || changes_nodes(fault.kind)) continue;
    space.own.push_back(fault);
    kinds.insert(fault.kind);
  }
  for (const char* kind : {"corrupt", "nan", "bit-flip"}) {
    if (!kinds.contains(kind)) space.leave_out(kind, "it is drawn only if the file has one");
  }
  if (!space.after_two_saves) space.leave_out("corrupt", "the job does not get to a third save");
  if (space.calls.empty()) space.faults.clear();
  if (!space.has_library) space.leave_out("interrupt", "it needs the worker library");
  if (std::ranges::none_of(processes.lines, [](const auto& one) {
        return std::ranges::any_of(one.lines, &TrainingLine::may_raise);
      }))
    space.leave_out("raise", "the job runs no Python code of its own that derail can enter");
  if (!options.faults.contains("overlap") &&
      std::ranges::count(file.job.faults, "overlap", &Fault::kind) == 0)
    space.leave_out("overlap", "it is drawn only if --faults names it or the file has one");
  const bool has_buckets = !buckets_of(file.job).empty();
  if (has_buckets) space.leave_out("network", "a bucket is served on loopback");
  std::erase_if(space.faults, [&](const auto& choice) {
    return !has_buckets && type_of(choice.kind) == FaultType::s3_error;
  });
  if (space.tasks.size() < 2) space.leave_out("network", "the job has one task");
  return space;
}

}  // namespace derail
