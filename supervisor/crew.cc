#include "derail/supervisor/crew.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "derail/core/error.h"
#include "derail/supervisor/process/spawn.h"
#include "derail/supervisor/stack/capture.h"

namespace derail {
namespace {

constexpr size_t most_stacks_per_task = 64;

Path socket_in(const Workspace& workspace) { return workspace.root() / "socket"; }

}  // namespace

Crew::Crew(const Job& job, Workspace& workspace, const RunOptions& options, EventLoop& loop,
           Recorder& recorder, Listener listener)
    : job_(job),
      workspace_(workspace),
      options_(options),
      recorder_(recorder),
      listener_(std::move(listener)),
      tasks_(tasks_of(job)),
      tracer_(loop, options.trace,
              {[this](pid_t thread, int signal) { crashes_.on_signal(thread, signal); },
               [this](pid_t thread) { crashes_.on_thread_ending(thread); },
               [this](Family family, pid_t) {
                 if (family != Tracer::no_family) note_begun(all_[family]);
               },
               std::bind_front(&Crew::on_process_exit, this)}),
      crashes_(tracer_, {[this](Family family, pid_t pid, int signal) {
                           all_[family].tell_peers(pid, {0, signal});
                         },
                         std::bind_front(&Crew::on_crash, this)}),
      tools_{loop, recorder, tracer_, crashes_},
      current_(tasks_.size()),
      injector_(job, workspace, options, tools_, current_,
                [this] { look_at_files(FilesSeen::Moment::fault); }),
      progress_(job, workspace, options, recorder, injector_, listener_.on_progress) {
  // Each task takes a few descriptors here. The tasks themselves get the limit that derail was given.
  getrlimit(RLIMIT_NOFILE, &descriptor_limit_);
  const rlimit raised{descriptor_limit_.rlim_max, descriptor_limit_.rlim_max};
  setrlimit(RLIMIT_NOFILE, &raised);

  // Before the confinement, which may cover this folder.
  if (!options.logs.empty()) logs_ = open_file(options.logs, O_PATH | O_DIRECTORY);
  workspace.confine_supervisor();
  links_.emplace(
      loop, socket_in(workspace),
      WorkerLinks::Listener{std::bind_front(&Crew::on_hello, this),
                            [this](Family family, const protocol::Message& message, std::string_view text) {
                              return progress_.on_message(all_[family], message, text);
                            }});
  recorder_.record(JobStarted{tasks_});
}

void Crew::announce_restart(const std::vector<TaskRun*>& ended, bool may_resume) {
  Restarted restarted{.without_resuming = !may_resume};
  for (TaskRun* run : ended) {
    run->output->drain();
    restarted.ended.push_back(run->who);
  }
  look_at_files(FilesSeen::Moment::restart);
  for (const TaskRun* run : ended) progress_.on_replaced(*run);
  for (const TaskRun* run : ended)
    injector_.fire(injector_.schedule().on_point(run->info.rank, restart_point));
  recorder_.record(std::move(restarted));
}

void Crew::start_all(bool may_resume) {
  const bool is_first = all_.empty();
  if (!is_first) announce_restart(current_, may_resume);
  injector_.schedule().job_restarting();
  environments_.emplace(job_, tasks_, workspace_, socket_in(workspace_));
  std::vector<std::string> names;
  for (const TaskInfo& task : tasks_) names.push_back(task.name);
  const auto members =
      std::count_if(tasks_.begin(), tasks_.end(), [](const TaskInfo& task) { return !task.service; });
  segment_ = std::make_shared<Segment>(Segment::create(names, members));
  start(tasks_, may_resume);
  if (is_first && !tracer_.is_tracing()) {
    recorder_.record(
        Limitation{fmt::format("tasks are not traced ({}): there are no stacks, and a crash below a task's "
                               "first process goes unseen",
                               tracer_.why_not_tracing())});
  }
}

void Crew::restart(const std::vector<TaskRun*>& ended, bool may_resume) {
  announce_restart(ended, may_resume);
  std::vector<TaskInfo> tasks;
  for (const TaskRun* run : ended) {
    segment_->declare_back(run->info.rank);
    tasks.push_back(run->info);
  }
  start(tasks, may_resume);
}

void Crew::start(const std::vector<TaskInfo>& tasks, bool may_resume) {
  for (const TaskInfo& task : tasks) {
    TaskRun*& run = current_[task.rank];
    const int attempt = run != nullptr ? run->who.number + 1 : 0;
    if (run != nullptr) run->segment.reset();
    run = &all_.emplace_back(tools_, task, attempt, static_cast<Family>(all_.size()), segment_);
  }
  for (const TaskInfo& task : tasks) injector_.task_starting(*current_[task.rank]);
  for (const TaskInfo& task : tasks) launch(*current_[task.rank], may_resume);
}

void Crew::launch(TaskRun& run, bool may_resume) {
  const Role& role = role_of(job_, run.info);
  run.is_resuming = may_resume && run.who.number > 0 && !role.resume_command.empty();
  ScopedFd log;
  if (logs_) {
    const std::string name = fmt::format("{}.attempt-{}.log", run.who.task, run.who.number);
    log.reset(checked(openat(logs_.get(), name.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666),
                      "create", (options_.logs / name).native()));
  }
  Pipe pipe = make_pipe();
  run.output.emplace(
      tools_.loop, recorder_, run.who.task, std::move(pipe.reader), std::move(log),
      TaskOutput::Listener{[this] { progress_.on_bytes(); },
                           [this, &run](std::string_view line) { progress_.on_line(run, line); }});
  run.output->set_paused(output_paused_);
  run.pid = spawn(
      {run.is_resuming ? role.resume_command : role.command, environments_->of(run.info, run.who.number),
       workspace_.folder(), pipe.writer.get(), descriptor_limit_, [this] { workspace_.confine_task(); }},
      [&](pid_t child) { tracer_.adopt(child, run.family); });
  recorder_.record(TaskStarted{run.who, run.pid});
  if (!tracer_.is_tracing()) note_begun(run);
}

void Crew::note_begun(TaskRun& run) {
  if (!std::exchange(run.has_begun, true)) injector_.task_began(run);
}

std::optional<WorkerLinks::Welcome> Crew::on_hello(const Attempt& who, pid_t pid) {
  const auto found =
      std::find_if(current_.begin(), current_.end(), [&](const TaskRun* run) { return run->who == who; });
  if (found == current_.end() || !(*found)->is_running()) return std::nullopt;
  TaskRun& run = **found;
  run.linked_pid = pid;
  segment_->declare_back(run.info.rank);  // A wrapper may have started it again.
  injector_.schedule().task_linked(run.info.rank);
  return WorkerLinks::Welcome{run.family, segment_->descriptor(), run.losses_at_start};
}

void Crew::on_process_exit(Family family, pid_t pid, ExitStatus status, Clock::time_point ending_since) {
  crashes_.on_exit(pid);
  if (family == Tracer::no_family) return;
  TaskRun& run = all_[family];
  if (run.is_running() && pid == run.pid) {
    spare(run);
    links_->drain(family);
    run.output->drain();
  }
  if (run.note_exit(pid, status, ending_since)) listener_.on_exit(run);
}

void Crew::on_crash(Family family, Crashed crash, Clock::time_point when) {
  listener_.on_distraction();
  TaskRun& run = all_[family];
  if (crash.process.pid == run.pid) spare(run);
  links_->drain(family);
  run.output->drain();
  crash.who = run.who;
  crash.last_step = last_step_of(run, current_);
  recorder_.record(std::move(crash), when);
}

void Crew::set_output_paused(bool paused) {
  if (std::exchange(output_paused_, paused) == paused) return;
  for (TaskRun* run : current_) run->output->set_paused(paused);
}

void Crew::drain_output() {
  for (TaskRun* run : current_) run->output->drain();
}

void Crew::look_at_files(FilesSeen::Moment moment) {
  if (options_.watched_files.empty()) return;
  FilesSeen seen{moment};
  for (const std::string& pattern : options_.watched_files) {
    if (!expand_glob(workspace_.folder(), pattern).empty()) seen.present.push_back(pattern);
  }
  recorder_.record(std::move(seen));
}

std::vector<StalledTask> Crew::take_stacks() {
  std::vector<StalledTask> tasks;
  std::vector<pid_t> pids;
  for (TaskRun* run : current_) {
    if (!run->is_running()) continue;
    run->output->drain();
    std::vector<pid_t> members = tracer_.members(run->family);
    std::stable_partition(members.begin(), members.end(),
                          [workload = run->workload()](pid_t pid) { return pid == workload; });
    members.resize(std::min(members.size(), most_stacks_per_task));
    pids.insert(pids.end(), members.begin(), members.end());
    tasks.push_back({run->who, last_step_of(*run, current_), std::vector<ProcessStacks>(members.size())});
  }
  auto threads = tracer_.pause(pids);
  std::vector<PausedProcess> processes;
  for (const pid_t pid : pids) {
    std::stable_partition(threads[pid].begin(), threads[pid].end(),
                          [&](const PausedThread& thread) { return thread.id == pid; });
    processes.push_back({pid, std::move(threads[pid])});
  }
  std::vector<ProcessStacks> stacks = capture_stacks(processes);
  auto next = stacks.begin();
  for (StalledTask& task : tasks) {
    for (ProcessStacks& process : task.processes) process = std::move(*next++);
  }
  listener_.on_distraction();
  return tasks;
}

}  // namespace derail
