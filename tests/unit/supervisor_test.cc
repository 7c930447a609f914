// The policy, over an executor that starts no process.
#include "derail/supervisor/policy/supervisor.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <csignal>
#include <deque>

#include "derail/core/message.h"
#include "derail/supervisor/control/requests.h"

namespace derail::test {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;

// Each run does what `script` says, in the turn after its start, and otherwise runs until it is stopped.
class ScriptedExecutor : public Executor {
 public:
  explicit ScriptedExecutor(EventLoop& loop) : loop_(loop) {}

  std::function<void(TaskState&)> script;
  bool ignores_sigterm = false;
  bool has_a_leftover = false;
  bool has_saved = false;
  std::vector<std::string> calls;

  void end(TaskState& run, ExitStatus status, const std::string& last_line = "") {
    if (!run.is_running()) return;
    run.note_end({.who = run.who, .status = status, .last_lines = {last_line}});
    listener_.on_exit(run);
  }

  void begin_attempt(int /*attempt*/) override {}
  TaskState& add_run(const TaskInfo& task, int attempt) override {
    return make_current(all_.emplace_back(task, attempt));
  }
  void start(const std::vector<Start>& starts) override {
    for (const Start& one : starts) {
      one.run.is_started = true;
      one.run.is_resuming = one.may_resume && one.role.has_own_resume();
      note(one.run.is_resuming ? "resume" : "start", one.run);
      later([this, &run = one.run] { script(run); });
    }
  }
  void stop(TaskState& run) override { signal("stop", run, SIGTERM); }
  void kill(TaskState& run) override { signal("kill", run, SIGKILL); }
  bool has_processes(const TaskState& run) override { return run.is_running(); }
  void finalize(const CurrentRuns& /*ended*/) override {}
  void pass_restart_point(const CurrentRuns& /*ended*/) override {}
  bool close() override { return true; }
  void add_fault(const Fault& /*fault*/) override {}
  bool heal(TaskState& /*run*/) override { return false; }
  Stalled inspect() override {
    calls.emplace_back("inspect");
    return {};
  }
  bool has_seen_a_save() const override { return has_saved; }
  uint64_t changes() const override { return 0; }
  void after_turn(bool /*is_congested*/) override {}
  bool has_any_process() override { return has_a_leftover; }
  void record_leaked_processes() override { calls.emplace_back("record leaks"); }
  void kill_all() override {
    later([this] { has_a_leftover = false; });
  }

  Recorder* recorder = nullptr;

 private:
  void note(const char* call, const TaskState& run) {
    calls.push_back(fmt::format("{} {}/{}", call, run.who.task, run.who.number));
  }
  void later(EventLoop::Callback action) {
    timers_.push_back(loop_.after(Duration::zero(), std::move(action)));
  }
  void signal(const char* call, TaskState& run, int number) {
    if (!run.is_running()) return;
    note(call, run);
    run.note_stop(*recorder);
    if (number == SIGKILL || !ignores_sigterm) later([this, &run, number] { end(run, {0, number}); });
  }

  EventLoop& loop_;
  std::deque<TaskState> all_;
  std::vector<EventLoop::Handle> timers_;
};

class Policy : public ::testing::Test {
 protected:
  Outcome supervise(std::function<void(TaskState&)> script) {
    const Pipe pipe = make_pipe();
    Recorder recorder(loop, pipe.writer.get(), Recorder::Echo::none);
    History history;
    recorder.set_tap([&](const Event& event) { history.events.push_back(event); });
    executor.recorder = &recorder;
    executor.script = std::move(script);
    Supervisor(job, options, {}, executor, loop, recorder).run([] {});
    return history.outcome();
  }

  // The task fails in its first attempt, while the others go on. Later attempts succeed.
  std::function<void(TaskState&)> fails_once(const std::string& task) {
    return [this, task](TaskState& run) {
      if (run.who.number > 0) executor.end(run, {});
      if (run.who == Attempt{task, 0}) executor.end(run, {1});
    };
  }

