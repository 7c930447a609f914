// The one owner of every wait: it knows each process of the job, and which task that belongs to.
//
// Invariants:
// - A pid is signalled only while it is ours to wait for, so it cannot have been reused. (Untraced, that
//   holds for children alone; deeper descendants are looked up right before they are signalled.)
// - Every traced process dies with this one, however this one ends.
// - A thread that vanishes in the middle of anything is an ordinary result.
//
// It takes over SIGCHLD and all children, so it needs a process to itself.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "derail/core/history.h"
#include "derail/supervisor/loop/event_loop.h"
#include "derail/supervisor/process/filter.h"
#include "derail/supervisor/process/registers.h"

namespace derail {

// Groups the processes that descend from one start of one task.
using ProcessTreeId = int;

struct PausedThread {
  pid_t id = 0;
  std::optional<Registers> registers;  // None if it did not stop in time.
};

class Tracer {
 public:
  static constexpr ProcessTreeId no_tree = -1;

  // What a thread does after a trapped call has been looked at. The later ones outrank the earlier.
  enum class Next { proceed, await_result, stay };

  struct Listener {
    // The thread stays stopped until these four return.
    std::function<void(pid_t thread, int signal)> on_signal;
    std::function<void(pid_t thread)> on_thread_ending;
    std::function<Next(pid_t thread)> on_trapped_call;
    std::function<void(pid_t thread)> on_call_result;

    std::function<void(pid_t thread)> on_thread_gone;  // Also if a second SIGKILL skipped its last stop.
    std::function<void(ProcessTreeId, pid_t)> on_exec;
    std::function<void(ProcessTreeId, pid_t, ExitStatus, Clock::time_point ending_since)> on_exit;
  };

  Tracer(EventLoop& loop, bool trace, Listener listener);
  ~Tracer();

  // Takes over a child that has not started its program yet. If tracing turns out to be denied, goes on
  // without it.
  void adopt(pid_t child, ProcessTreeId tree);

  // For a process that is stopped at the end of its exec, and a fork that some other process of derail's has
  // made. The fork takes its place in the tree. The original stays behind as a placeholder for its parent to
  // wait for: it passes each signal on, and ends as the fork does. False if the fork cannot be traced.
  bool substitute(pid_t original, pid_t fork);

  bool is_tracing() const { return tracing_; }
  const std::string& why_not_tracing() const { return why_not_tracing_; }

  ProcessTreeId tree_of(pid_t thread) const;
  pid_t process_of(pid_t thread) const;
  pid_t parent_of(pid_t process) const;
  int64_t birth_of(pid_t thread) const;       // Its process's number in order of creation.
  uint64_t lineage_of(pid_t thread) const;    // Which child of which child it is. The same in every run.
  std::optional<int> own_rank(pid_t thread);  // As in proc.h, or by its place among the other ranks.

  bool is_first_of_its_rank(pid_t process);  // The others with its rank descend from it.
  bool may_become_a_rank(pid_t process) const;
  // A copy of its parent that works for it, as a data loader's workers are.
  bool is_a_loader(pid_t process);

  // Has a running process load one more filter, once. Its later children inherit it.
  void add_filter(pid_t process, const Filter& filter);

  // Oldest first.
  std::vector<pid_t> members(ProcessTreeId tree);
  std::vector<pid_t> processes() const;
  std::vector<std::pair<pid_t, pid_t>> threads() const;  // Each with its process.
  bool has_children();

  // For a thread that was told to stay at a trapped call.
  void resume(pid_t thread, Next next);

  // Whether a signal has stopped it, or `interrupt` holds one of its threads.
  bool is_halted(pid_t process) const;
  // Moves on whenever a process comes, goes, halts or goes on.
  uint64_t changes() const { return births_ + other_changes_; }
  // Lets go of held threads. False if there were none.
  bool release(ProcessTreeId tree);

  // Kills all and waits until they are gone. Nothing is reported any more.
  void shut_down();

  void signal(ProcessTreeId tree, int signal);
  // Also kills what they fork meanwhile.
  void kill(ProcessTreeId tree);
  void kill_all();

  // Stops all threads of the processes until control returns to the event loop.
  std::map<pid_t, std::vector<PausedThread>> pause(const std::vector<pid_t>& processes);

  // Calls `action` once the process's main thread has stopped outside any system call. If that returns
  // false, the thread stays stopped until it is killed.
  void interrupt(pid_t process, std::function<bool(pid_t thread)> action);

 private:
  struct Process {
    ProcessTreeId tree = no_tree;
    pid_t parent = 0;
    uint64_t birth = 0;
    std::set<pid_t> threads;  // Without those that are ending.
    std::optional<Clock::time_point> ending_since;
    std::optional<std::optional<int>> own_rank;  // Once it has been read.
    bool is_spawned = false;                     // By multiprocessing, and so perhaps as a rank.
    uint64_t lineage = 1;
    uint64_t children = 0;
    bool has_run_a_program = false;  // Since it was forked.
    bool has_added_filter = false;
  };
  struct Thread {
    pid_t process = 0;
    bool stopped = false;  // We have seen it stop and not let it go on.
    bool held = false;
    bool in_group_stop = false;
    std::function<bool(pid_t)> on_interrupt;
    const Filter* filter_to_load = nullptr;
  };
  struct Placeholder {
    pid_t substitute = 0;      // Until that one has ended.
    uint64_t system_call = 0;  // The address of such an instruction.
  };
  struct WaitEvent {
    pid_t thread;
    int status;
  };

  static bool seize(pid_t process);
  static bool is_ours(pid_t process);
  bool pass_signal_on(pid_t process, int signal);  // False unless it is a placeholder with a substitute.
  void end_partner_of(pid_t ended, ExitStatus status);
  void collect_events();
  void handle_events();
  void handle_end(pid_t thread, int status);
  void handle_stop(pid_t thread, int status);
  void handle_new_child(pid_t creator, pid_t child);
  void discover(pid_t thread);
  void add_process(pid_t pid, pid_t parent, ProcessTreeId tree);
  void remove_process(pid_t pid);
  void find_ranks_at_exec(pid_t pid);
  void find_untraced();
  bool load_filter(pid_t thread, const Filter& filter);  // False if it has not stayed in our hands.

  bool tracing_;
  std::string why_not_tracing_;
  Listener listener_;
  std::unordered_map<pid_t, Process> processes_;
  std::unordered_map<pid_t, Thread> threads_;
  std::map<ProcessTreeId, std::map<uint64_t, pid_t>> trees_;  // By birth.
  std::map<pid_t, ProcessTreeId> groups_;                     // Process groups, for untraced orphans.
  std::map<pid_t, Placeholder> placeholders_;
  std::set<ProcessTreeId> killed_;
  bool all_killed_ = false;
  uint64_t births_ = 0;
  uint64_t other_changes_ = 0;
  std::deque<WaitEvent> events_;  // Waited for, and not handled yet.
  EventLoop& loop_;
  ScopedFd child_signals_;
  EventLoop::Handle watch_;
  EventLoop::Handle backlog_;
};

}  // namespace derail
