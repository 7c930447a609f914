#include "derail/scenarios/engine/baseline.h"

#include <algorithm>

#include "derail/checkpoint/storage/disk_use.h"
#include "derail/checkpoint/storage/storage_model.h"
#include "derail/core/system.h"
#include "derail/inject/kinds.h"

namespace derail {
namespace {

constexpr int most_default_slots = 16;
constexpr uint64_t least_space_for_trials = uint64_t{2} << 30;
constexpr int slowdown_by_listing_lines = 30;
constexpr Duration time_to_start_listing = std::chrono::seconds(30);
constexpr Duration longest_emergency_save = launchers_patience + std::chrono::seconds(5);
constexpr Duration longest_wait_to_retry = std::chrono::seconds(35);
constexpr int waits_for_caches_in_a_step = 4;
constexpr int waits_for_caches_in_a_run = 100;

OutsideUsed outside_of(const std::optional<History>& run) {
  const auto used = run ? run->all<OutsideUsed>() : std::vector<Timed<OutsideUsed>>();
  return used.empty() ? OutsideUsed() : *used[0];
}

// What both clean runs asked for by name outside their folder, so that two trials would get in each other's
// way.
std::optional<std::string> shared_resource(const Baseline& baseline, const Journal& clean_run) {
  // No rename leads into a slot, or out of one.
  for (const FileOperation& operation : clean_run.operations) {
    const FileCall& call = operation.call;
    if (!call.destination.empty() && !call.path.starts_with("/proc/") &&
        call.path.starts_with('/') != call.destination.starts_with('/'))
      return "a " + describe(call);
  }
  const OutsideUsed first = outside_of(baseline.clean.baseline);
  const OutsideUsed second = outside_of(baseline.clean.second_baseline);
  const auto claim = std::ranges::find_first_of(first.claims, second.claims);
  if (claim != first.claims.end() && !has_private_network(baseline.scenario.job)) return *claim;
  return shared_outside_file(baseline);
}

// The journal has each byte that the job writes once, and the trials together get as much again.
int slots_for_disk_space(const Journal& clean_run) {
  const DiskUse use = disk_use_of(clean_run);
  const uint64_t slots = std::max(use.written, least_space_for_trials) / std::max<uint64_t>(use.peak, 1);
  return static_cast<int>(std::clamp<uint64_t>(slots, 1, most_default_slots));
}

}  // namespace

std::optional<std::string> shared_outside_file(const Baseline& baseline) {
  const auto files_of = [](const std::optional<History>& run) {
    std::vector<std::string> files = outside_of(run).files;
    for (const auto made : run ? run->all<MadeOutside>() : std::vector<Timed<MadeOutside>>())
      files.insert(files.end(), made->paths.begin(), made->paths.end());
    return files;
  };
  const std::vector<std::string> first = files_of(baseline.clean.baseline);
  const auto both = std::ranges::find_first_of(first, files_of(baseline.clean.second_baseline));
  return both != first.end() ? std::optional(*both) : std::nullopt;
}

size_t process_count_of(const Baseline& baseline) {
  return std::max(tasks_of(baseline.scenario.job).size(), baseline.processes.ranks.size());
}

void apply_baseline(const Baseline& baseline, RunOptions& options) {
  options.trace = baseline.trace;
  options.stored_bytes = baseline.stored_bytes;
  if (!baseline.watches_steps) return;
  if (!options.state) options.state.emplace();
  options.state->reports_steps = true;
}

RunPlan plan_clean_run(const Baseline& baseline, Stage stage, const Path& scenario_folder) {
  RunPlan plan{stage, options_for(baseline.scenario, stage, baseline.clean),
               folder_of(scenario_folder, stage)};
  apply_baseline(baseline, plan.options);
  return plan;
}

void survey_processes(Baseline& baseline, Testbed& testbed, bool wants_lines) {
  baseline.processes = baseline.clean.baseline ? processes_in(*baseline.clean.baseline) : JobProcesses();
  if (!wants_lines || !baseline.processes.runs_python) return;
  Scenario scenario = baseline.scenario;
  scenario.job.hang_timeout = scenario.job.start_timeout = std::nullopt;
  scenario.job.timeout = slowdown_by_listing_lines * baseline.timing.whole + time_to_start_listing;
  RunPlan plan = plan_clean_run(baseline, Stage::second_baseline, {});
  plan.options.state = StateWatch{.lists_lines = true};
  baseline.processes.lines = lines_in(testbed.run(scenario, std::move(plan)), baseline.processes);
}

// An emergency save shows no progress, and a job may wait before it tries a failed call again.
void allow_for_faults(Job& job) {
  Duration more{};
  for (const Fault& fault : job.faults) {
    if (type_of(fault.kind) == FaultType::preempt)
      more = std::max(more, std::min(fault.grace.value_or(job.grace), longest_emergency_save));
    if (is_an_io_error(fault.kind) && (!fault.lasts || type_of(fault.kind) == FaultType::s3_error))
      more = longest_wait_to_retry;
  }
  if (storage_model(job.storage.kind).rules().caches_lookups) {
    more += waits_for_caches_in_a_step * job.storage.cache;
    if (job.timeout && job.timeout < forever) *job.timeout += waits_for_caches_in_a_run * job.storage.cache;
  }
  if (job.hang_timeout) *job.hang_timeout += more;
  if (job.start_timeout) *job.start_timeout += more;
}

int choose_slots(Baseline& baseline, const Journal& clean_run, const Workspace& workspace, int wanted,
                 std::string& why_one) {
  const int cores = core_count();
  const int tasks = static_cast<int>(process_count_of(baseline));
  int slots = wanted > 0 ? wanted : std::clamp(cores / tasks, std::min(cores, 2), most_default_slots);
  if (const int most = slots_for_disk_space(clean_run); wanted <= 0 && most < slots) {
    slots = most;
    if (slots == 1) why_one = "the job's files are large (see --jobs)";
  }
  const auto shared = shared_resource(baseline, clean_run);
  if (slots > 1 && (shared || !workspace.has_slots())) {
    slots = 1;
    why_one = shared ? "every run uses " + *shared : "mount namespaces cannot keep them apart here";
  }
  baseline.timing.set_time_outs(baseline.scenario.job, (slots * tasks + cores - 1) / cores);
  return slots;
}

}  // namespace derail
