#include <unistd.h>

#include <csignal>

#include "derail/core/json.h"
#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class CommandLine : public Sandbox {
 protected:
  Path out() const { return outside() / "out"; }
  Json report() const { return parse_json(read_file(out() / "report.json")); }
  Finished derail(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), "derail");
    return run(arguments, folder());
  }
};

// Whether `actual` has every key of `sample`, with a value of the same type unless one of them is null.
void expect_same_shape(const Json& sample, const Json& actual, const std::string& place) {
  if (sample.is_null() || actual.is_null()) return;
  ASSERT_STREQ(sample.type_name(), actual.type_name()) << place;
  if (sample.is_object()) {
    for (const auto& [key, value] : sample.items()) {
      ASSERT_TRUE(actual.contains(key)) << place << " lacks " << key;
      expect_same_shape(value, actual[key], key);
    }
  } else if (sample.is_array() && !sample.empty()) {
    ASSERT_FALSE(actual.empty()) << place;
    expect_same_shape(sample[0], actual[0], place);
  }
}

TEST_F(CommandLine, TheReportKeepsFormat1AndItsReplayFailsTheSameWay) {
  write("job", "exec crasher segfault");
  EXPECT_EQ(derail({"run", "--out", out(), write_scenario("[sh, job]", 1, "")}).status, 1);
  expect_same_shape(parse_json(read_file(source_folder() / "tests/samples/report-1.json")), report(),
                    "the report");
  const Json scenario = report()["scenarios"][0];
  EXPECT_EQ(scenario["exits"][0]["signal"], "SIGSEGV");
  EXPECT_EQ(scenario["exits"][0]["stack"][0]["function"], "model::store_weight");
  const Finished replay =
      run({"derail", "run", out() / scenario["findings"][0]["replay"].get<std::string>()}, outside());
  EXPECT_THAT(
      replay.text,
      HasSubstr(
          "FAIL case: crash: worker-0 crashed with SIGSEGV (Segmentation fault) in model::store_weight"));
}

TEST_F(CommandLine, FailOutranksInconclusiveWhichOutranksPass) {
  write("a.yaml", "roles: {w: {command: 'true'}}");
  EXPECT_EQ(derail({"run", "."}).status, 0);
  write("b.yaml", "roles: {w: {command: 'true'}}\nfaults: {do: kill, when: {step: 1}}");
  EXPECT_EQ(derail({"run", "."}).status, 3);
  write("c.yaml", "name: a\nroles: {w: {command: 'false'}}");
  EXPECT_EQ(derail({"run", "--out", out(), "."}).status, 1);
  EXPECT_EQ(report()["verdict"], "fail");
  EXPECT_TRUE(is_present(out() / "a-2/logs/w-0.attempt-0.log"));
}

TEST_F(CommandLine, BadInputStartsNothing) {
  write("a.yaml", "roles: {w: {command: touch $OUTSIDE/ran}}");
  EXPECT_EQ(derail({"validate", "a.yaml"}).status, 0);
  write("b.yaml", "roles: {w: {comand: x}}");
  for (const std::vector<std::string>& arguments :
       std::vector<std::vector<std::string>>{{"run", "a.yaml", "b.yaml"},
                                             {"validate", "."},
                                             {"run", "a.yaml", "missing.yaml"},
                                             {"run", "--out", "a.yaml/x", "a.yaml"},
                                             {"run"},
                                             {"fly"},
                                             {},
                                             {"launch", "--", "no-such-program"},
                                             {"launch", "--timeout", "soon", "--", "true"}}) {
    EXPECT_EQ(derail(arguments).status, 2) << ::testing::PrintToString(arguments);
  }
  EXPECT_FALSE(is_present(outside() / "ran"));
}

TEST_F(CommandLine, LaunchWorksInPlaceAndRestarts) {
  const Finished done =
      derail({"launch", "-n", "2", "--restart", "Task", "--", "sh", "-c",
              "touch $RANK-$DERAIL_ATTEMPT; test $RANK$DERAIL_ATTEMPT != 10 || crasher throw"});
  EXPECT_EQ(done.status, 1);
  EXPECT_THAT(done.text, HasSubstr("model::load_data"));
  EXPECT_TRUE(is_present(folder() / "1-1"));
  EXPECT_FALSE(is_present(folder() / "0-1"));
}

