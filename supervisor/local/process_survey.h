// Records what the explorer has to know of a job's processes: which warning signals they have handlers for,
// and whether some are a loader's workers.
#pragma once

#include "derail/supervisor/task/task_run.h"

namespace derail {

class ProcessSurvey {
 public:
  ProcessSurvey(Tracer& tracer, Recorder& recorder);

  const Filter& filter() const { return filter_; }

  void on_trapped_call(const TaskRun& run, pid_t thread);
  void on_exec(pid_t process) { pythons_.erase(process); }
  void on_process_ending(const TaskRun& run, pid_t process);

 private:
  Tracer& tracer_;
  Recorder& recorder_;
  Filter filter_;
  std::set<pid_t> pythons_;  // Those that have set the handler which raises KeyboardInterrupt.
  std::set<std::tuple<int, std::optional<int>, HandlerInstalled::By, pid_t>> handlers_;
  std::set<std::pair<Attempt, std::optional<int>>> loaders_;
};

}  // namespace derail
