#include "derail/scenarios/chaos/schedule.h"

#include <algorithm>
#include <cerrno>
#include <random>

#include "derail/inject/kinds.h"
#include "derail/inject/schedule.h"
#include "derail/scenarios/engine/baseline.h"

namespace derail {
namespace {

using std::chrono::milliseconds;

// A job that skips a bad step ends elsewhere than the baseline, but with numbers wherever that has them.
constexpr double any_number = 1e30;

class ScheduleGenerator {
 public:
  ScheduleGenerator(const FaultSpace& space, uint64_t seed, int64_t number) : space_(space) {
    std::seed_seq words = {seed & UINT32_MAX, seed >> 32, static_cast<uint64_t>(number)};
    random_.seed(words);
  }

  Schedule run() {
    switch_families_off();
    for (int64_t rounds = pick({1, 1, 2, 2, 3, 4}); rounds > 0; --rounds) {
      for (int64_t mild = pick({0, 0, 1, 2}); mild > 0; --mild) add(false);
      add(true);
    }
    if (schedule_.empty()) add(false);
    return schedule_;
  }

 private:
  // The standard's distributions differ between libraries.
  size_t below(size_t bound) { return random_() % bound; }
  bool one_in(size_t count) { return below(count) == 0; }
  int64_t pick(std::initializer_list<int64_t> choices) { return choices.begin()[below(choices.size())]; }
  template <typename Item>
  const Item& pick_from(const std::vector<Item>& items) {
    return items[below(items.size())];
  }

  // With everything on, the faults that end an attempt soonest would crowd the others out.
  void switch_families_off() {
    while (enabled_.empty()) {
      for (const std::string& family : chaos_families()) {
        if (one_in(2)) continue;
        std::ranges::copy_if(
            space_.faults, std::back_inserter(enabled_),
            [&](const FaultSpace::WeightedFault& choice) { return choice.family == family; });
      }
    }
  }

  const FaultSpace::WeightedFault* pick_fault(bool ends_attempt) {
    std::vector<const FaultSpace::WeightedFault*> candidates;
    for (const FaultSpace::WeightedFault& choice : enabled_)
      candidates.insert(candidates.end(), choice.ends_attempt == ends_attempt ? choice.weight : 0, &choice);
    return candidates.empty() ? nullptr : pick_from(candidates);
  }

  Trigger during_recovery() {
    if (space_.announces_saves && one_in(3)) return {.point = "resumed"};
    if (one_in(2))
      return {.nth = static_cast<int>(pick({1, 1, 2, 3})),
              .file = FileTrigger{FileOp::read, pick_from(space_.checkpoints), "all"}};
    return {.after = milliseconds(pick({0, 1, 3, 10, 50, 300}))};
  }

  Trigger amid_a_save(bool must_write) {
    std::vector<FaultSpace::Call> calls = space_.calls;
    if (must_write)
      std::erase_if(calls, [](const FaultSpace::Call& call) { return call.trigger.op != FileOp::write; });
    const FaultSpace::Call call = pick_from(calls.empty() ? space_.calls : calls);
    // A resumed job has fewer saves left.
    const size_t most = attempt_ == 0 ? call.count : std::max(1, call.count / (2 * attempt_ + 1));
    Trigger when{.nth = 1 + static_cast<int>(below(most)), .file = call.trigger};
    when.file->is_after = !must_write && one_in(2);
    if (call.trigger.op == FileOp::write && one_in(3)) when.file->bytes = pick({1, 20, 500});
    return when;
  }

  Trigger at_a_step(bool ends_attempt) {
    const size_t left = space_.steps.size() - next_step_;
    // A mild fault has to come before the attempt ends, and later rounds need steps too.
    const size_t index = next_step_ + below(ends_attempt && one_in(2) ? left : (left + 2) / 3);
    next_step_ = std::min(index + 1, space_.steps.size() - 1);
    Trigger when{.step = space_.steps[index]};
    if (ends_attempt && one_in(4)) when.delay = milliseconds(pick({1, 2, 5}));
    return when;
  }

