#include "derail/scenarios/explore/finished_resumes.h"

#include <algorithm>

#include "derail/core/paths.h"
#include "derail/core/storage_paths.h"
#include "derail/scenarios/engine/outputs.h"

namespace derail {
namespace {

constexpr size_t most_traces_of_a_save = 8;
constexpr int most_runs_made_twice = 3;  // To find the variables that vary.

// Of each object, the digest of what was stored beside its bytes.
void find_metadata(const Timeline& timeline, const Cut& cut, FileDigests& metadata) {
  if (timeline.parent != nullptr) find_metadata(*timeline.parent, timeline.parent_cut, metadata);
  for (size_t index = 0; index < cut.operations; ++index) {
    const FileOperation& operation = timeline.journal.operations[index];
    const FileCall& call = operation.call;
    if (call.request.empty() || operation.data.empty()) continue;
    uint64_t& digest = metadata[call.destination.empty() ? call.path : call.destination] = 0;
    for (const DataChange& change : operation.data)
      digest += change.node != operation.node ? change.digest : 0;
  }
}

// A bucket's folders and its notes on each object come and go without a call of their own.
void add_crash_state(const Trial& trial, const CrashListing& listing, const Job& job, RejoinPlan& plan) {
  FileDigests metadata;
  if (std::ranges::any_of(job.checkpoints, is_s3_url)) find_metadata(*trial.timeline, trial.cut, metadata);
  const Journal& journal = trial.timeline->journal;
  const Path buckets = buckets_folder(journal.folder);
  for (const auto& [path, entry] : listing) {
    const bool is_folder = entry.kind == DiskNode::Kind::folder;
    if (is_within(path, buckets / object_info_folder) || (is_folder && is_within(path, buckets))) continue;
    const std::string name = journal.name_of(path);
    plan.crash_state[name] =
        is_folder ? SaveTracker::folder : entry.digest + entry.mode + entry.link_group + metadata[name];
    if (entry.kind == DiskNode::Kind::link || is_within(path, buckets) || !entry.can_be_replaced ||
        is_compared(name, job))
      plan.always_used.insert(name);
  }
}

}  // namespace

FinishedResumes::FinishedResumes(const Baseline& baseline) : baseline_(baseline) {
  if (const Runs& clean = baseline.clean; clean.baseline && clean.second_baseline)
    varying_files_ = find_varying_files(*clean.baseline, *clean.second_baseline, baseline.normalizer);
  for (const std::string& file : baseline.restored_files)
    restored_shapes_.insert(baseline.normalizer.shape_of({.path = file}));
}

// Two resumes of a job that does not repeat, or that saves on a timer, go their own ways.
bool FinishedResumes::applies_to(const Trial& trial) const {
  const Scenario& scenario = baseline_.scenario;
  return !trial.live && !trial.needs_real_kill && !scenario.job.entropy && !scenario.expect.exact_state &&
         scenario.job.storage.is_local() && baseline_.clean.second_baseline &&
         baseline_.clean.layout->is_regular != false;
}

bool FinishedResumes::may_rejoin(const Trial& trial) const {
  if (!applies_to(trial) || trial.must_run_to_end || !trial.journal_title.empty() || !is_trusted(trial.shape))
    return false;
  const std::set<int>& passed = kinds_.at(trial.shape).passed_after;
  // A start with no save takes another way through the job than a restore.
  const int saves = trial.saves_before();
  const auto earliest = passed.lower_bound(std::min(saves, 1));
  return earliest != passed.end() && *earliest <= saves;
}

std::shared_ptr<const RejoinPlan> FinishedResumes::plan_for(const Trial& trial, const CrashListing& listing,
                                                            std::vector<const Trial*>& known) const {
  const int saves = trial.saves_before();
  auto plan = std::make_shared<RejoinPlan>(
      RejoinPlan{.varying_files = &varying_files_,
                 .restored_shapes = &restored_shapes_,
                 .varying_variables = varying_variables_,
                 .are_varying_variables_known = runs_made_twice_ >= most_runs_made_twice,
                 .hook = hook_});
  add_crash_state(trial, listing, baseline_.scenario.job, *plan);
  for (const int count : may_rejoin(trial) ? std::vector{saves, saves + 1, saves - 1} : std::vector<int>()) {
    const auto found = traces_.find(count);
    if (found == traces_.end()) continue;
    for (const Trial* other : found->second) {
      const std::optional<ResumeTrace>& trace = other->result->trace;
      if (!trace || !std::ranges::all_of(trace->opened, [&](const std::string& name) {
            return trace->tolerates(name, plan->crash_state, *baseline_.clean.layout);
          }))
        continue;
      plan->known.push_back(&*trace);
      known.push_back(other);
    }
  }
  return plan;
}

void FinishedResumes::learn_from(const Trial& trial, const Trial& tried) {
  if (!applies_to(trial) || tried.state != Trial::State::done || tried.rejoined != nullptr ||
      tried.is_remembered)
    return;
  Kind& kind = kinds_[trial.shape];
  kind.has_failed = kind.has_failed || tried.result->verdict() != Verdict::pass;
  kind.passed_after.insert(trial.saves_before());
  if (const auto& varying = trial.result->varying_variables; varying && &trial == &tried) {
    varying_variables_.insert(varying->begin(), varying->end());
    ++runs_made_twice_;
  }
  std::vector<const Trial*>& traces = traces_[trial.saves_before()];
  if (&trial == &tried && trial.result->trace && traces.size() < most_traces_of_a_save)
    traces.push_back(&trial);
}

}  // namespace derail
