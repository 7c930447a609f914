#include <fmt/core.h>
#include <unistd.h>

#include <csignal>

#include "derail/inject/kinds.h"
#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

class Ctl : public Sandbox {
 protected:
  Finished ctl(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {"derail", "ctl"});
    return run(arguments, folder());
  }
};

TEST_F(Ctl, LooksAtBreaksAndHealsARunningJob) {
  EXPECT_EQ(ctl({"status"}).status, 2);
  Program job({"derail", "launch", "-n", "2", "--restart", "group", "--progress", "step (?P<step>\\d+)", "--",
               "sh", "-c", "echo step 5; test $DERAIL_ATTEMPT = 1 || exec sleep 1000"},
              folder());
  job.await("step 5");
  job.await("step 5");
  Program events({"derail", "ctl", "events"}, folder());
  events.await("job-started");
  EXPECT_THAT(ctl({"list"}).text, HasSubstr("/control  worker-[0-1]"));
  EXPECT_THAT(ctl({"status"}).text, ContainsRegex("worker-1 +0 +[0-9]+ +5  running"));

  EXPECT_EQ(ctl({"inject", "freeze", "worker-1"}).status, 0);
  EXPECT_THAT(ctl({"status"}).text, HasSubstr("frozen"));
  EXPECT_THAT(ctl({"stacks"}).text, HasSubstr("worker-1 is stopped"));
  EXPECT_EQ(ctl({"health", "worker-1", "--timeout", "100ms"}).text, "deadline exceeded\n");
  EXPECT_EQ(ctl({"heal", "all"}).text, "healed worker-1\n");
  EXPECT_EQ(ctl({"health", "worker-1"}).text, "up\n");
  EXPECT_EQ(ctl({"heal", "all"}).status, 1);
  for (const char* bad : {"{do: kil, target: all}", "{do: kill, target: worker-2}", "kill"})
    EXPECT_EQ(ctl({"inject", bad}).status, 2) << bad;

  ctl({"inject", "{do: exit, code: 9, target: worker-0}"});
  const Finished done = job.finish();
  EXPECT_EQ(done.status, 0) << done.text;
  EXPECT_THAT(done.text, HasSubstr("worker-0 exited with code 9"));
  const Finished stream = events.finish();
  EXPECT_EQ(stream.status, 0);
  EXPECT_THAT(stream.text, ContainsRegex("fault-healed.*restarted.*job-ended"));
}

TEST_F(Ctl, ATaskFindsItsOwnRunAndAnAddedFaultMustFire) {
  const Finished done =
      run({"derail", "launch", "--", "derail", "ctl", "inject", "{do: kill, when: {step: 3}}"}, folder());
  EXPECT_EQ(done.status, 3);
  EXPECT_THAT(done.text, HasSubstr("fault-not-fired: kill at step 3"));
}

TEST_F(Ctl, EveryOptionOfEveryFaultCanBeSent) {
  const std::map<std::string, std::string> values = {{"signal", "SIGUSR1"},
                                                     {"code", "0"},
                                                     {"for", "1.5s"},
                                                     {"grace", "0"},
                                                     {"by", "2m"},
                                                     {"headroom", "1024GiB"},
                                                     {"path", "'a \"b\"'"},
                                                     {"how", "delete"},
                                                     {"error", "EROFS"},
                                                     {"lose", "zeros"},
                                                     {"patience", "2s"},
                                                     {"last", "0"},
                                                     {"reverse", "yes"},
                                                     {"buffer", "w"},
                                                     {"index", "7"},
                                                     {"bit", "3"},
                                                     {"peers", "[worker-1]"},
                                                     {"direction", "in"},
                                                     {"jitter", "1ms"},
                                                     {"process", "workload"},
                                                     {"calls", "[create, rename]"},
                                                     {"drop_data", "yes"},
                                                     {"pause", "yes"}};
  const Path file = write_scenario("echo ready; exec tail -f /dev/null", 2, "network: separate");
  Program job({"derail", "run", file}, folder());
  job.await("ready");
  for (const FaultKind& kind : fault_kinds()) {
    if (changes_nodes(kind.name)) continue;  // These take no step.
    std::string options;
    for (const std::string& option : kind.options)
      options += fmt::format(", {}: {}", option,
                             kind.name == "s3-error" && option == "error" ? "stall" : values.at(option));
    const std::string fault = fmt::format(
        "{{do: {}, target: worker-0, times: always, when: {{step: 0, attempt: 9}}{}}}", kind.name, options);
    const std::string detail = kind.name == "preempt"    ? " with SIGUSR1"
                               : kind.name == "raise"    ? " of EROFS"
                               : kind.name == "s3-error" ? " stall"
                                                         : "";
    EXPECT_EQ(ctl({"inject", fault}).text,
              fmt::format("added {}{} on worker-0 at step 0 in attempt 9\n", kind.name, detail));
  }
  kill(job.pid(), SIGINT);
  job.finish();
}

TEST_F(Ctl, ADiskFaultWithAFileTriggerArrivesAsItWasGiven) {
  const std::string fault = "{do: io-error, error: EROFS, when: {file: {op: mkdir, path: b*, nth: 2}}}";
  write("job.sh", "derail ctl inject '" + fault + "'; LC_ALL=C mkdir a b1 b2 b3; echo made $(echo a* b*)");
  // The scenario's own fault has the files watched.
  const Played played =
      play("[sh, job.sh]", 1, "faults: {do: slow-disk, by: 1ms, when: {file: {op: mkdir}}}");
  EXPECT_THAT(played.output, ::testing::AllOf(HasSubstr("Read-only file system"), HasSubstr("made a b1 b3")));

  const Finished unwatched = run(
      {"derail", "launch", "--", "sh", "-c", "derail ctl inject \"$0\"; echo status $?", fault}, folder());
  EXPECT_THAT(unwatched.text, HasSubstr("status 2"));
}

TEST_F(Ctl, ABaselineTakesNoFaults) {
  const Path file = write_scenario("derail ctl inject kill all", 1, "expect: {same_as_baseline: true}");
  EXPECT_THAT(run({"derail", "run", file}, folder()).text, HasSubstr("this is a baseline run"));
}

TEST_F(Ctl, AnotherUserIsKeptOutEvenOfAnOpenedFolder) {
  if (geteuid() != 0) GTEST_SKIP() << "acting as another user needs root";
  Program job({"derail", "launch", "--", "sh", "-c", "echo socket $DERAIL_CONTROL; exec sleep 1000"},
              folder());
  const Path socket = job.await("socket ");
  std::filesystem::copy(build_folder() / "bin/derail-control", outside());
  for (const Path& path : {folder().parent_path(), socket.parent_path(), socket})
    std::filesystem::permissions(path, std::filesystem::perms::all);
  EXPECT_EQ(run({"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", outside() / "derail-control",
                 "--socket", socket, "status"},
                folder())
                .status,
            3);
  EXPECT_EQ(ctl({"status"}).status, 0);
  kill(job.pid(), SIGINT);
  job.finish();
}

TEST_F(Ctl, TheMainProgramDoesNotLoadGrpc) {
  const std::string libraries = run({"ldd", build_folder() / "bin/derail"}, folder()).text;
  EXPECT_THAT(libraries, ::testing::AllOf(HasSubstr("libdw"), ::testing::Not(HasSubstr("grpc"))));
}

}  // namespace
}  // namespace derail::test