  Trigger trigger_for(const FaultSpace::WeightedFault& choice) {
    const Effect effect = find_fault_kind(choice.kind)->effect;
    if (effect == Effect::refusal || type_of(choice.kind) == FaultType::slow_disk) return amid_a_save(true);
    if (attempt_ > 0 && one_in(3)) return during_recovery();
    return space_.steps.empty() || one_in(3) ? amid_a_save(false) : at_a_step(choice.ends_attempt);
  }

  std::string pick_target(const Fault& fault) {
    const TaskInfo& task = pick_from(space_.tasks);
    const bool suits_many =
        type_of(fault.kind) == FaultType::kill || type_of(fault.kind) == FaultType::preempt ||
        type_of(fault.kind) == FaultType::disk_full || type_of(fault.kind) == FaultType::delay;
    if (type_of(fault.kind) == FaultType::power_loss || (suits_many && one_in(3))) return "all";
    // What a disk refuses has to be a call of the target's.
    const bool is_about_the_caller = fault.when.file && find_fault_kind(fault.kind)->needs_file_watch;
    return is_about_the_caller ? fault.when.file->by : task.name;
  }

  void pick_options(const FaultSpace::WeightedFault& choice, Fault& fault) {
    if (!choice.ends_attempt) fault.lasts = milliseconds(pick({5, 20, 100, 300}));
    if (type_of(fault.kind) == FaultType::exit) fault.code = static_cast<int>(pick({1, 3, 137}));
    if (type_of(fault.kind) == FaultType::power_loss) fault.lose = pick_from(losses()).second;
    if (type_of(fault.kind) == FaultType::partition) fault.direction = pick_from(directions()).second;
    if (type_of(fault.kind) == FaultType::preempt && one_in(3)) fault.grace = milliseconds(pick({0, 5, 100}));
    if (type_of(fault.kind) == FaultType::slow || type_of(fault.kind) == FaultType::slow_disk ||
        type_of(fault.kind) == FaultType::delay)
      fault.by = milliseconds(pick({1, 5, 20}));
    if (type_of(fault.kind) == FaultType::delay) fault.jitter = fault.by * pick({0, 1, 2}) / 2;
  }

  // A rank under the job's own launcher, that launcher, a loader's worker, or whom the scheduler warns.
  void pick_process(Fault& fault) {
    const JobProcesses& processes = space_.processes;
    const FaultKind& kind = kind_named(fault.kind);
    if (kind.type == FaultType::preempt && space_.deployment) {
      fault.target = "all";
      fault.signal = space_.deployment->signal;
      fault.process = space_.deployment->process;
      return;
    }
    if (kind.type == FaultType::preempt && !processes.signals.empty() && one_in(2))
      fault.signal = pick_from(std::vector(processes.signals.begin(), processes.signals.end()));
    if (kind.effect > Effect::stall || kind.hits_every_task) return;
    const bool takes_a_process = kind.type == FaultType::kill || kind.type == FaultType::preempt;
    if (kind.type == FaultType::kill && processes.with_loader && one_in(4)) {
      std::tie(fault.target, fault.process) = std::pair(*processes.with_loader, ProcessChoice::loader);
    } else if (!processes.ranks.empty() && takes_a_process && one_in(3)) {
      fault.process = one_in(2) ? ProcessChoice::launcher : ProcessChoice::all;
    } else if (!processes.ranks.empty() && (!takes_a_process || !one_in(3))) {
      fault.target = "rank-" + std::to_string(pick_from(processes.ranks));
    }
  }

  void pick_exception(Fault& fault) {
    auto [target, lines] = pick_from(space_.processes.lines);
    std::erase_if(lines, [](const TrainingLine& line) { return !line.may_raise; });
    fault.target = target;
    fault.exception = pick_from(
        std::vector<std::string>{"RuntimeError", "MemoryError", "cuda-out-of-memory", "collective-error"});
    if (lines.empty()) return;
    // A resumed job has fewer steps left.
    const TrainingLine& line = pick_from(lines);
    fault.when = {.nth = 1 + static_cast<int>(below(std::max(1, 2 * line.nth / (2 * attempt_ + 1) - 1))),
                  .line = line.place};
  }

