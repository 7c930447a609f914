// Decides which faults are due. It is told what the tasks do and touches no process itself.
//
// A fault on several tasks fires on each of them, when that one reaches the trigger. Those firings make up
// one round, and `times` counts rounds. A restart of the whole job closes the open round, so a task that
// was stopped before its turn is not hit in the next attempt instead.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "derail/core/history.h"
#include "derail/inject/fault.h"
#include "derail/inject/kinds.h"
#include "derail/inject/pattern.h"

namespace derail {

// The point that the job as a whole passes between two attempts, while none of the restarted tasks runs.
inline constexpr std::string_view restart_point = "restart";

struct Firing {
  size_t fault = 0;
  size_t rank = 0;
};

class FaultSchedule {
 public:
  // `stepping_tasks`, if known from an earlier run, are the tasks that report steps.
  FaultSchedule(const std::vector<Fault>& faults, std::vector<TaskInfo> tasks,
                const std::optional<std::set<std::string>>& stepping_tasks);

  const Fault& fault(size_t index) const { return entries_[index].fault; }
  const FaultKind& kind(size_t index) const { return *entries_[index].kind; }

  size_t add_fault(const Fault& fault);  // Returns its index.
  void add_task(TaskInfo task);

  void task_started(size_t rank, int attempt);
  void task_linked(size_t rank);

  // A launcher within the task has given one of its processes `own_rank`, so "rank-N" now means that task.
  bool has_rank_targets() const { return has_rank_targets_; }
  void rank_found(int own_rank, size_t task);

  void task_ending(size_t rank);  // It takes no further faults in this attempt.
  void job_restarting();

  // Each returns the faults that are due now, in the order of the list. Call `claim` for each in turn.
  std::vector<Firing> on_step(size_t rank, int64_t step);
  std::vector<Firing> on_epoch(size_t rank, int64_t epoch);
  std::vector<Firing> on_point(size_t rank, std::string_view point, std::optional<int> own_rank = {});
  std::vector<Firing> on_line(size_t rank, std::string_view line);

  // A rank under a launcher that reports steps sets its own faults off. Otherwise its task's steps do.
  std::vector<Firing> on_rank_step(size_t rank, int own_rank, int64_t step);
  // A Python process is at this line for the nth time.
  std::vector<Firing> on_source_line(size_t rank, std::optional<int> own_rank, std::string_view place,
                                     int64_t nth);

  // The calls of all whom `by` names count together, and the fault is due on all its targets at once.
  // `counted_by` gets the faults that the call counts for, which `discount` takes back if it then fails.
  std::vector<Firing> on_file_call(const FileCall& call, std::vector<size_t>& counted_by);
  void discount(const std::vector<size_t>& counted_by);

  // The faults with an `after` trigger, or with none, that apply to the task's current attempt.
  std::vector<Firing> timed(size_t rank) const;

  // Uses up one firing. False if an earlier one has made it moot.
  bool claim(const Firing& firing);

  // The same for a firing that has taken place on another node.
  void note_fired(const Firing& firing);

  // Whether some point of this task could still set off a fault.
  bool watches_points_of(size_t rank) const;
  bool watches_lines() const { return watches_lines_; }

 private:
  struct Counter {
    std::optional<int64_t> last;  // In the current attempt.
    bool reports = false;         // In any attempt.
  };
  struct Task {
    TaskInfo info;
    int attempt = 0;
    bool alive = false;
    bool linked = false;
    Counter steps;
    Counter epochs;
    std::map<int, std::optional<int64_t>> rank_steps;  // In the current attempt.
  };
  struct Entry {
    Fault fault;
    const FaultKind* kind = nullptr;
    std::optional<Pattern> pattern;
    std::vector<size_t> targets;
    int rounds = 0;
    std::set<size_t> awaited;      // The targets that the open round has not hit yet.
    std::vector<int> occurrences;  // By rank, in its current attempt.
    int64_t file_calls = 0;
  };

  bool is_armed(const Entry& entry, size_t rank) const;
  bool speaks_for(size_t reporter, size_t target, Counter Task::*counter) const;
  std::vector<Firing> on_count(size_t rank, int64_t value, Counter Task::*counter,
                               std::optional<int64_t> Trigger::*wanted);

  std::vector<Task> tasks_;
  std::vector<Entry> entries_;
  bool reporters_known_ = false;
  bool watches_lines_ = false;
  bool has_rank_targets_ = false;
};

}  // namespace derail
