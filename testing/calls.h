// Internal: running a task's call, and what it has to report.
#pragma once

#include <functional>

#include "derail/supervisor/job/job.h"
#include "derail/testing/task.h"

namespace derail::testing::internal {

inline constexpr const char* call_variable = "DERAIL_CALL";

struct CallReport {
  struct Failure {
    std::string file;
    int line = 0;
    std::string message;
  };

  std::optional<ReturnValue> value;
  std::optional<std::pair<std::string, std::string>> exception;  // Type and message.
  std::vector<Failure> failures;
  std::optional<std::string> skip;  // The message of a GTEST_SKIP().
  bool is_finished = false;         // The function has returned or thrown.

  std::string encode() const;
  static CallReport decode(std::string_view bytes);

  // Fails the running test once for each failure, or skips it.
  void pass_failures_on(const std::string& task) const;
};

// `on_failure` is called at each failed expectation, so that a crash after it loses nothing.
CallReport run_call(std::string_view call, const std::function<void(const CallReport&)>& on_failure = {});

Path report_file(const Path& results, const Attempt& who);

// Leaves the running task's report in the host's folder.
void save_report(const Path& folder, const CallReport& report);

// The command that starts the test program again.
Command own_command();

// $DERAIL_PROGRAM, or else the one that this library was installed with.
Path derail_program();

// Makes this process a task for as long as it lives.
class ScopedIdentity {
 public:
  explicit ScopedIdentity(const Environment& variables);
  ScopedIdentity(const ScopedIdentity&) = delete;
  ScopedIdentity& operator=(const ScopedIdentity&) = delete;
  ~ScopedIdentity();

 private:
  const Environment* previous_;
};

// The memory behind all Shared values of this process and its tasks.
int shared_descriptor();
bool is_task_process();
bool has_task_begun();

}  // namespace derail::testing::internal
