#include "derail/scenarios/explore/trial_scheduler.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/scenarios/explore/plan.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail {
namespace {

using State = Trial::State;

constexpr int urgent = -100;
constexpr int new_shape = -10;

// Merging a point takes a pass through its journal, so those that get no run anyway have a limit.
class MergeAllowance {
 public:
  bool covers(const Trial& trial) {
    return (replayed_ += trial.cut.operations) <= most_operations && !was_interrupted();
  }

 private:
  static constexpr size_t most_operations = 20'000'000;
  size_t replayed_ = 0;
};

// Otherwise it can neither rejoin nor be rejoined.
bool has_two_saves_ahead(const Trial& trial) {
  const Timeline* first = trial.timeline;
  while (first->parent != nullptr) first = first->parent;
  return std::ranges::count_if(first->saves, &Save::has_data) >= trial.saves_before() + 2;
}

// The rest is as in the other run. What each has seen of its own crash state stays its own.
TrialResult continued_as(const TrialResult& other, TrialResult own) {
  TrialResult result = other;
  result.trace.reset();
  own.resume.has_restored = other.resume.has_restored;
  result.resume = std::move(own.resume);
  result.looks = std::move(own.looks);
  result.varying_variables.reset();
  result.has_equal_memory = own.has_equal_memory;
  result.elapsed = own.elapsed;
  result.was_warm = own.was_warm || other.was_warm;
  return result;
}

}  // namespace

TrialScheduler::TrialScheduler(Baseline& baseline, Timeline clean_run, const ExploreOptions& options,
                               const Resources& resources)
    : baseline_(baseline),
      options_(options),
      resources_(resources),
      deduplicator_(baseline, places_named_in(baseline.scenario, resources.testbed.workspace())),
      needs_file_accesses_(!options.is_exhaustive),
      finished_(baseline),
      hangs_(baseline),
      planner_(baseline, options, [this](std::deque<Trial> trials) { add(std::move(trials)); }) {
  planner_.begin(std::move(clean_run));
}

void TrialScheduler::add(std::deque<Trial> trials) {
  const std::string_view folder = interned(options_.folder / "trials");
  for (; !trials.empty(); trials.pop_front()) {
    Trial& trial = trials_.emplace_back(std::move(trials.front()));
    trial.number = trials_.size();
    trial.folder_of_trials = folder;
    if (trial.state == State::waiting) enqueue(trial);
  }
}

// The runs with held ranks come first, since the other trials are planned from them.
void TrialScheduler::enqueue(Trial& trial) {
  const bool is_new = !trial.is_for_another_shard && shapes_.insert(trial.shape).second;
  queue_.push(trial.timeline == nullptr
                  ? urgent
                  : trial.priority + (is_new || !trial.journal_title.empty() ? new_shape : 0),
              trial);
}

bool TrialScheduler::recall(Trial& trial) {
  std::optional<TrialResult> pass = resources_.passes.find(trial);
  if (!pass) return false;
  trial.state = State::done;
  trial.is_remembered = true;
  trial.result = std::make_shared<const TrialResult>(std::move(*pass));
  return true;
}

bool TrialScheduler::merge(Trial& trial) {
  if (options_.is_exhaustive || trial.is_repeated) return false;
  trial.duplicate_of = deduplicator_.find(trial, trial.is_left_out || finished_.may_rejoin(trial));
  if (trial.duplicate_of != nullptr) learn_about_kind(trial, *trial.duplicate_of);
  trial.is_amid_failures =
      trial.duplicate_of == nullptr && (trial.duplicate_of = windows_.find(trial)) != nullptr;
  return trial.duplicate_of != nullptr;
}

void TrialScheduler::merge_left_out() {
  MergeAllowance allowance;
  for (Trial& trial : trials_) {
    if (!trial.is_left_out || trial.is_for_another_shard || trial.duplicate_of != nullptr) continue;
    if (!allowance.covers(trial)) return;
    merge(trial);
  }
}

// Sampling keeps long runs of calls affordable. If it has left out only a few, they are tried after all.
bool TrialScheduler::take_up_left_out() {
  std::vector<Trial*> rest;
  int64_t runs = 0;
  for (Trial& trial : trials_) {
    runs += trial.state == State::done ? 1 : 0;
    if (trial.is_left_out && !trial.is_for_another_shard && trial.duplicate_of == nullptr)
      rest.push_back(&trial);
  }
  if (std::ssize(rest) > runs) {
    MergeAllowance allowance;
    std::erase_if(rest, [&](Trial* trial) {
      return allowance.covers(*trial) &&
             (trial->duplicate_of = deduplicator_.find_apart_from_logs(*trial)) != nullptr;
    });
  }
  if (std::ssize(rest) > runs) return false;
  for (Trial* trial : rest) {
    trial->is_left_out = false;
    trial->state = State::waiting;
    enqueue(*trial);
  }
  return !rest.empty();
}

