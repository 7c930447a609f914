#include "derail/supervisor/policy/task_group.h"

#include <fmt/core.h>

#include <algorithm>

namespace derail {

void TaskGroup::start_first_attempt(const PolicyOptions& options) {
  recorder_.record(JobStarted{tasks_});
  attempt_ = options.first_attempt;
  executor_.begin_attempt(attempt_);
  for (const TaskInfo& task : tasks_) executor_.add_run(task, attempt_);
  CurrentRuns chosen;
  for (const TaskInfo& task : tasks_of(job_, attempt_)) {
    if (!options.initial_tasks || options.initial_tasks->contains(task.name))
      chosen.push_back(executor_.runs()[task.rank]);
  }
  start(chosen, attempt_ > 0);
}

void TaskGroup::record_restart(const CurrentRuns& ended, bool may_resume) {
  Restarted restarted{.without_resuming = !may_resume};
  for (const TaskState* run : ended) restarted.ended.push_back(run->who);
  executor_.finalize(ended);
  record_watched_files(FilesSeen::Moment::restart);
  executor_.pass_restart_point(ended);
  recorder_.record(std::move(restarted));
}

void TaskGroup::restart_all(bool may_resume) {
  CurrentRuns ended = executor_.runs();
  std::erase_if(ended, [](const TaskState* run) { return !run->is_started; });
  record_restart(ended, may_resume);
  const size_t before = tasks_of(job_, attempt_).size();
  executor_.begin_attempt(++attempt_);
  // With `resume_count`, the last ranks leave or join.
  const size_t after = tasks_of(job_, attempt_).size();
  for (size_t rank = std::min(before, after); rank < std::max(before, after); ++rank) {
    std::erase(ended, executor_.runs()[rank]);
    TaskState& run = executor_.add_run(tasks_[rank], attempt_);
    if (rank < after) ended.push_back(&run);
  }
  start(ended, may_resume);
}

void TaskGroup::restart(const CurrentRuns& ended, bool may_resume) {
  record_restart(ended, may_resume);
  start(ended, may_resume);
}

TaskState& TaskGroup::run_after(TaskState& last) {
  if (last.is_running()) throw InputError(last.info.name + " is already started");
  return last.is_started ? executor_.add_run(last.info, last.who.number + 1) : last;
}

void TaskGroup::start(const CurrentRuns& last_runs, bool may_resume) {
  std::vector<Executor::Start> starts;
  for (TaskState* last : last_runs) {
    const auto added = added_roles_.find(last->info.rank);
    starts.push_back({run_after(*last),
                      added != added_roles_.end() ? added->second : role_of(job_, last->info), may_resume});
  }
  executor_.start(starts);
}

void TaskGroup::start_one(const Role& role, int index) {
  const std::string name = fmt::format("{}-{}", role.name, index);
  TaskState* last = find_run(executor_.runs(), name);
  if (last == nullptr) {
    const TaskInfo task{name, role.name, index, static_cast<int>(tasks_.size()), role.service};
    executor_.add_task(task);
    tasks_.push_back(task);
    added_roles_[task.rank] = role;
    last = &executor_.add_run(task, 0);
    recorder_.record(TaskAdded{tasks_});
  }
  if (last->exit) {
    recorder_.record(Restarted{{last->who}});
    executor_.kill(*last);
  }
  executor_.start({{run_after(*last), role}});
}

Environment TaskGroup::start_external(TaskState& last) {
  return executor_.start_external(run_after(last), role_of(job_, last.info));
}

void TaskGroup::record_watched_files(FilesSeen::Moment moment) {
  if (watched_.globs.empty()) return;
  FilesSeen seen{moment};
  for (const std::string& glob : watched_.globs) {
    if (!expand_glob(watched_.folder, glob).empty()) seen.present.push_back(glob);
  }
  recorder_.record(std::move(seen));
}

}  // namespace derail