  Job job{.roles = {{.name = "a", .count = 2}}, .grace = 1h};
  PolicyOptions options;
  EventLoop loop;
  ScriptedExecutor executor{loop};
};

TEST_F(Policy, StopsAServiceOnceTheWorkIsDone) {
  job.roles = {{.name = "ps", .service = true}, {.name = "a"}};
  EXPECT_EQ(supervise([&](TaskState& run) {
              if (!run.info.service) executor.end(run, {});
            }),
            Outcome::completed);
  EXPECT_THAT(executor.calls, ElementsAre("start a-0/0", "start ps-0/0", "stop ps-0/0"));
}

TEST_F(Policy, RestartsTheWholeGroup) {
  job.restart = RestartPolicy::group;
  EXPECT_EQ(supervise(fails_once("a-1")), Outcome::completed);
  EXPECT_THAT(executor.calls,
              ElementsAre("start a-0/0", "start a-1/0", "stop a-0/0", "start a-0/1", "start a-1/1"));
}

TEST_F(Policy, RestartsWithAnotherCountOfTasks) {
  job.restart = RestartPolicy::group;
  job.roles = {{.name = "a", .count = 1, .resume_count = 2}};
  EXPECT_EQ(supervise(fails_once("a-0")), Outcome::completed);
  EXPECT_THAT(executor.calls, ElementsAre("start a-0/0", "start a-0/1", "start a-1/1"));
}

TEST_F(Policy, RestartsOneTaskAsOftenAsItMay) {
  job.restart = RestartPolicy::task;
  job.max_restarts = 2;
  options.patience_with_peers = Duration::zero();
  EXPECT_EQ(supervise([&](TaskState& run) {
              if (run.info.rank == 1) executor.end(run, {1});
            }),
            Outcome::failed);
  EXPECT_THAT(executor.calls,
              ElementsAre("start a-0/0", "start a-1/0", "start a-1/1", "start a-1/2", "stop a-0/0"));
}

TEST_F(Policy, FallsBackOnTheFirstCommandOnlyBeforeASave) {
  job.restart = RestartPolicy::group;
  job.max_restarts = 1;
  job.roles = {{.name = "a", .resume_with = {"--resume"}}};
  const auto script = [&](TaskState& run) { executor.end(run, {run.who.number < 2 ? 1 : 0}); };
  EXPECT_EQ(supervise(script), Outcome::completed);
  EXPECT_THAT(std::exchange(executor.calls, {}), ElementsAre("start a-0/0", "resume a-0/1", "start a-0/2"));
  executor.has_saved = true;
  EXPECT_EQ(supervise(script), Outcome::failed);
  EXPECT_THAT(executor.calls, ElementsAre("start a-0/0", "resume a-0/1"));
}

TEST_F(Policy, GivesUpOnAResumeThatFailsTwiceInTheSameWay) {
  job.restart = RestartPolicy::group;
  job.max_restarts = 10;
  job.roles = {{.name = "a"}};
  EXPECT_EQ(supervise([&](TaskState& run) {
              run.was_hit = run.who.number == 0;
              executor.end(run, {1}, "cannot load");
            }),
            Outcome::failed);
  EXPECT_THAT(executor.calls, ElementsAre("start a-0/0", "start a-0/1", "start a-0/2"));
}

TEST_F(Policy, InspectsAHangAndKillsWhatIgnoresSigterm) {
  job.roles = {{.name = "a"}};
  job.hang_timeout = job.grace = 1ms;
  executor.ignores_sigterm = true;
  EXPECT_EQ(supervise([](TaskState&) {}), Outcome::hung);
  EXPECT_THAT(executor.calls, ElementsAre("start a-0/0", "inspect", "stop a-0/0", "kill a-0/0"));
}

TEST_F(Policy, DoesNotRestartAfterTheTimeOut) {
  job.roles = {{.name = "a"}};
  job.restart = RestartPolicy::group;
  job.timeout = 1ms;
  EXPECT_EQ(supervise([](TaskState&) {}), Outcome::timed_out);
  EXPECT_THAT(executor.calls, ElementsAre("start a-0/0", "inspect", "stop a-0/0"));
}

TEST_F(Policy, RecordsALeftoverBeforeItKillsIt) {
  job.roles = {{.name = "a"}};
  job.grace = 1ms;
  executor.has_a_leftover = true;
  EXPECT_EQ(supervise([&](TaskState& run) { executor.end(run, {}); }), Outcome::completed);
  EXPECT_THAT(executor.calls, ElementsAre("start a-0/0", "record leaks"));
  EXPECT_FALSE(executor.has_a_leftover);
}

TEST(Requests, AskForStacksAsTheBenchmarksDo) {
  EXPECT_EQ(encode_message(requests::Request(requests::Stacks{})), std::string("\x92\x00\x92\x00\x90", 5));
}

}  // namespace
}  // namespace derail::test