void TrialScheduler::merge_waiting() {
  if (queue_.empty()) return;
  TrialQueue rest;
  for (MergeAllowance allowance; !queue_.empty();) {
    Trial& trial = queue_.pop();
    const bool may_merge =
        trial.state == State::waiting && trial.later_losses == 0 && allowance.covers(trial);
    if (!may_merge || !merge(trial)) rest.push(0, trial);
  }
  queue_ = std::move(rest);
  judge_duplicates();
}

void TrialScheduler::start(Trial& trial, TrialPool& pool) {
  trial.duplicate_of = nullptr;
  if (trial.later_losses > 0) add(plan_later_losses(trial));
  if (trial.state == State::waiting && recall(trial)) {
    deduplicator_.note_start(trial);
    return note_done(false);
  }
  if (trial.state == State::waiting && merge(trial)) return note_done(false);
  deduplicator_.note_start(trial);
  if (trial.state == State::waiting) trial.state = State::running;
  TrialSpec spec = spec_of(baseline_, trial);
  spec.warm = resources_.warm.plan_for(trial);
  if (!trial.journal_title.empty() && !trial.needs_real_kill)
    spec.journal = resources_.testbed.workspace().store() / fmt::format("journal-{}", journals_++);
  std::vector<const Trial*> known;
  spec.records_file_accesses = !trial.must_be_cold && needs_file_accesses_;
  spec.repeats_for_missed_files = !needs_file_accesses_ && spec.timeline != nullptr;
  if (!options_.is_exhaustive && spec.records_file_accesses && finished_.applies_to(trial) &&
      has_two_saves_ahead(trial))
    spec.rejoin = finished_.plan_for(trial, deduplicator_.listing_of(trial), known);
  const bool is_hurried = !options_.is_exhaustive && hangs_.shorten_time_outs(trial, spec.scenario.job);
  pool.start(spec, [this, &trial, known, is_hurried, journal = spec.journal](TrialResult result) {
    needs_file_accesses_ = needs_file_accesses_ || result.error_of(FindingKind::lost_progress) != nullptr;
    finished_.learn_about_hook(result.hook);
    if (result.hook == HookTrust::breaks_the_job) {
      queue_.push(urgent, trial);
      return note_done(false);
    }
    if (is_hurried && !hangs_.can_accept(result)) {
      trial.needs_full_time_outs = true;
      queue_.push(urgent, trial);
      return note_done(false);
    }
    const Trial* rejoined = result.rejoined ? known.at(*result.rejoined) : nullptr;
    if (!result.was_cut_off) trial.rejoined = rejoined;
    if (rejoined != nullptr && !finished_.is_trusted(trial.shape)) {
      trial.must_run_to_end = true;
      queue_.push(urgent, trial);
    }
    if (rejoined != nullptr) result = continued_as(*rejoined->result, std::move(result));
    finish(trial, std::move(result), journal);
  });
}

void TrialScheduler::finish(Trial& trial, TrialResult result, const Path& journal) {
  if (result.was_cut_off) {
    if (trial.state == State::running) trial.state = State::waiting;
    return remove_results(trial.folder());
  }
  const bool is_in_doubt = !result.findings.empty() && result.findings[0].severity == Severity::inconclusive;
  if (result.was_warm && is_in_doubt) {
    trial.must_be_cold = true;
    queue_.push(urgent, trial);
    return note_done(false);
  }
  trial.state = State::done;
  trial.result = std::make_shared<const TrialResult>(std::move(result));
  trial.is_remembered = false;
  resources_.passes.add(trial);
  deduplicator_.learn_from(trial);
  windows_.learn_from(trial);
  hangs_.learn_from(trial);
  learn_about_kind(trial, trial);
  const bool has_failed = trial.result->error() != nullptr && trial.result->has_landed;
  planner_.learn_from(trial, has_failed ? Path() : journal);
  if (!has_failed) remove_results(trial.folder());
  note_done(has_failed && !trial.is_for_another_shard);
}

void TrialScheduler::note_done(bool has_failed) {
  ++done_;
  failed_ += has_failed ? 1 : 0;
  if (options_.on_progress) options_.on_progress(done_, started_ + queue_.size(), failed_);
}

