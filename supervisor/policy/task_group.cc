#include "derail/supervisor/policy/task_group.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>

#include "derail/core/error.h"
#include "derail/supervisor/remote/coordinator.h"

namespace derail {
namespace {

constexpr size_t many_tasks = 32;
constexpr size_t most_added_tasks = 256;

}  // namespace

TaskGroup::TaskGroup(const Job& job, Workspace& workspace, const RunOptions& options, EventLoop& loop,
                     Recorder& recorder, const Executor::Listener& listener)
    : job_(job),
      workspace_(workspace),
      options_(options),
      recorder_(recorder),
      on_loop_stall_(listener.on_loop_stall),
      tasks_(all_tasks_of(job)),
      attempt_(options.first_attempt),
      logs_(options.logs.empty() ? ScopedFd() : open_file(options.logs, O_PATH | O_DIRECTORY)),
      local_(job, workspace, options, loop, recorder, current_, listener,
             [this] { look_at_files(FilesSeen::Moment::fault); }),
      executor_(&local_) {
  if (job.nodes == 0) return;
  coordinator_ =
      std::make_unique<Coordinator>(job, workspace, options, loop, recorder, current_, injector(), listener);
  local_.leave_tasks_to(*coordinator_);
  executor_ = coordinator_.get();
}

TaskGroup::~TaskGroup() = default;

void TaskGroup::begin_attempt() {
  renew_meeting_place(attempt_, local_.placement());
  if (coordinator_ && environments_) coordinator_->begin_attempt(attempt_, environments_->layout());
}

void TaskGroup::follow(int attempt, const Placement& placement) {
  if (std::exchange(attempt_, attempt) == attempt) {
    environments_.emplace(job_, tasks_of(job_, attempt), workspace_, placement);
    return;
  }
  injector().schedule().job_restarting();
  renew_meeting_place(attempt, placement);
}

TaskRun& TaskGroup::start_as_told(size_t rank, int attempt, bool may_resume) {
  segment_->declare_back(rank);
  TaskRun& run = local_.add_run(tasks_.at(rank), attempt, segment_);
  std::exchange(current_[rank], &run)->segment.reset();
  injector().task_starting(run);
  launch(run, role_of(job_, run.info), may_resume);
  return run;
}

void TaskGroup::renew_meeting_place(int attempt, const Placement& placement) {
  const std::vector<TaskInfo> tasks = tasks_of(job_, attempt);
  environments_.emplace(job_, tasks, workspace_, placement);
  for (const auto& [rank, role] : added_roles_) environments_->add(tasks_[rank]);
  std::vector<std::string> names;
  size_t members = 0;
  for (const TaskInfo& task : tasks) {
    names.push_back(task.name);
    members += task.service ? 0 : 1;
  }
  if (options_.initial_tasks) names.resize(names.size() + most_added_tasks);
  segment_ = std::make_shared<Segment>(Segment::create(names, members));
}

void TaskGroup::start_first_attempt() {
  recorder_.record(JobStarted{tasks_});
  begin_attempt();
  const size_t count = tasks_of(job_, attempt_).size();
  std::vector<TaskRun*> chosen;
  for (const TaskInfo& task : tasks_) {
    const bool is_needed = std::cmp_less(task.rank, count);
    current_.push_back(&local_.add_run(task, is_needed ? attempt_ - 1 : -1, segment_));
    if (is_needed && (!options_.initial_tasks || options_.initial_tasks->contains(task.name)))
      chosen.push_back(current_.back());
  }
  start(chosen, options_.first_attempt > 0);
}

void TaskGroup::announce_restart(const std::vector<TaskRun*>& ended, bool may_resume) {
  Restarted restarted{.without_resuming = !may_resume};
  for (const TaskRun* run : ended) restarted.ended.push_back(run->who);
  finalize(ended);
  look_at_files(FilesSeen::Moment::restart);
  for (const TaskRun* run : ended)
    injector().fire(injector().schedule().on_point(run->info.rank, restart_point));
  recorder_.record(std::move(restarted));
}

void TaskGroup::restart_all(bool may_resume) {
  std::vector<TaskRun*> ended;
  std::copy_if(current_.begin(), current_.end(), std::back_inserter(ended),
               [](const TaskRun* run) { return run->who.number >= 0; });
  announce_restart(ended, may_resume);
  injector().schedule().job_restarting();
  ++attempt_;
  begin_attempt();
  // With `resume_count`, the last ranks leave or join.
  const size_t before = tasks_of(job_, attempt_ - 1).size();
  const size_t after = tasks_of(job_, attempt_).size();
  for (size_t rank = std::min(before, after); rank < std::max(before, after); ++rank) {
    std::erase(ended, current_[rank]);
    current_[rank] = &local_.add_run(tasks_[rank], rank < after ? attempt_ - 1 : -1, segment_);
    if (rank < after) ended.push_back(current_[rank]);
  }
  start(ended, may_resume);
}

void TaskGroup::restart(const std::vector<TaskRun*>& ended, bool may_resume) {
  announce_restart(ended, may_resume);
  start(ended, may_resume);
}

TaskRun& TaskGroup::succeed(const TaskRun& ended) {
  TaskRun*& run = current_[ended.info.rank];
  run->segment.reset();
  run = &local_.add_run(ended.info, ended.who.number + 1, segment_);
  return *run;
}

void TaskGroup::start(const std::vector<TaskRun*>& ended, bool may_resume) {
  // Each fork copies the page tables, also of memory that has been freed since a large report.
  if (ended.size() > many_tasks) malloc_trim(0);
  std::vector<TaskRun*> runs;
  for (const TaskRun* run : ended) segment_->declare_back(run->info.rank);
  for (const TaskRun* run : ended) runs.push_back(&succeed(*run));
  for (TaskRun* run : runs) injector().task_starting(*run);
  for (TaskRun* run : runs) {
    const auto added = added_roles_.find(run->info.rank);
    launch(*run, added != added_roles_.end() ? added->second : role_of(job_, run->info), may_resume);
  }
}

void TaskGroup::start_one(const Role& role, int index) {
  const std::string name = fmt::format("{}-{}", role.name, index);
  TaskRun* ended = find(name);
  if (ended == nullptr) {
    if (tasks_.size() == segment_->tasks())
      throw InputError(fmt::format("at most {} tasks can be added", most_added_tasks));
    const TaskInfo& task =
        tasks_.emplace_back(TaskInfo{name, role.name, index, static_cast<int>(tasks_.size()), role.service});
    added_roles_[task.rank] = role;
    environments_->add(task);
    injector().schedule().add_task(task);
    ended = current_.emplace_back(&local_.add_run(task, -1, segment_));
    recorder_.record(TaskAdded{tasks_});
  }
  if (ended->is_running()) throw InputError(name + " is already started");
  if (ended->exit) recorder_.record(Restarted{{ended->who}});
  ended->kill();
  segment_->declare_back(ended->info.rank);
  TaskRun& run = succeed(*ended);
  injector().task_starting(run);
  launch(run, role, false);
}

Environment TaskGroup::lend(TaskRun& ended) {
  if (ended.is_running()) throw InputError(ended.info.name + " is already started");
  segment_->declare_back(ended.info.rank);
  const TaskRun& run = succeed(ended);
  recorder_.record(TaskStarted{run.who, 0});
  return environments_->of(run.info, role_of(job_, run.info), run.who.number);
}

void TaskGroup::take_back(TaskRun& lent, ExitStatus status) {
  if (lent.is_running() && lent.pid == 0 && !coordinator_) local_.end_without_process(lent, status);
}

ScopedFd TaskGroup::open_log(const Attempt& who) const {
  if (!logs_) return {};
  const std::string name = fmt::format("{}.attempt-{}.log", who.task, who.number);
  return ScopedFd(checked(openat(logs_.get(), name.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666),
                          "create", (options_.logs / name).native()));
}

void TaskGroup::launch(TaskRun& run, const Role& role, bool may_resume) {
  run.is_resuming = may_resume && !resume_command_of(role, workspace_.folder()).empty();
  executor_->launch(run, {role, *environments_, may_resume, open_log(run.who)});
}

void TaskGroup::after_turn() {
  if (coordinator_) coordinator_->after_turn();
}

void TaskGroup::set_output_paused(bool paused) {
  if (std::exchange(output_paused_, paused) != paused) executor_->set_output_paused(paused);
}

Stalled TaskGroup::inspect() {
  Stalled stall = executor_->inspect();
  on_loop_stall_();
  return stall;
}

void TaskGroup::wrap_up() {
  executor_->close();
  look_at_files(FilesSeen::Moment::end);
  local_.sweep_shared_memory();
}

void TaskGroup::look_at_files(FilesSeen::Moment moment) {
  if (options_.watched_files.empty()) return;
  FilesSeen seen{moment};
  for (const std::string& pattern : options_.watched_files) {
    if (!expand_glob(workspace_.folder(), pattern).empty()) seen.present.push_back(pattern);
  }
  recorder_.record(std::move(seen));
}

}  // namespace derail