TEST_F(CommandLine, CtrlCStopsTheJobAndStillWritesTheReport) {
  Program program({"derail", "run", "--out", out(),
                   write_scenario("trap 'echo bye; exit' TERM; echo pid $$; sleep 1000 & wait", 1, "")},
                  folder());
  const pid_t task = std::stoi(program.await("pid "));
  kill(program.pid(), SIGINT);
  const Finished done = program.finish();
  EXPECT_EQ(done.status, 3);
  EXPECT_THAT(done.text, HasSubstr("[worker-0]: bye"));
  EXPECT_EQ(report()["verdict"], "inconclusive");
  EXPECT_FALSE(is_alive(task));
}

TEST_F(CommandLine, NothingOutlivesASigkillOfDerailOrOfItsSupervisor) {
  const Path file =
      write_scenario("(setsid sh -c 'echo daemon $$; exec sleep 1000' &); exec sleep 1000", 1, "");
  for (const std::string mode : {"derail", "supervisor", "untraced"}) {
    SCOPED_TRACE(mode);
    Program program({"derail", "run", mode == "untraced" ? "--no-trace" : "--out=" + out().native(), file},
                    folder());
    std::vector<ProcessHandle> processes;
    processes.emplace_back(std::stoi(program.await("daemon ")));
    pid_t victim = program.pid();
    for (const pid_t helper : children_of(program.pid())) {
      processes.emplace_back(helper);
      if (mode == "supervisor" && !children_of(helper).empty()) victim = helper;
    }
    kill(victim, SIGKILL);
    EXPECT_EQ(program.finish().status, mode == "supervisor" ? 3 : 128 + SIGKILL);
    for (const ProcessHandle& process : processes) EXPECT_TRUE(process.ends());
    EXPECT_TRUE(std::filesystem::is_empty(temporary()));
  }
}

TEST_F(CommandLine, AJobGoesOnWhenNobodyReadsItsOutput) {
  const Path file = write_scenario("seq 1000000; echo done > $OUTSIDE/gate", 1, "");
  ASSERT_EQ(run({"mkfifo", outside() / "gate"}, folder()).status, 0);
  for (const bool closes : {false, true}) {
    Program program({"derail", "run", "--out", out(), file}, folder());
    if (closes) program.close_output();
    EXPECT_EQ(read_file(outside() / "gate"), "done\n");
    EXPECT_EQ(program.finish().status, 0);
    EXPECT_TRUE(read_file(out() / "case/logs/worker-0.attempt-0.log").ends_with("\n1000000\n"));
  }
}

TEST_F(CommandLine, WithoutPtraceItSaysSoAndClaimsNoStack) {
  const auto status_with = [&](const std::string& command, const std::string& keys) {
    const Finished done =
        run({"forbid", "ptrace", "--", "derail", "run", write_scenario(command, 1, keys)}, folder());
    EXPECT_THAT(done.text, HasSubstr("tasks are not traced"));
    return done.status;
  };
  EXPECT_EQ(status_with("[crasher, segfault]", ""), 1);
  EXPECT_EQ(status_with("[crasher, segfault]", "expect: {outcome: failed, crashes: {stack: [main]}}"), 3);
  EXPECT_EQ(status_with("(setsid sleep 1000 &)", "grace: 50ms"), 1);
  EXPECT_EQ(status_with("[derail-trainer]",
                        "restart: group\nfaults: {do: segfault, when: {step: 9}}\nexpect: {same_as_baseline: "
                        "model.safetensors}"),
            0);
}

TEST_F(CommandLine, NeedsNoRoot) {
  std::vector<std::string> command;
  if (geteuid() == 0) command = {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"};
  for (const Path& path : {folder().parent_path(), temporary()})
    std::filesystem::permissions(path, std::filesystem::perms::all);
  // The checkout may lie where that user cannot go.
  for (const char* name : {"derail", "derail-trainer"})
    std::filesystem::copy(build_folder() / "bin" / name, outside());
  command.insert(command.end(),
                 {outside() / "derail", "run",
                  write("case.yaml", read_file(source_folder() / "scenarios/library/worker-segfault.yaml"))});
  const Finished done = run(command, folder());
  EXPECT_EQ(done.status, 0) << done.text;
  EXPECT_THAT(done.text, Not(HasSubstr("not traced")));
}

}  // namespace
}  // namespace derail::test