void TrialScheduler::run(Deadline deadline) {
  TrialPool pool(resources_.testbed, baseline_, resources_.slots, deadline);
  while (!was_interrupted()) {
    if (!queue_.empty() && pool.has_room() && !has_passed(deadline)) {
      ++started_;
      start(queue_.pop(), pool);
    } else if (!pool.is_idle()) {
      pool.wait();
    } else if (merge_left_out(); has_passed(deadline) || !(take_up_left_out() || settle_merges())) {
      break;
    }
  }
  judge_duplicates();
}

void TrialScheduler::judge_duplicates() {
  std::map<const Trial*, std::shared_ptr<const TrialResult>> shared;
  for (Trial& trial : trials_) {
    if (trial.duplicate_of == nullptr) continue;
    const bool is_newly_judged = trial.state == State::waiting;
    trial.state = trial.duplicate_of->state == State::done ? State::identical
                  : trial.is_left_out                      ? State::skipped
                                                           : State::waiting;
    const auto [result, is_new] = shared.try_emplace(trial.duplicate_of, trial.duplicate_of->result);
    trial.result = result->second;
    if (is_new) {
      TrialResult& copy = trial.edit_result();
      copy.looks = {};
      copy.trace.reset();
      copy.resume.is_ahead = false;
      result->second = trial.result;
    }
    if (trial.state == State::identical && is_newly_judged) resources_.passes.add(trial);
  }
}

// What has finished may be judged otherwise now, so nothing rejoins it.
void TrialScheduler::repeat(Trial& trial) {
  finished_.forget_all();
  trial.is_repeated = true;
  queue_.push(urgent, trial);
}

void TrialScheduler::learn_about_kind(const Trial& trial, const Trial& tried) {
  const bool had_failed = finished_.has_failed(trial.shape);
  finished_.learn_from(trial, tried);
  if (!had_failed && finished_.has_failed(trial.shape)) withdraw_doubted_passes();
}

// Once a kind has failed, no point of it may rest on a trial that ended early, whatever that trial's own
// kind. A remembered pass may have ended early too.
bool TrialScheduler::withdraw_doubted_passes() {
  bool has_withdrawn = false;
  for (const Trial& point : trials_) {
    Trial& tried = trials_[(point.duplicate_of != nullptr ? *point.duplicate_of : point).number - 1];
    if (tried.state != State::done || (tried.rejoined == nullptr && !tried.is_remembered) ||
        !finished_.has_failed(point.shape) || std::exchange(tried.must_run_to_end, true))
      continue;
    queue_.push(urgent, tried);
    has_withdrawn = true;
  }
  if (has_withdrawn) resources_.passes.forget_all();
  return has_withdrawn;
}

// Returns whether that has made more work.
bool TrialScheduler::settle_merges() {
  // A point may have been merged with a trial that was still running.
  for (const Trial& point : trials_) {
    if (point.duplicate_of != nullptr && !point.is_amid_failures)
      finished_.learn_from(point, *point.duplicate_of);
  }
  return withdraw_doubted_passes();
}

void TrialScheduler::repeat_all_warm() {
  deduplicator_.forget_all();
  windows_.forget_all();
  hangs_.forget_all();
  finished_.forget_all();
  resources_.passes.forget_all();
  for (Trial& trial : trials_) {
    const bool was_warm = trial.state == State::done && trial.result->was_warm;
    if (!was_warm && trial.duplicate_of == nullptr) continue;
    const bool has_failed = was_warm && trial.result->error() != nullptr;
    trial.duplicate_of = nullptr;
    if (!has_failed) trial.state = trial.is_left_out ? State::skipped : State::waiting;
    if (trial.is_left_out) continue;
    queue_.push(has_failed ? urgent + 1 : trial.priority, trial);
  }
}

void TrialScheduler::repeat_with_real_kills() {
  resources_.passes.forget_all();
  queue_ = {};
  for (Trial& trial : trials_) {
    if (trial.live && trial.state == State::waiting) queue_.push(trial.priority, trial);
    if (trial.live || trial.state == State::skipped || (trial.is_known() && trial.result->error() != nullptr))
      continue;
    trial.duplicate_of = nullptr;
    trial.needs_real_kill = true;
    trial.state = trial.is_for_another_shard || trial.is_left_out ? State::skipped : State::waiting;
    if (trial.state == State::waiting) queue_.push(trial.priority, trial);
  }
}

}  // namespace derail
