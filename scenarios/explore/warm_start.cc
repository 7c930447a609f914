#include "derail/scenarios/explore/warm_start.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/glob.h"
#include "derail/core/text.h"
#include "derail/inject/scratch.h"
#include "derail/scenarios/explore/plan.h"
#include "derail/supervisor/loop/interruption.h"
#include "derail/supervisor/python/hooks.h"
#include "derail/supervisor/python/warm_starter.h"

namespace derail {
namespace {

using namespace std::chrono_literals;

constexpr Duration least_import_time = 300ms;
constexpr int cold_runs_to_pay = 10;
constexpr size_t most_programs = 3;
constexpr int most_rounds = 4;

Path records(const Workspace& workspace, const char* run) { return workspace.store() / "imports" / run; }

// After the second save, where there is one: then a restore has something to choose from.
Cut cut_to_probe(const Timeline& clean_run) {
  Cut cut{clean_run.journal.operations.size()};
  int count = 0;
  for (const Save& save : clean_run.saves) {
    if (!clean_run.is_between_saves({save.end})) continue;
    // The resumed run should have a save left to make, for the imports that this takes.
    if (count == 0 || (count == 1 && &save + 1 < &clean_run.saves.back())) cut = {save.end};
    ++count;
  }
  return cut;
}

}  // namespace

WarmStart::WarmStart(Testbed& testbed, const Job& job, const ExploreOptions& options)
    : testbed_(testbed), options_(options), has_recorded_entropy_(job.entropy.has_value()) {
  for (const std::string& path : job.checkpoints) note_changing(job, path);
}

Path WarmStart::install_recorder(Testbed& testbed, const Job& job, const ExploreOptions& options,
                                 const Timeline* resumed_from) {
  WarmStart warm(testbed, job, options);
  if (warm.recorder().empty()) return {};
  if (resumed_from == nullptr) {
    write_hook(Hook::record, warm.recorder(), warm.changing_);
    return warm.recorder();
  }
  std::set<Path> folders;
  for (const FileOperation& operation : resumed_from->journal.operations) {
    for (const Path path : {operation.call.path, operation.call.destination}) {
      if (is_saving(operation) && operation.call.op != FileOp::sync && !path.empty())
        folders.insert(path.has_parent_path() ? path.parent_path() : path);
    }
  }
  for (const Path& folder : folders) warm.note_changing(job, folder);
  Path resumed = records(testbed.workspace(), "resumed");
  write_hook(Hook::record, resumed, warm.changing_);
  return resumed;
}

// The job may reach it through the name of its source too.
void WarmStart::note_changing(const Job& job, const std::string& path) {
  if (has_wildcards(path)) return;  // What it has matched is in the journal.
  changing_.insert({testbed_.workspace().resolve(path), normalized(job.source / path)});
}

Path WarmStart::recorder() const {
  const Path folder = records(testbed_.workspace(), "fresh");
  const bool fits_on_a_path = folder.native().find(':') == std::string::npos;
  return options_.warm != Warm::never && !options_.is_exhaustive && fits_on_a_path &&
                 summary_.why_cold.empty()
             ? folder
             : Path();
}

void WarmStart::give_up(const std::string& reason) {
  interpreters_.reset();
  summary_.why_cold = reason;
  if (options_.on_stage) options_.on_stage("cold starts, since " + reason);
}

// Warm resumes have two hash seeds between them, and half of all seeds put a set of two in the baseline's
// order.
int WarmStart::smallest_cold_sample() const {
  return has_recorded_entropy_ || std::ranges::any_of(programs_, &PythonProgram::uses_hashes) ? 8 : 2;
}

void WarmStart::learn(const Path& resumed_run) {
  programs_ = learn_programs(recorder(), resumed_run);
  std::erase_if(programs_, [&](const PythonProgram& program) {
    return options_.warm != Warm::always && program.importing < least_import_time;
  });
  std::stable_sort(programs_.begin(), programs_.end(),
                   [](const auto& left, const auto& right) { return left.importing > right.importing; });
  programs_.resize(std::min(programs_.size(), most_programs));
}

void WarmStart::start_interpreters(Duration patience) {
  std::vector<Interpreter> wanted;
  for (const PythonProgram& program : programs_) {
    std::set<int> numbers;
    if (program.is_in_first_attempt && !has_recorded_entropy_) numbers.insert(0);
    if (program.is_in_resume) numbers.insert({1, spare_});
    for (const int number : numbers) wanted.push_back({&program, number});
  }
  std::set<std::string> left_out;
  for (int round = 0; round < most_rounds && !was_interrupted(); ++round) {
    const size_t known = left_out.size();
    interpreters_.reset();
    for (const Interpreter& one :
         interpreters_.emplace(testbed_.workspace(), wanted, changing_, left_out, patience).all()) {
      if (!one.failure.empty()) return give_up(std::string(one.failure));
      summary_.modules = std::max(summary_.modules, one.modules);
      for (const auto& [name, reason] : one.unfit) {
        if (left_out.insert(name).second) summary_.left_out.push_back(fmt::format("{} {}", name, reason));
      }
    }
    if (left_out.size() == known) return;
  }
  give_up("too many libraries cannot be imported ahead: " + join(summary_.left_out, "; "));
}

void WarmStart::prepare(const Baseline& learned, const Timeline& clean_run, bool has_recorded_a_resume,
                        Deadline deadline) {
  const TimingProfile& timing = learned.timing;
  if (recorder().empty()) return;
  learn({});
  if (programs_.empty() && options_.warm == Warm::always)
    return give_up("no Python 3.9 or later was seen to start; -I, -E, -S and a new PYTHONPATH hide it");
  if (programs_.empty()) return;
  if (options_.warm != Warm::always && deadline && *deadline - Clock::now() < cold_runs_to_pay * timing.whole)
    return give_up("the budget is too short for a warm start to pay");
  if (options_.on_stage) options_.on_stage("getting a warm start ready");

  Baseline baseline = learned;
  const bool is_one_process = tasks_of(baseline.scenario.job).size() == 1 && programs_.size() == 1 &&
                              processes_in(clean_run.history).ranks.empty();
  if (is_one_process && baseline.scenario.job.storage.is_local() && plan_held_runs(clean_run, timing).empty())
    spare_ = 0;
  timing.set_time_outs(baseline.scenario.job, 1);
  baseline.scenario.job.storage = {};  // As for the run that the state is cut from.
  const Trial trial{.timeline = &clean_run,
                    .cut = cut_to_probe(clean_run),
                    .folder_of_trials = interned(options_.folder / "trials")};
  const Path resumed = records(testbed_.workspace(), "resumed");
  const auto is_named_whole = [&](const std::string& path) {
    return std::ranges::any_of(
        changing_, [&](const Path& place) { return is_within(testbed_.workspace().resolve(path), place); });
  };
  for (const FileOperation& operation : clean_run.journal.operations) {
    for (const std::string& path : {operation.call.path, operation.call.destination}) {
      if (is_saving(operation) && operation.call.op != FileOp::sync && !path.empty() && !is_named_whole(path))
        note_changing(baseline.scenario.job, path);
    }
  }
  const auto try_resume = [&](const Path& import_recorder, std::shared_ptr<const WarmPlan> warm) {
    TrialSpec spec = spec_of(baseline, trial);
    spec.import_recorder = import_recorder;
    spec.warm = std::move(warm);
    spec.records_file_accesses = false;
    TrialResult result = run_alone(testbed_, baseline, spec, deadline);
    remove_results(trial.folder());
    return result;
  };
  std::optional<TrialResult> cold;
  // The learner's resume lacks the state watcher, which changes how Python starts.
  if (!has_recorded_a_resume || baseline.scenario.expect.exact_state || baseline.watches_steps) {
    remove_tree(resumed);
    write_hook(Hook::record, resumed, changing_);
    cold = try_resume(resumed, {});
  }
  if (has_passed(deadline)) return give_up("the budget is too short for a warm start to pay");
  for (const FileOperation& operation : clean_run.journal.operations) {
    for (const std::string& path : {operation.call.path, operation.call.destination}) {
      const bool is_known = operation.is_on_checkpoints || path.empty() || is_bytecode_cache(path);
      if (!is_known && operation.call.op != FileOp::sync) note_changing(baseline.scenario.job, path);
    }
  }
  learn(resumed);
  start_interpreters(30s + 10 * timing.whole);
  if (!is_on()) return;
  const TrialResult warm = try_resume({}, plan_for(trial));
  if (!warm.was_warm)
    return give_up("a resumed job is not started in the same way twice, or a fork cannot take its place");
  // Passes are compared later, in the sample, unless a budget leaves no time for that.
  if (!cold && (deadline || warm.verdict() != Verdict::pass)) cold = try_resume({}, {});
  if (has_passed(deadline)) return give_up("the budget is too short for a warm start to pay");
  if (cold && !ends_alike(trial, warm, *cold))
    give_up("a resume ends differently with a warm start than with a cold one: " +
            describe_difference(warm, *cold));
}

std::shared_ptr<const WarmPlan> WarmStart::plan_with(
    const std::map<int, std::vector<int>>& by_attempt) const {
  if (!interpreters_) return nullptr;
  auto plan = std::make_shared<WarmPlan>();
  for (const PythonProgram& program : programs_) {
    for (const auto& [attempt, numbers] : by_attempt) {
      WarmPlan::Offer offer{&program, attempt};
      for (const int number : numbers) {
        for (const Interpreter& one : interpreters_->all()) {
          if (one.program == &program && one.number == number) offer.sockets.push_back(one.socket);
        }
      }
      if (!offer.sockets.empty()) plan->offers.push_back(std::move(offer));
    }
  }
  return plan;
}

std::shared_ptr<const WarmPlan> WarmStart::plan_for(const Trial& trial) const {
  if (trial.must_be_cold || trial.needs_real_kill) return nullptr;
  // Ranks get different ones, and so do a rank's trials, so that more than one hash seed is tried.
  const std::vector<int> in_turn = trial.number % 2 == 0 ? std::vector{1, spare_} : std::vector{spare_, 1};
  if (trial.live) {
    const bool goes_by_the_clock =
        std::any_of(trial.live->begin(), trial.live->end(),
                    [](const Fault& fault) { return fault.when.after > Duration::zero(); });
    if (goes_by_the_clock) return nullptr;
    return has_recorded_entropy_ ? plan_with({{1, in_turn}})
                                 : plan_with({{0, {0}}, {1, spare_ == 0 ? std::vector{1} : in_turn}});
  }
  if (trial.timeline->attempt > 0) return plan_with({{2, {spare_}}});
  return plan_with({{1, trial.journal_title.empty() ? in_turn : std::vector{1}}});
}

bool ends_alike(const Trial& trial, const TrialResult& first, const TrialResult& second) {
  const auto kinds = [](const TrialResult& result) {
    std::set<FindingKind> all;
    for (const Finding& finding : result.findings) {
      if (finding.severity != Severity::warning) all.insert(finding.kind);
    }
    return all;
  };
  const auto start = [](const TrialResult& result) { return result.resume.position; };
  // Where a real fault lands depends on timing.
  return kinds(first) == kinds(second) && (trial.live || start(first) == start(second));
}

std::string describe_difference(const TrialResult& warm, const TrialResult& cold) {
  for (const auto& [one, other] : {std::pair(&warm, &cold), std::pair(&cold, &warm)}) {
    for (const Finding& finding : one->findings) {
      if (finding.severity != Severity::warning &&
          std::ranges::count(other->findings, finding.kind, &Finding::kind) == 0)
        return fmt::format("only {}, {}", one == &warm ? "warm" : "cold", finding.message);
    }
  }
  return "it goes on from another place";
}

}  // namespace derail
