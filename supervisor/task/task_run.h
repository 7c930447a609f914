// One attempt of one task on this machine, from its start until the last of its processes is gone.
#pragma once

#include <deque>
#include <set>

#include "derail/core/segment.h"
#include "derail/inject/victim.h"
#include "derail/supervisor/task/crash_watch.h"
#include "derail/supervisor/task/task_output.h"
#include "derail/supervisor/task/task_state.h"

namespace derail {

class TaskRun : public TaskState, public Victim {
 public:
  // What all runs of a job share.
  struct Tools {
    EventLoop& loop;
    Recorder& recorder;
    Tracer& tracer;
    CrashWatch& crashes;
  };

  TaskRun(const Tools& tools, TaskInfo task, int attempt, ProcessTreeId id);

  // Every run of a LocalExecutor is one.
  static TaskRun& of(TaskState& state) { return static_cast<TaskRun&>(state); }
  static const TaskRun& of(const TaskState& state) { return static_cast<const TaskRun&>(state); }

  const ProcessTreeId tree;
  TaskOutput output;
  bool is_external = false;          // A test's own process plays it, so it has no process here and no pid.
  pid_t linked_pid = 0;              // The last process that connected through the worker library.
  bool is_linked_as_a_task = false;  // And not as a rank under a launcher.
  int64_t losses_at_start = 0;
  // Once a fault has killed its launcher, the task lasts until the ranks have ended too.
  bool outlasts_its_first_process = false;
  std::optional<ExitStatus> first_process_status;
  std::vector<DiskFault> disk_faults;

  // What it has reported.
  std::optional<int64_t> last_epoch;
  bool steps_through_library = false;
  std::set<size_t> matched_patterns;

  // `segment` has to last for as long as the task runs.
  void note_start(const Segment& segment);
  TaskSlot& slot() const { return segment_->slot(info.rank); }
  pid_t workload() const;

  // Waiting peers hear of a death at once: not after its stacks are taken, or when a wrapper gets round to
  // exiting.
  void tell_peers(pid_t process, ExitStatus status) const;

  // Notes the end of any of its processes. True for the first one, whose end is the task's.
  bool note_exit(pid_t process, ExitStatus status, Clock::time_point ending_since);

  void note_exec(pid_t process);
  void note_fatal_fault(pid_t victim, std::string program);

  void note_healed(int fault);
  bool heal();  // False if nothing was holding it back that can be undone.

  // Runs `handle` on a message from the library, and returns what the worker is to do about it.
  protocol::Answer answer_call(const protocol::Message& message, std::string_view text,
                               std::optional<int> own_rank, const std::function<void()>& handle);
  void add_rank_slot(std::shared_ptr<const Segment> segment, int own_rank);
  void set_points_watched(bool watched);
  void add_buffer_fault(BufferFault fault);

  // For any of its processes.
  bool divert(pid_t process, ForcedAction forced) const;
  static void limit_memory_of(pid_t process, uint64_t headroom);

  bool has_library() const override { return is_linked; }
  bool is_in_call() const override { return in_call_; }
  void act(protocol::Answer answer) override;
  void sleep_at_each_step(Duration duration) override;
  void signal_workload(int signal) override;
  void signal_all(int signal) override;
  bool divert_workload(ForcedAction forced) override { return divert(workload(), forced); }
  void limit_memory(uint64_t headroom) override { limit_memory_of(workload(), headroom); }
  bool is_still_stalled() const override { return !stalls.empty(); }
  void after(Duration delay, std::function<void()> action) override {
    set_timer(tools_.loop, delay, std::move(action));
  }

 private:
  void update_must_ask() const;

  Tools tools_;
  const Segment* segment_ = nullptr;
  std::map<int, std::shared_ptr<const Segment>> rank_slots_;  // Of the ranks that use the library.
  ExitStatus last_child_status_;
  Clock::time_point last_child_ending_;
  pid_t victim_ = 0;
  std::string victims_program_;
  bool in_call_ = false;
  bool is_hung_in_call_ = false;
  bool points_watched_ = false;
  std::deque<protocol::Answer> pending_actions_;
  std::vector<BufferFault> buffer_faults_;
  Duration sleep_per_step_{};
};

}  // namespace derail
