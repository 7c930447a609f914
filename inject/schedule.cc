#include "derail/inject/schedule.h"

#include <algorithm>
#include <utility>

#include "derail/core/error.h"

namespace derail {
namespace {

bool is_among(const std::vector<size_t>& sorted, size_t rank) {
  return std::binary_search(sorted.begin(), sorted.end(), rank);
}

// Logs skip steps, so passing the number counts too. Resuming beyond it does not.
bool reaches(int64_t goal, std::optional<int64_t> last, int64_t value, int attempt) {
  return last ? (*last < goal && value >= goal) || (value == goal && *last > value)
              : value == goal || (value > goal && attempt == 0);
}

bool is_for_another_rank(const Fault& fault, std::optional<int> own_rank) {
  return own_rank && rank_in(fault.target).value_or(*own_rank) != *own_rank;
}

}  // namespace

FaultSchedule::FaultSchedule(const std::vector<Fault>& faults, std::vector<TaskInfo> tasks,
                             const std::optional<std::set<std::string>>& stepping_tasks)
    : reporters_known_(stepping_tasks.has_value()) {
  for (TaskInfo& info : tasks) {
    add_task(std::move(info));
    tasks_.back().steps.reports = stepping_tasks && stepping_tasks->contains(tasks_.back().info.name);
  }
  for (const Fault& fault : faults) add_fault(fault);
}

size_t FaultSchedule::add_fault(const Fault& fault) {
  Entry entry{fault, find_fault_kind(fault.kind)};
  if (entry.kind == nullptr) throw InputError("unknown fault '" + fault.kind + "'");
  if (entry.kind->type == FaultType::signal && fault.signal == 0)
    throw InputError("the fault 'signal' needs a signal");
  Trigger& when = entry.fault.when;
  if (!when.step && !when.epoch && !when.point && !when.output && !when.after && !when.file && !when.line)
    when.after = Duration::zero();
  if (when.output) entry.pattern.emplace(*when.output);
  watches_lines_ = watches_lines_ || entry.pattern;
  entry.occurrences.resize(tasks_.size());
  for (size_t rank = 0; rank < tasks_.size(); ++rank) {
    if (is_named_by(tasks_[rank].info, fault.target)) entry.targets.push_back(rank);
  }
  if (const auto rank = rank_in(fault.target)) {
    has_rank_targets_ = true;
    entry.targets = {std::cmp_less(*rank, tasks_.size()) ? static_cast<size_t>(*rank) : 0};
  }
  entries_.push_back(std::move(entry));
  return entries_.size() - 1;
}

void FaultSchedule::add_task(TaskInfo task) {
  for (Entry& entry : entries_) {
    entry.occurrences.push_back(0);
    if (is_named_by(task, entry.fault.target)) entry.targets.push_back(tasks_.size());
  }
  tasks_.push_back({std::move(task)});
}

void FaultSchedule::task_started(size_t rank, int attempt) {
  Task& task = tasks_[rank];
  task.attempt = attempt;
  task.alive = true;
  task.linked = false;
  task.steps.last = task.epochs.last = std::nullopt;
  task.rank_steps.clear();
  for (Entry& entry : entries_) {
    entry.occurrences[rank] = 0;
    const auto& file = entry.fault.when.file;
    const std::string& by = file && !file->by.empty() ? file->by : entry.fault.target;
    if (rank_in(by) || is_named_by(task.info, by)) entry.file_calls = 0;
  }
}

void FaultSchedule::task_linked(size_t rank) { tasks_[rank].linked = true; }

void FaultSchedule::rank_found(int own_rank, size_t task) {
  for (Entry& entry : entries_) {
    if (rank_in(entry.fault.target) == own_rank) entry.targets = {task};
  }
}

void FaultSchedule::task_ending(size_t rank) { tasks_[rank].alive = false; }

void FaultSchedule::job_restarting() {
  for (Entry& entry : entries_) entry.awaited.clear();
}

bool FaultSchedule::is_armed(const Entry& entry, size_t rank) const {
  const Task& task = tasks_[rank];
  const bool needs_live_task = entry.kind->effect != Effect::damage;
  return (task.alive || !needs_live_task) &&
         entry.fault.when.attempt.value_or(task.attempt) == task.attempt &&
         (entry.rounds < entry.fault.times || entry.awaited.contains(rank));
}

// Often only one rank reports, and then its count stands for the others. But a task that has merely not
// reported yet must not be hit early: with the library, the fault is promised inside its own call.
bool FaultSchedule::speaks_for(size_t reporter, size_t target, Counter Task::*counter) const {
  if (reporter == target) return true;
  const Task& speaker = tasks_[reporter];
  const Task& silent = tasks_[target];
  if ((silent.*counter).reports) return false;
  if (!speaker.linked || speaker.info.role != silent.info.role) return true;
  if (reporters_known_) return !silent.steps.reports;
  return silent.linked && (speaker.*counter).last.has_value();
}

std::vector<Firing> FaultSchedule::on_count(size_t rank, int64_t value, Counter Task::*counter,
                                            std::optional<int64_t> Trigger::*wanted) {
  Counter& count = tasks_[rank].*counter;
  std::vector<Firing> due;
  for (size_t index = 0; index < entries_.size(); ++index) {
    const Entry& entry = entries_[index];
    const std::optional<int64_t> goal = entry.fault.when.*wanted;
    if (!goal || !reaches(*goal, count.last, value, tasks_[rank].attempt)) continue;
    for (const size_t target : entry.targets) {
      const bool counts_itself = counter == &Task::steps &&
                                 tasks_[target].rank_steps.contains(rank_in(entry.fault.target).value_or(-1));
      if (!counts_itself && is_armed(entry, target) && speaks_for(rank, target, counter))
        due.push_back({index, target});
    }
  }
  count = {value, true};
  return due;
}

std::vector<Firing> FaultSchedule::on_step(size_t rank, int64_t step) {
  return on_count(rank, step, &Task::steps, &Trigger::step);
}

std::vector<Firing> FaultSchedule::on_rank_step(size_t rank, int own_rank, int64_t step) {
  const std::optional<int64_t> last = std::exchange(tasks_[rank].rank_steps[own_rank], step);
  std::vector<Firing> due;
  for (size_t index = 0; index < entries_.size(); ++index) {
    const Entry& entry = entries_[index];
    const std::optional<int64_t> goal = entry.fault.when.step;
    if (goal && rank_in(entry.fault.target) == own_rank && is_among(entry.targets, rank) &&
        is_armed(entry, rank) && reaches(*goal, last, step, tasks_[rank].attempt))
      due.push_back({index, rank});
  }
  return due;
}

std::vector<Firing> FaultSchedule::on_source_line(size_t rank, std::optional<int> own_rank,
                                                  std::string_view place, int64_t nth) {
  std::vector<Firing> due;
  for (size_t index = 0; index < entries_.size(); ++index) {
    const Entry& entry = entries_[index];
    if (entry.fault.when.line == place && entry.fault.when.nth == nth && is_among(entry.targets, rank) &&
        !is_for_another_rank(entry.fault, own_rank) && is_armed(entry, rank))
      due.push_back({index, rank});
  }
  return due;
}

std::vector<Firing> FaultSchedule::on_epoch(size_t rank, int64_t epoch) {
  return on_count(rank, epoch, &Task::epochs, &Trigger::epoch);
}

std::vector<Firing> FaultSchedule::on_point(size_t rank, std::string_view point,
                                            std::optional<int> own_rank) {
  std::vector<Firing> due;
  for (size_t index = 0; index < entries_.size(); ++index) {
    Entry& entry = entries_[index];
    if (entry.fault.when.point != point || !is_among(entry.targets, rank) ||
        is_for_another_rank(entry.fault, own_rank))
      continue;
    if (++entry.occurrences[rank] >= entry.fault.when.nth && is_armed(entry, rank))
      due.push_back({index, rank});
  }
  return due;
}

// Any task's line counts, because often only one rank prints.
std::vector<Firing> FaultSchedule::on_line(size_t rank, std::string_view line) {
  std::vector<Firing> due;
  for (size_t index = 0; index < entries_.size(); ++index) {
    Entry& entry = entries_[index];
    if (!entry.pattern || !entry.pattern->is_found_in(line)) continue;
    if (++entry.occurrences[rank] < entry.fault.when.nth) continue;
    for (const size_t target : entry.targets) {
      if (is_armed(entry, target)) due.push_back({index, target});
    }
  }
  return due;
}

std::vector<Firing> FaultSchedule::on_file_call(const FileCall& call, std::vector<size_t>& counted_by) {
  std::vector<Firing> due;
  for (size_t index = 0; index < entries_.size(); ++index) {
    Entry& entry = entries_[index];
    const auto& file = entry.fault.when.file;
    if (!file || !is_made_by(call, file->by.empty() ? entry.fault.target : file->by) || !matches(*file, call))
      continue;
    counted_by.push_back(index);
    if (++entry.file_calls < entry.fault.when.nth) continue;
    for (const size_t target : entry.targets) {
      if (is_armed(entry, target)) due.push_back({index, target});
    }
  }
  return due;
}

void FaultSchedule::discount(const std::vector<size_t>& counted_by) {
  for (const size_t index : counted_by) --entries_[index].file_calls;
}

std::vector<Firing> FaultSchedule::timed(size_t rank) const {
  std::vector<Firing> due;
  for (size_t index = 0; index < entries_.size(); ++index) {
    const Entry& entry = entries_[index];
    if (entry.fault.when.after && is_among(entry.targets, rank) && is_armed(entry, rank))
      due.push_back({index, rank});
  }
  return due;
}

void FaultSchedule::note_fired(const Firing& firing) {
  Entry& entry = entries_[firing.fault];
  if (!is_among(entry.targets, firing.rank)) return;  // It has only gone down with the target's node.
  if (!entry.awaited.contains(firing.rank)) {
    ++entry.rounds;
    entry.awaited.insert(entry.targets.begin(), entry.targets.end());
  }
  entry.awaited.erase(firing.rank);
}

bool FaultSchedule::claim(const Firing& firing) {
  const Entry& entry = entries_[firing.fault];
  if (!is_armed(entry, firing.rank)) return false;
  note_fired(firing);
  if (entry.kind->effect != Effect::damage) return true;
  // A file is damaged once per round: by the first target to get there.
  return entry.awaited.size() + 1 == entry.targets.size();
}

bool FaultSchedule::watches_points_of(size_t rank) const {
  return std::any_of(entries_.begin(), entries_.end(), [&](const Entry& entry) {
    const Trigger& when = entry.fault.when;
    return (when.step || when.epoch || when.point) && is_among(entry.targets, rank) && is_armed(entry, rank);
  });
}

}  // namespace derail
