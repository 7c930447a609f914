// Runs a scenario on behalf of a process that cannot do so itself, such as a test with threads: that one
// starts `derail host`, and steers the job through the supervisor's socket.
#pragma once

#include "derail/core/child_process.h"
#include "derail/core/frames.h"
#include "derail/scenarios/run/runner.h"
#include "derail/supervisor/control/client.h"

namespace derail {

// The descriptor on which the host, and after it every task, finds the one that HostedRun was given.
inline constexpr int hosted_descriptor = 4;

struct HostRequest {
  Path file;  // A scenario file to run as it is. If this is empty, the rest applies.
  Job job;
  bool same_as_baseline = false;
  double tolerance = 0;
  std::set<std::string> initial_tasks;
  bool echo = false;              // Also write the tasks' output to standard output.
  std::optional<size_t> variant;  // Of the file's matrix.
};

Path results_folder(const Path& folder, Stage stage);

// The body of `derail host`.
void serve_as_host();

class HostedRun {
 public:
  // Starts the host, which makes `folder`. Safe in a process with threads.
  HostedRun(const Path& program, int descriptor);
  HostedRun(const HostedRun&) = delete;
  HostedRun& operator=(const HostedRun&) = delete;

  // Ends the job and removes the folder. So does the death of this process.
  ~HostedRun();

  // For the caller's own files. Its subfolders "empty" and "tmp" start empty, and "results" leads to the
  // `results_folder` of the run that is under way.
  const Path& folder() const { return folder_; }

  // Returns when the trial has begun, or it is clear that it will not. Throws an InputError for a bad
  // request.
  void begin(const HostRequest& request);

  // Its calls throw NoSupervisor if the trial never began.
  ControlClient control() const { return ControlClient(control_); }

  // False if the run is not over by then.
  bool await_end(std::optional<Clock::time_point> deadline);
  const ScenarioResult& result() const { return *result_; }
  std::string output() const;

 private:
  bool read_message(std::optional<Clock::time_point> deadline);

  ChildProcess process_;  // It ends when the channel closes.
  std::optional<FrameReader> channel_;
  Path folder_;
  Path control_;
  std::optional<ScenarioResult> result_;
};

}  // namespace derail
