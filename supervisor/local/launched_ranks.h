// Follows the ranks that the user's own launcher starts within a task: their starts, output and ends, and the
// barrier that the worker library gives them.
//
// Ranks share their task's pipe, or have one of the launcher's. So each is made to trap its writes to its
// standard output and error, and the bytes are copied from its memory once the call has returned.
#pragma once

#include "derail/supervisor/task/task_run.h"

namespace derail {

class LaunchedRanks {
 public:
  using OnLine = std::function<void(TaskRun&, int rank, std::string_view line, bool is_redrawn)>;

  LaunchedRanks(const TaskRun::Tools& tools, const LogFolder& logs, OnLine on_line);

  // Takes in the ranks that have come to light in the task. Returns their numbers.
  std::vector<int> update(TaskRun& run);
  // Whether that can find any: this new program may be a rank, or with 0, an earlier one may yet become one.
  bool is_concerned(const TaskRun& run, pid_t process);

  // For a thread at a trapped call, and for one whose call has returned.
  bool is_printing(pid_t thread) const;
  void copy_output(TaskRun& run, pid_t thread);

  void on_exit(TaskRun& run, pid_t process, ExitStatus status);
  bool has_lost_a_rank(const TaskRun& run) const;
  bool has_a_living_rank(const TaskRun& run) const;

  // The segment for a rank that connects through the library. Null if its launcher's size is not known.
  std::shared_ptr<const Segment> join_barrier(const TaskRun& run, int rank);
  void begin_attempt() { segment_.reset(); }

 private:
  struct Rank {
    pid_t pid = 0;
    std::unique_ptr<TaskOutput> output;  // Null once it has ended.
    bool has_failed = false;
  };

  void add(TaskRun& run, int number, pid_t process);

  TaskRun::Tools tools_;
  const LogFolder& logs_;
  OnLine on_line_;
  std::optional<Filter> filter_;
  std::map<ProcessTreeId, std::map<int, Rank>> ranks_;
  std::set<ProcessTreeId> undecided_;
  std::map<ProcessTreeId, int64_t> world_sizes_;  // As each launcher says, or as far as ranks have been seen.
  std::set<ProcessTreeId> at_the_barrier_;
  std::shared_ptr<const Segment> segment_;
};

}  // namespace derail
