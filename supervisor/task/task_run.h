// One attempt of one task, from its start until the last of its processes is gone.
#pragma once

#include <deque>
#include <list>
#include <memory>
#include <set>

#include "derail/core/segment.h"
#include "derail/inject/victim.h"
#include "derail/supervisor/task/crash_watch.h"
#include "derail/supervisor/task/task_output.h"

namespace derail {

class TaskRun;

// For a job whose tasks are on other nodes. Its TaskRuns then only mirror those.
class RemoteTasks {
 public:
  virtual ~RemoteTasks() = default;

  virtual void stop(const TaskRun& run) = 0;
  virtual void kill(const TaskRun& run) = 0;
  virtual void heal(const TaskRun& run) = 0;
  virtual void add(const Fault& fault) = 0;
  virtual bool has_processes(const TaskRun& run) const = 0;
};

class TaskRun : public Victim {
 public:
  // What all runs of a job share.
  struct Tools {
    EventLoop& loop;
    Recorder& recorder;
    Tracer& tracer;
    CrashWatch& crashes;
    RemoteTasks* remote = nullptr;
  };

  TaskRun(const Tools& tools, TaskInfo task, int attempt, ProcessTreeId id, std::shared_ptr<Segment> shared);

  const TaskInfo info;
  const Attempt who;
  const ProcessTreeId tree;
  std::shared_ptr<Segment> segment;  // Null once the task has been replaced.
  const int64_t losses_at_start;

  pid_t pid = 0;
  pid_t linked_pid = 0;  // The last process that connected through the worker library.
  TaskOutput output;
  bool has_begun = false;    // Its program has been executed.
  bool is_resuming = false;  // It runs `resume_command`.
  std::optional<ExitStatus> exit;

  // What it has reported.
  std::optional<int64_t> last_step;
  std::optional<int64_t> last_epoch;
  bool steps_through_library = false;
  std::set<size_t> matched_patterns;

  // What faults have done to it.
  bool was_hit = false;
  std::set<int> stalls;  // The faults that hold it back now.
  std::vector<DiskFault> disk_faults;
  bool wants_relaunch = false;
  Clock::time_point spared_until;  // A fault is to run its course before the task is stopped.

  // A task that has not been started has a run with attempt -1, which never ran and never will.
  bool is_running() const { return !exit && who.number >= 0; }
  bool was_stopped() const { return was_stopped_; }
  // What such a task leaves behind is its own doing.
  bool ended_by_itself() const { return exit && !was_stopped_ && (exit->succeeded() || !was_hit); }
  bool has_processes() const;
  pid_t workload() const;

  // Waiting peers hear of a death at once: not after its stacks are taken, or when a wrapper gets round to
  // exiting.
  void tell_peers(pid_t process, ExitStatus status) const;

  // Notes the end of any of its processes. True for the first one, whose end is the task's.
  bool note_exit(pid_t process, ExitStatus status, Clock::time_point ending_since);

  void note_remote_exit(ExitStatus status, bool has_lost_its_workload);
  void note_exec(pid_t process);
  void note_fatal_fault(pid_t victim, std::string program);

  // Whether a fault killed the workload and a wrapper hides that, as `train | tee log` does.
  bool has_lost_its_workload() const { return is_victim_dead_; }
  void note_training() { is_victim_dead_ = false; }

  void note_healed(int fault);
  bool heal();  // False if nothing was holding it back that can be undone.

  // Asks all its processes to end, or kills them.
  void stop();
  void kill();

  // Runs `handle` on a message from the library, and returns what the worker is to do about it.
  protocol::Answer answer_call(const protocol::Message& message, std::string_view text,
                               const std::function<void()>& handle);
  void set_points_watched(bool watched);
  void spoil_buffer(BufferFault harm);

  // For any of its processes.
  bool divert(pid_t process, ForcedAction forced) const;
  static void limit_memory_of(pid_t process, uint64_t headroom);

  bool has_library() const override { return linked_pid != 0; }
  bool is_in_call() const override { return in_call_; }
  void act(protocol::Answer answer) override;
  void sleep_at_each_step(Duration duration) override;
  void signal_workload(int signal) override;
  void signal_all(int signal) override;
  bool divert_workload(ForcedAction forced) override { return divert(workload(), forced); }
  void limit_memory(uint64_t headroom) override { limit_memory_of(workload(), headroom); }
  bool is_still_stalled() const override { return !stalls.empty(); }
  void after(Duration delay, std::function<void()> action) override;

 private:
  void note_stop();
  void update_must_ask() const;

  Tools tools_;
  bool was_stopped_ = false;
  ExitStatus last_child_status_;
  Clock::time_point last_child_ending_;
  pid_t victim_ = 0;
  std::string victims_program_;
  bool is_victim_dead_ = false;
  bool in_call_ = false;
  bool is_hung_in_call_ = false;
  bool points_watched_ = false;
  std::deque<protocol::Answer> orders_;
  std::vector<BufferFault> harms_;
  Duration sleep_per_step_{};
  std::list<EventLoop::Handle> timers_;
};

// By rank: the latest attempt of each task.
using CurrentRuns = std::vector<TaskRun*>;

// Null if there is no such task.
TaskRun* find_run(const CurrentRuns& runs, const std::string& task);

// The task's own last step, or the job's if it reports none.
std::optional<int64_t> last_step_of(const TaskRun& run, const CurrentRuns& runs);

}  // namespace derail
