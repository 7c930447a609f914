#include "derail/supervisor/crew.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <csignal>

#include "derail/core/error.h"
#include "derail/core/signals.h"
#include "derail/supervisor/control/outer.h"
#include "derail/supervisor/control/sockets.h"
#include "derail/supervisor/network/network.h"
#include "derail/supervisor/nodes/coordinator.h"
#include "derail/supervisor/process/spawn.h"
#include "derail/supervisor/task/inspection.h"
#include "derail/supervisor/warm/hooks.h"

namespace derail {
namespace {

constexpr size_t many_tasks = 32;
constexpr size_t most_added_tasks = 256;
constexpr size_t most_recent_crashes = 64;
constexpr size_t most_tasks_caught_up = 8;

std::vector<Path> files_to_leave(const Job& job, const Workspace& workspace, const RunOptions& options) {
  std::vector<Path> paths;
  for (const auto* list : {&job.checkpoints, &job.outputs, &options.watched_files}) {
    for (const std::string& path : *list) paths.push_back(workspace.resolve(path));
  }
  return paths;
}

}  // namespace

Crew::Crew(const Job& job, Workspace& workspace, const RunOptions& options, EventLoop& loop,
           Recorder& recorder, Listener listener)
    : job_(job),
      workspace_(workspace),
      options_(options),
      recorder_(recorder),
      listener_(std::move(listener)),
      tasks_(all_tasks_of(job)),
      attempt_(options.first_attempt),
      tracer_(loop, options.trace,
              {[this](pid_t thread, int signal) { crashes_.on_signal(thread, signal); },
               [this](pid_t thread) {
                 if (files_) files_->on_thread_ending(thread);
                 crashes_.on_thread_ending(thread);
               },
               std::bind_front(&Crew::on_trapped_call, this),
               [this](pid_t thread) {
                 shared_memory_.on_result(thread);
                 if (files_) files_->on_result(thread);
               },
               [this](pid_t thread) {
                 if (files_) files_->on_thread_gone(thread);
               },
               std::bind_front(&Crew::on_exec, this), std::bind_front(&Crew::on_process_exit, this)}),
      crashes_(tracer_, {[this](Family family, pid_t pid, int signal) {
                           all_[family].tell_peers(pid, {0, signal});
                         },
                         std::bind_front(&Crew::on_crash, this)}),
      shared_memory_(tracer_, workspace.folder(), files_to_leave(job, workspace, options)),
      tools_{loop, recorder, tracer_, crashes_},
      injector_(job, workspace, options, tools_, current_,
                [this] { look_at_files(FilesSeen::Moment::fault); }),
      progress_(job, workspace, options, recorder, tracer_, injector_, [this](bool is_step) {
        if (files_ && is_step) files_->on_step();
        listener_.on_progress(is_step);
      }) {
  // Each task takes a few descriptors here. The tasks themselves get the limit that derail was given.
  getrlimit(RLIMIT_NOFILE, &descriptor_limit_);
  const rlimit raised{descriptor_limit_.rlim_max, descriptor_limit_.rlim_max};
  setrlimit(RLIMIT_NOFILE, &raised);

  // Before the confinement, which may hide these folders.
  programs_folder();
  if (!options.logs.empty()) logs_ = open_file(options.logs, O_PATH | O_DIRECTORY);
  workspace.confine_supervisor();
  links_.emplace(
      loop, worker_socket(workspace.root()),
      WorkerLinks::Listener{std::bind_front(&Crew::on_hello, this),
                            [this](Family family, const protocol::Message& message, std::string_view text) {
                              return progress_.on_message(all_[family], message, text);
                            }});
  if (has_separate_networks(job)) {
    network_ =
        std::make_unique<Network>(tasks_, job.seed.value_or(0), loop, recorder, listener_.on_distraction);
    injector_.use(*network_);
  }
  if (job.nodes > 0) {
    coordinator_ = std::make_unique<Coordinator>(
        job, workspace, options, loop, recorder, current_, injector_,
        Coordinator::Listener{listener_.on_exit, listener_.on_progress, listener_.on_distraction});
    injector_.leave_tasks_to(*(tools_.remote = coordinator_.get()));
  }
  if (!options.trace || coordinator_) return;
  filters_ = {&shared_memory_.filter()};
  if (FileWatch::is_needed(job, options)) watch_files();
  if (!options.files_in_question.empty())
    filters_.push_back(&looks_.emplace(options.files_in_question).filter());
  if (options.warm) hand_over_.emplace(*options.warm, tracer_);
}

void Crew::watch_files() {
  const auto run_of = [this](pid_t thread) {
    const Family family = tracer_.family_of(thread);
    return family != Tracer::no_family ? &all_[family] : nullptr;
  };
  files_.emplace(
      job_, workspace_, options_, tools_, injector_,
      FileWatch::Listener{run_of, std::bind_front(&Crew::catch_up, this), listener_.on_distraction});
  filters_.push_back(&files_->filter());
  injector_.note_files_watched();
  progress_.note_files_watched();
}

// In a large job, the first rank's reports stand for the others'.
void Crew::catch_up(TaskRun& caller) {
  for (TaskRun* run :
       current_.size() <= most_tasks_caught_up ? current_ : CurrentRuns{current_[0], &caller}) {
    if (run->has_library()) links_->drain(run->family);
    run->output.catch_up();
  }
}

Tracer::Next Crew::on_trapped_call(pid_t thread) {
  const auto registers = Registers::of(thread);
  if (!registers) return Tracer::Next::proceed;
  if (looks_) looks_->on_call(thread, registers->system_call());
  const bool is_shared_memory = shared_memory_.on_call(thread, registers->system_call());
  return std::max(is_shared_memory ? Tracer::Next::await_result : Tracer::Next::proceed,
                  files_ ? files_->on_call(thread, *registers) : Tracer::Next::proceed);
}

// The processes have to be gone before their shared memory is removed.
Crew::~Crew() { tracer_.shut_down(); }

TaskRun* Crew::find(const std::string& task) const {
  const auto found = std::find_if(current_.begin(), current_.end(),
                                  [&](const TaskRun* run) { return run->info.name == task; });
  return found != current_.end() ? *found : nullptr;
}

bool Crew::has_seen_a_save() const {
  return options_.has_saved || (coordinator_ ? coordinator_->has_seen_a_save() : progress_.has_seen_a_save());
}

bool Crew::is_tracing() const { return coordinator_ ? coordinator_->is_tracing() : tracer_.is_tracing(); }

void Crew::begin_attempt() {
  renew_meeting_place(attempt_, network_ ? network_->placement() : Placement());
  if (coordinator_ && environments_) coordinator_->begin_attempt(attempt_, environments_->layout());
}

void Crew::follow(int attempt, const Placement& placement) {
  if (std::exchange(attempt_, attempt) == attempt) {
    environments_.emplace(job_, tasks_of(job_, attempt), workspace_, placement);
    return;
  }
  injector_.schedule().job_restarting();
  renew_meeting_place(attempt, placement);
}

TaskRun& Crew::start_as_told(size_t rank, int attempt, bool may_resume) {
  segment_->declare_back(rank);
  TaskRun& run =
      all_.emplace_back(tools_, tasks_.at(rank), attempt, static_cast<Family>(all_.size()), segment_);
  std::exchange(current_[rank], &run)->segment.reset();
  injector_.task_starting(run);
  launch(run, role_of(job_, run.info), may_resume);
  return run;
}

void Crew::renew_meeting_place(int attempt, const Placement& placement) {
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

void Crew::start_first_attempt() {
  recorder_.record(JobStarted{tasks_});
  begin_attempt();
  const size_t count = tasks_of(job_, attempt_).size();
  std::vector<TaskRun*> chosen;
  for (const TaskInfo& task : tasks_) {
    const bool is_needed = std::cmp_less(task.rank, count);
    current_.push_back(&all_.emplace_back(tools_, task, is_needed ? attempt_ - 1 : -1,
                                          static_cast<Family>(all_.size()), segment_));
    if (is_needed && (!options_.initial_tasks || options_.initial_tasks->contains(task.name)))
      chosen.push_back(current_.back());
  }
  start(chosen, options_.first_attempt > 0);
}

void Crew::see_off(const std::vector<TaskRun*>& ended) {
  if (coordinator_) return coordinator_->see_off(ended);
  for (TaskRun* run : ended) {
    run->output.drain();
    progress_.on_ended(*run);
    if (network_) network_->on_replaced(*run);
  }
  if (files_) files_->between_attempts();
}

bool Crew::heal(TaskRun& run) {
  const bool was_cut_off = network_ && network_->heal(run);
  return run.heal() || was_cut_off;
}

void Crew::announce_restart(const std::vector<TaskRun*>& ended, bool may_resume) {
  Restarted restarted{.without_resuming = !may_resume};
  for (const TaskRun* run : ended) restarted.ended.push_back(run->who);
  see_off(ended);
  look_at_files(FilesSeen::Moment::restart);
  for (const TaskRun* run : ended)
    injector_.fire(injector_.schedule().on_point(run->info.rank, restart_point));
  recorder_.record(std::move(restarted));
}

void Crew::restart_all(bool may_resume) {
  std::vector<TaskRun*> ended;
  std::copy_if(current_.begin(), current_.end(), std::back_inserter(ended),
               [](const TaskRun* run) { return run->who.number >= 0; });
  announce_restart(ended, may_resume);
  injector_.schedule().job_restarting();
  ++attempt_;
  begin_attempt();
  // With `resume_count`, the last ranks leave or join.
  const size_t before = tasks_of(job_, attempt_ - 1).size();
  const size_t after = tasks_of(job_, attempt_).size();
  for (size_t rank = std::min(before, after); rank < std::max(before, after); ++rank) {
    std::erase(ended, current_[rank]);
    current_[rank] = &all_.emplace_back(tools_, tasks_[rank], rank < after ? attempt_ - 1 : -1,
                                        static_cast<Family>(all_.size()), segment_);
    if (rank < after) ended.push_back(current_[rank]);
  }
  start(ended, may_resume);
}

void Crew::restart(const std::vector<TaskRun*>& ended, bool may_resume) {
  announce_restart(ended, may_resume);
  start(ended, may_resume);
}

TaskRun& Crew::succeed(const TaskRun& ended) {
  TaskRun*& run = current_[ended.info.rank];
  run->segment.reset();
  run = &all_.emplace_back(tools_, ended.info, ended.who.number + 1, static_cast<Family>(all_.size()),
                           segment_);
  return *run;
}

void Crew::start(const std::vector<TaskRun*>& ended, bool may_resume) {
  // Each fork copies the page tables, also of memory that has been freed since a large report.
  if (ended.size() > many_tasks) malloc_trim(0);
  std::vector<TaskRun*> runs;
  for (const TaskRun* run : ended) segment_->declare_back(run->info.rank);
  for (const TaskRun* run : ended) runs.push_back(&succeed(*run));
  for (TaskRun* run : runs) injector_.task_starting(*run);
  for (TaskRun* run : runs) {
    const auto added = added_roles_.find(run->info.rank);
    launch(*run, added != added_roles_.end() ? added->second : role_of(job_, run->info), may_resume);
  }
}

void Crew::start_one(const Role& role, int index) {
  const std::string name = fmt::format("{}-{}", role.name, index);
  TaskRun* ended = find(name);
  if (ended == nullptr) {
    if (tasks_.size() == segment_->tasks())
      throw InputError(fmt::format("at most {} tasks can be added", most_added_tasks));
    const TaskInfo& task =
        tasks_.emplace_back(TaskInfo{name, role.name, index, static_cast<int>(tasks_.size()), role.service});
    added_roles_[task.rank] = role;
    environments_->add(task);
    injector_.schedule().add_task(task);
    ended = current_.emplace_back(
        &all_.emplace_back(tools_, task, -1, static_cast<Family>(all_.size()), segment_));
    recorder_.record(TaskAdded{tasks_});
  }
  if (ended->is_running()) throw InputError(name + " is already started");
  if (ended->exit) recorder_.record(Restarted{{ended->who}});
  ended->kill();
  segment_->declare_back(ended->info.rank);
  TaskRun& run = succeed(*ended);
  injector_.task_starting(run);
  launch(run, role, false);
}

Environment Crew::lend(TaskRun& ended) {
  if (ended.is_running()) throw InputError(ended.info.name + " is already started");
  segment_->declare_back(ended.info.rank);
  const TaskRun& run = succeed(ended);
  recorder_.record(TaskStarted{run.who, 0});
  return environments_->of(run.info, role_of(job_, run.info), run.who.number);
}

void Crew::take_back(TaskRun& lent, ExitStatus status) {
  if (lent.is_running() && lent.pid == 0 && !coordinator_)
    on_process_exit(lent.family, 0, status, Clock::now());
}

ScopedFd Crew::open_log(const Attempt& who) const {
  if (!logs_) return {};
  const std::string name = fmt::format("{}.attempt-{}.log", who.task, who.number);
  return ScopedFd(checked(openat(logs_.get(), name.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666),
                          "create", (options_.logs / name).native()));
}

void Crew::launch(TaskRun& run, const Role& role, bool may_resume) {
  run.is_resuming = may_resume && !role.resume_command.empty();
  ScopedFd log = open_log(run.who);
  if (coordinator_) return coordinator_->launch(run, may_resume, std::move(log));
  Pipe pipe = make_pipe();
  run.output.open(std::move(pipe.reader), std::move(log),
                  {[this] { progress_.on_bytes(); },
                   [this, &run](std::string_view line) { progress_.on_line(run, line); }});
  run.output.set_paused(output_paused_);
  const auto confine = [this, &run](bool is_traced) {
    if (network_) network_->enter(run.info.rank);
    workspace_.confine_task();
    for (const Filter* filter : filters_) {
      if (is_traced) filter->install();
    }
  };
  Environment environment = environments_->of(run.info, role, run.who.number);
  if (!options_.import_recorder.empty()) add_hook(options_.import_recorder, environment);
  run.pid = spawn({run.is_resuming ? role.resume_command : role.command, std::move(environment),
                   workspace_.folder(), pipe.writer.get(), descriptor_limit_, confine},
                  [&](pid_t child) {
                    tracer_.adopt(child, run.family);
                    return tracer_.is_tracing();
                  });
  recorder_.record(TaskStarted{run.who, run.pid});
  if (tracer_.is_tracing()) return;
  on_exec(run.family, run.pid);
  if (!std::exchange(has_spawned_, true) && !outer::is_tracing_us()) {
    recorder_.record(Limitation{
        fmt::format("tasks are not traced ({}): there are no stacks, and neither a crash below a task's "
                    "first process nor leaked shared memory is seen",
                    tracer_.why_not_tracing())});
  }
}

void Crew::on_exec(Family family, pid_t pid) {
  if (family == Tracer::no_family) return;
  TaskRun& run = all_[family];
  run.note_exec(pid);
  if (const auto rank = injector_.schedule().has_rank_targets() ? tracer_.own_rank(pid) : std::nullopt)
    injector_.schedule().rank_found(*rank, run.info.rank);
  if (hand_over_ && tracer_.is_tracing() && hand_over_->on_exec(pid, run.who.number, filters_))
    recorder_.record(StartedWarm{run.who});
  if (!std::exchange(run.has_begun, true)) injector_.task_began(run);
}

std::optional<WorkerLinks::Welcome> Crew::on_hello(const Attempt& who, pid_t pid) {
  TaskRun* run = find(who.task);
  if (run == nullptr || run->who != who || !run->is_running()) return std::nullopt;
  run->linked_pid = pid;
  segment_->declare_back(run->info.rank);  // A wrapper may have started it again.
  injector_.schedule().task_linked(run->info.rank);
  return WorkerLinks::Welcome{run->family, segment_->descriptor(), run->losses_at_start};
}

void Crew::on_process_exit(Family family, pid_t pid, ExitStatus status, Clock::time_point ending_since) {
  crashes_.on_exit(pid);
  if (files_) files_->on_exit(pid);
  if (family == Tracer::no_family) return;
  TaskRun& run = all_[family];
  if (run.is_running() && pid == run.pid) {
    spare(run);
    links_->drain(family);
    run.output.drain();
    if (!tracer_.is_tracing() && is_crash_signal(status.signal)) {
      if (auto crash = outer::take_crash(pid)) on_crash(family, std::move(*crash), ending_since);
    }
  }
  if (run.note_exit(pid, status, ending_since)) listener_.on_exit(run);
}

void Crew::on_crash(Family family, Crashed crash, Clock::time_point when) {
  listener_.on_distraction();
  TaskRun& run = all_[family];
  if (crash.process.pid == run.pid) spare(run);
  links_->drain(family);
  run.output.drain();
  crash.who = run.who;
  crash.last_step = last_step_of(run, current_);
  if (crash.signal == SIGABRT && crash.detail.empty())
    crash.detail = run.output.traceback().terminate_message();
  if (crash.process.pid != run.pid) recent_crashes_.push_back(crash);
  if (recent_crashes_.size() > most_recent_crashes) recent_crashes_.pop_front();
  recorder_.record(std::move(crash), when);
}

std::optional<Crashed> Crew::hand_over_crash(pid_t pid) {
  for (const Crashed& crash : recent_crashes_) {
    if (crash.process.pid != pid) continue;
    recorder_.record(CrashHandedOver{pid});
    return crash;
  }
  return std::nullopt;
}

void Crew::after_turn() {
  if (coordinator_) coordinator_->after_turn();
}

void Crew::set_output_paused(bool paused) {
  if (std::exchange(output_paused_, paused) == paused) return;
  if (coordinator_) coordinator_->set_paused(paused);
  for (TaskRun* run : current_) run->output.set_paused(paused);
}

void Crew::look_at_files(FilesSeen::Moment moment) {
  if (options_.watched_files.empty()) return;
  FilesSeen seen{moment};
  for (const std::string& pattern : options_.watched_files) {
    if (!expand_glob(workspace_.folder(), pattern).empty()) seen.present.push_back(pattern);
  }
  recorder_.record(std::move(seen));
}

Stalled Crew::inspect() {
  Stalled stall = coordinator_ ? coordinator_->inspect() : derail::inspect(current_, tracer_);
  listener_.on_distraction();
  return stall;
}

void Crew::wrap_up() {
  if (coordinator_) coordinator_->close();
  if (network_) network_->catch_up();
  for (TaskRun* run : current_) {
    run->output.drain();
    progress_.on_ended(*run);
  }
  if (files_ && tracer_.is_tracing()) files_->wrap_up();
  if (looks_ && tracer_.is_tracing()) {
    std::vector<Path> outputs;
    for (const std::string& path : job_.outputs) outputs.push_back(workspace_.resolve(path));
    recorder_.record(looks_->summary(outputs));
  }
  look_at_files(FilesSeen::Moment::end);
  for (SharedMemoryWatch::Leftover& leftover : shared_memory_.remove_leftovers()) {
    const TaskRun* maker = leftover.family != Tracer::no_family ? &all_[leftover.family] : nullptr;
    // LLVM's OpenMP leaves its note in every fork that ends with _exit, as a DataLoader's workers do.
    const bool had_no_chance = leftover.what.find("/__KMP_REGISTERED_LIB_") != std::string::npos ||
                               (maker != nullptr && (!maker->ended_by_itself() || maker->exit->signal != 0));
    recorder_.record(
        Leaked{maker != nullptr ? maker->who : Attempt{}, std::move(leftover.what), had_no_chance});
  }
}

}  // namespace derail