  void pick_write_error(Fault& fault) {
    fault.error = static_cast<int>(pick({EIO, EIO, EACCES, EDQUOT, ESTALE}));
    if (!fault.when.file || one_in(2)) return;
    const FaultSpace::Call& call = pick_from(space_.calls);
    if (call.trigger.op != FileOp::create && call.trigger.op != FileOp::rename &&
        call.trigger.op != FileOp::write)
      return;
    fault.when = {.file = call.trigger};
    fault.target = call.trigger.by;
    if (one_in(2)) {
      std::tie(fault.lasts, fault.path) = std::pair(std::chrono::hours(24), all_checkpoints);
      fault.calls = {call.trigger.op.value_or(FileOp::write)};
      return;
    }
    fault.drops_data = call.trigger.op == FileOp::write;
    if (fault.drops_data) fault.when.file->op = FileOp::close;
  }

  void add_own(const FaultSpace::WeightedFault& choice) {
    std::vector<Fault> alike = space_.own;
    std::erase_if(alike, [&](const Fault& fault) { return fault.kind != choice.kind; });
    Fault fault = pick_from(alike);
    fault.times = 1;
    if (choice.family == "numbers") {
      if (!space_.steps.empty() && !fault.when.point) fault.when = at_a_step(false);
      if (fault.when.point) fault.when.nth = 1 + static_cast<int>(below(space_.steps.size() / 2 + 1));
      schedule_.push_back({fault, choice.family});
      return;
    }
    // Only the first crash is sure to find two whole checkpoints, so that there is one to fall back on.
    if (!schedule_.empty()) return;
    fault.when = {.point = std::string(restart_point)};
    schedule_.push_back({fault, choice.family});
    schedule_.push_back(
        {{"kill", pick_from(space_.tasks).name, {.step = space_.after_two_saves}}, "process", true});
    next_step_ = std::lower_bound(space_.steps.begin(), space_.steps.end() - 1, space_.after_two_saves) -
                 space_.steps.begin();
    ++attempt_;
  }

  void add(bool ends_attempt) {
    const FaultSpace::WeightedFault* choice = pick_fault(ends_attempt);
    if (choice == nullptr) return;
    if (type_of(choice->kind) == FaultType::corrupt || choice->family == "numbers") return add_own(*choice);
    Fault fault{.kind = choice->kind, .when = trigger_for(*choice)};
    fault.target = pick_target(fault);
    pick_options(*choice, fault);
    pick_process(fault);
    if (type_of(fault.kind) == FaultType::raise) pick_exception(fault);
    if (type_of(fault.kind) == FaultType::io_error) pick_write_error(fault);
    if (type_of(fault.kind) == FaultType::s3_error) fault.s3_error = pick_from(s3_errors()).second;
    if (type_of(fault.kind) == FaultType::overlap)
      std::tie(fault.target, fault.lasts, fault.pauses) =
          std::tuple("all", milliseconds(pick({100, 1000, 3000})), one_in(2));
    schedule_.push_back({fault, choice->family, ends_attempt});
    attempt_ += ends_attempt ? 1 : 0;
  }

  const FaultSpace& space_;
  std::mt19937_64 random_;
  std::vector<FaultSpace::WeightedFault> enabled_;
  Schedule schedule_;
  int attempt_ = 0;
  size_t next_step_ = 0;
};

}  // namespace

Schedule draw_schedule(const FaultSpace& space, uint64_t seed, int64_t number) {
  return ScheduleGenerator(space, seed, number).run();
}

Scenario scenario_with(const Scenario& plain, const Schedule& schedule) {
  Scenario scenario = plain;
  Job& job = scenario.job;
  int attempt = 0;
  for (const DrawnFault& drawn : schedule) {
    job.faults.emplace_back(drawn.fault).when.attempt = attempt;
    attempt += drawn.ends_attempt ? 1 : 0;
    if (type_of(drawn.fault.kind) == FaultType::nan) scenario.expect.tolerance = any_number;
    if (type_of(drawn.fault.kind) == FaultType::bit_flip) scenario.expect.same_as_baseline = false;
  }
  // A mild fault may end an attempt too, if it outlasts a deadline of the job's.
  const size_t each = job.restart == RestartPolicy::task ? tasks_of(job).size() : 1;
  job.max_restarts = static_cast<int>(schedule.size() * each);
  allow_for_faults(job);
  return scenario;
}

}  // namespace derail
