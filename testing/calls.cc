#include "derail/testing/calls.h"

#include <cxxabi.h>
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <stdio_ext.h>
#include <unistd.h>

#include <mutex>

#include "derail/core/message.h"
#include "derail/core/text.h"

namespace derail::testing::internal {
namespace {

pid_t task_process = 0;

std::string demangled(const char* name) {
  const std::unique_ptr<char, decltype(&std::free)> text(abi::__cxa_demangle(name, nullptr, nullptr, nullptr),
                                                         std::free);
  return text ? text.get() : name;
}

// Turns a process that was started as a task away from the tests.
class TaskEntry : public ::testing::EmptyTestEventListener {
 public:
  explicit TaskEntry(Path call_file) : call_file_(std::move(call_file)) {}

  void OnTestProgramStart(const ::testing::UnitTest& /*tests*/) override {
    task_process = getpid();
    __fpurge(stdout);  // What main() has printed so far is not the task's.
    std::setvbuf(stdout, nullptr, _IONBF, 0);
    const auto save = [&](const CallReport& report) { save_report(call_file_.parent_path(), report); };
    save({});
    const CallReport report = run_call(read_file(call_file_), save);
    save(report);
    if (report.exception)
      fmt::print(stderr, "uncaught {}: {}\n", report.exception->first, report.exception->second);
    // Not exit(): the program's globals were made for a run of its tests, and other threads may be using
    // them.
    std::cout.flush();
    std::fflush(nullptr);
    _exit(report.exception ? 1 : 0);
  }

  void OnTestPartResult(const ::testing::TestPartResult& result) override {
    const std::lock_guard lock(mutex_);
    if (report_ == nullptr) return;
    if (result.skipped()) report_->skip = result.message();
    if (!result.failed()) return;
    const CallReport::Failure failure{result.file_name() != nullptr ? result.file_name() : "",
                                      result.line_number(), result.message()};
    // A fork's copy of the report goes nowhere, so each of its failures gets a file of its own.
    if (getpid() != task_process) {
      const TaskIdentity task = this_task();
      const Path file = report_file(call_file_.parent_path() / "results", {task.name, task.attempt});
      write_file(fmt::format("{}.fork-{}-{}", file.native(), getpid(), fork_failures_++),
                 CallReport{.failures = {failure}}.encode());
      return;
    }
    report_->failures.push_back(failure);
    if (on_failure_) on_failure_(*report_);
  }

  // Returns the earlier arguments.
  std::pair<CallReport*, std::function<void(const CallReport&)>> collect_into(
      CallReport* report, std::function<void(const CallReport&)> on_failure) {
    const std::lock_guard lock(mutex_);
    return {std::exchange(report_, report), std::exchange(on_failure_, std::move(on_failure))};
  }

 private:
  Path call_file_;
  std::mutex mutex_;
  int fork_failures_ = 0;
  CallReport* report_ = nullptr;
  std::function<void(const CallReport&)> on_failure_;
};

// Null in the test's own process.
TaskEntry* entry() {
  static TaskEntry* const installed = []() -> TaskEntry* {
    const char* file = std::getenv(call_variable);
    if (file == nullptr) return nullptr;
    auto* listener = new TaskEntry(file);
    ::testing::UnitTest::GetInstance()->listeners().Append(listener);
    // The first so that the task's own children are not taken for it. The rest belong to the test's runner.
    for (const char* name : {call_variable, "TEST_PREMATURE_EXIT_FILE", "GTEST_SHARD_STATUS_FILE",
                             "GTEST_SHARD_INDEX", "GTEST_TOTAL_SHARDS"})
      unsetenv(name);
    return listener;
  }();
  return installed;
}

[[maybe_unused]] const TaskEntry* const before_main = entry();

}  // namespace

bool has_task_begun() { return task_process != 0; }

bool is_task_process() { return entry() != nullptr; }

void ReturnValue::require_type(const std::type_info& wanted) const {
  if (type != wanted.name())
    throw Error(
        fmt::format("the task returned {}, not {}", demangled(type.c_str()), demangled(wanted.name())));
}

std::string CallReport::encode() const { return encode_message(*this); }

CallReport CallReport::decode(std::string_view bytes) { return decode_message<CallReport>(bytes); }

void CallReport::pass_failures_on(const std::string& task) const {
  for (const auto& [file, line, message] : failures)
    ADD_FAILURE_AT(file.c_str(), line) << "[" << task << "]: " << message;
  if (skip) GTEST_SKIP() << "[" << task << "]: " << *skip;
}

CallReport run_call(std::string_view call, const std::function<void(const CallReport&)>& on_failure) {
  CallReport report;
  std::pair<CallReport*, std::function<void(const CallReport&)>> outer;
  if (is_task_process()) outer = entry()->collect_into(&report, on_failure);
  try {
    const auto trampoline = reinterpret_cast<Trampoline>(read_address(call));
    report.value = trampoline(call);
  } catch (const std::exception& error) {
    report.exception = {demangled(typeid(error).name()), error.what()};
  } catch (...) {
    report.exception = {demangled(abi::__cxa_current_exception_type()->name()), ""};
  }
  if (is_task_process()) entry()->collect_into(outer.first, outer.second);
  report.is_finished = true;
  return report;
}

Path report_file(const Path& results, const Attempt& who) {
  return results / fmt::format("{}.{}", who.task, who.number);
}

void save_report(const Path& folder, const CallReport& report) {
  const TaskIdentity task = this_task();
  const Path file = report_file(folder / "results", {task.name, task.attempt});
  write_file(file.native() + ".tmp", report.encode());
  std::filesystem::rename(file.native() + ".tmp", file);
}

Command own_command() {
  Command command = {std::filesystem::read_symlink("/proc/self/exe")};
  const std::string line = read_file("/proc/self/cmdline");
  const std::vector<std::string_view> words = split(line, '\0');
  for (size_t index = 1; index < words.size(); ++index) {
    if (!words[index].starts_with("--gtest_")) command.emplace_back(words[index]);
  }
  return command;
}

}  // namespace derail::testing::internal
