#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "derail/core/text.h"
#include "derail/scenarios/explore/explorer.h"
#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr const char* library = R"(
import os
pid, token, backend = os.getpid(), os.urandom(8).hex(), os.environ.get("BACKEND")
def load_lazy_part():
    from library.lazy import pid
    return pid
)";

class WarmStart : public Sandbox {
 protected:
  WarmStart() {
    write("job.py", read_file(source_folder() / "tests/victims/warm_job.py"));
    write("helper.py", "import os\npid = os.getpid()\n");
    install("library/__init__.py", library);
    install("library/extra.py", "def restore(): pass\n");
    install("library/lazy.py", "import os\npid = os.getpid()\ndef restore(): pass\n");
  }

  void install(const Path& name, const std::string& text) const {
    std::filesystem::create_directories((packages() / name).parent_path());
    write_file(packages() / name, text);
  }

  Path packages() const { return outside() / "site-packages"; }

  Played explored(const std::string& script, std::set<FaultFamily> families = {FaultFamily::kill},
                  Warm warm = Warm::always) const {
    const Scenario scenario{"job",
                            {.roles = {{"worker", 1, shell_command(script)}},
                             .environment = {{"PYTHON", python}, {"PYTHONPATH", packages()}},
                             .source = folder(),
                             .checkpoints = {"ckpt"},
                             .outputs = {"final"},
                             .progress = R"(step (?P<step>\d+) loss (?P<loss>\S+))"}};
    return {
        explore(scenario, {.families = std::move(families), .folder = outside() / "explored", .warm = warm})};
  }

  static Exploration::WarmStartSummary warmth_of(const Played& played) {
    return played.exploration.value_or(Exploration()).warm_start;
  }

  static void expect_warm_pass(const Played& played) {
    EXPECT_THAT(played, Passes());
    EXPECT_EQ(warmth_of(played).why_cold, "");
    EXPECT_GT(warmth_of(played).trials, 5);
    EXPECT_GE(warmth_of(played).repeated_cold, 2);
  }

  std::string python = is_present("/usr/bin/python3") ? "/usr/bin/python3" : "python3";
};

// The job itself fails if its own module was imported ahead, or if it resumes from the wrong interpreter.
TEST_F(WarmStart, ServesEveryFaultAndNeverResumesFromTheWriter) {
  using enum FaultFamily;
  expect_warm_pass(explored("exec $PYTHON job.py", {kill, disk_full, preempt}));
}

TEST_F(WarmStart, WorksBelowAWrapperThatRedirectsIntoTheJobsFolder) {
  expect_warm_pass(explored("$PYTHON job.py 2>> errors | tee log | cat; test -e final"));
}

TEST_F(WarmStart, WorksWithEveryPython) {
  const std::vector<Path> programs = expand_glob(source_folder(), ".deps/python/*/bin/python3");
  if (programs.empty()) GTEST_SKIP() << "./dev test has not installed other Pythons";
  for (const Path& program : programs) {
    SCOPED_TRACE(python = program);
    expect_warm_pass(explored("$PYTHON -m job"));
  }
}

TEST_F(WarmStart, FindsABugAndConfirmsItCold) {
  const Played played = explored("$PYTHON job.py in-place");
  ASSERT_THAT(played, FailsWith("resume-failed"));
  EXPECT_GT(warmth_of(played).trials, 0);
  EXPECT_THAT(play_file(played.judgement.findings[0].replay), FailsWith("resume-failed"));
}

TEST_F(WarmStart, DoesNotSupplyAnImportThatTheRestoreForgets) {
  const Played played = explored("$PYTHON job.py forgets-import");
  EXPECT_THAT(played, FailsWith("resume-failed"));
  EXPECT_EQ(warmth_of(played).why_cold, "");
}

TEST_F(WarmStart, DoesNotSupplyOneThatOnlyARarePathForgets) {
  const Played played = explored("$PYTHON job.py rarely-forgets-import");
  EXPECT_THAT(played, FailsWith("resume-failed"));
  EXPECT_EQ(warmth_of(played).why_cold, "");
}

TEST_F(WarmStart, HidesAModuleUntilItIsImported) {
  const Played played = explored("$PYTHON job.py rarely-needs-lazy-import");
  EXPECT_THAT(played, FailsWith("resume-failed"));
  EXPECT_EQ(warmth_of(played).why_cold, "");
}

TEST_F(WarmStart, IsGivenUpIfAForkGivesOtherResults) {
  const Played played = explored("$PYTHON job.py shows-forks");
  EXPECT_THAT(played, Passes());
  EXPECT_THAT(warmth_of(played).why_cold, HasSubstr("a resume ends differently with a warm start"));
  EXPECT_EQ(warmth_of(played).trials, 0);
}

TEST_F(WarmStart, IsGivenUpIfOnlyTheWarmBaselineDiffers) {
  write("job.py", "import os, sys\nsys.argv += ['shows-forks'] * (not os.path.exists('ckpt'))\n" +
                      read_file(folder() / "job.py"));
  const Played played = explored("$PYTHON job.py");
  EXPECT_THAT(played, Passes());
  EXPECT_THAT(warmth_of(played).why_cold, HasSubstr("a warm baseline differs"));
}

TEST_F(WarmStart, AFailureThatOnlyForksShowIsNoFinding) {
  const Played played = explored("$PYTHON job.py dislikes-forks");
  EXPECT_THAT(played, Passes());
  EXPECT_THAT(warmth_of(played).why_cold, HasSubstr("fails when it is warm"));
  EXPECT_EQ(warmth_of(played).trials, 0);
}

TEST_F(WarmStart, TheColdSampleCatchesAFailureThatForksHide) {
  const Played played = explored("$PYTHON job.py needs-forks");
  EXPECT_THAT(played, FailsWith("resume-failed"));
  EXPECT_THAT(warmth_of(played).why_cold, HasSubstr("ends differently with a cold one"));
}

TEST_F(WarmStart, TriesMoreHashSeedsIfTheJobsOwnCodeMakesASet) {
  write("picker.py",
        read_file(source_folder() / "tests/victims/picker.py") + "open('final', 'w').write(str(state))\n");
  const auto cold_runs_with = [&](const std::string& line) {
    write("job.py", line + "\nimport library, picker\n");
    const Played played = explored("$PYTHON job.py");
    EXPECT_THAT(played, Passes());
    return warmth_of(played).repeated_cold;
  };
  EXPECT_LE(cold_runs_with("def classes(labels): return [one for one in labels]"), 4);
  EXPECT_GE(cold_runs_with("def classes(labels): return [*{one for one in labels}]"), 8);
}

TEST_F(WarmStart, LeavesOutWhatAForkWouldNotGetRight) {
  const std::map<std::string, std::pair<std::string, std::string>> unfit = {
      {"threaded",
       {"import threading\nthreading.Thread(target=threading.Event().wait, daemon=True).start()",
        "starts a thread"}},
      {"ranked", {"import os\nrank = os.environ.get('DERAIL_RANK')", "reads $DERAIL_RANK"}},
      {"curious", {"import glob\nsaves = glob.glob('ckpt/*')", "looks at ckpt"}},
      {"wary", {"import os\nis_torn = os.path.exists('ckpt/state.tmp')", "looks at ckpt/state.tmp"}},
      {"plugin", {"import helper", "imports helper"}},
      {"talker", {"import socket\nends = socket.socketpair()", "keeps socket:"}},
      {"sharer", {"import mmap\nmemory = mmap.mmap(-1, 4096)", "maps shared memory"}}};
  const std::string job = read_file(folder() / "job.py");
  for (const auto& [name, facts] : unfit) {
    install(name + ".py", facts.first + "\nimport os\npid = os.getpid()\n");
    write("job.py", fmt::format("import os, {0}\nassert {0}.pid == os.getpid()\n{1}", name, job));
    const Played played = explored("$PYTHON job.py");
    expect_warm_pass(played);
    EXPECT_THAT(warmth_of(played).left_out, ElementsAre(HasSubstr(name + " " + facts.second)));
  }
}

TEST_F(WarmStart, TakesAModuleThatALibraryGeneratesForPartOfIt) {
  install("generous.py", R"(
import importlib, sys, tempfile
folder = tempfile.TemporaryDirectory()
with open(folder.name + "/generated.py", "w") as file: file.write("answer = 42")
sys.path.append(folder.name)
answer = importlib.import_module("generated").answer
)");
  write("job.py", "import generous\nassert generous.answer == 42\n" + read_file(folder() / "job.py"));
  const Played played = explored("$PYTHON job.py");
  expect_warm_pass(played);
  EXPECT_THAT(warmth_of(played).left_out, IsEmpty());
}

TEST_F(WarmStart, TakesAPackageThatWasBuiltFromAFolderForTheJobsOwn) {
  install("mine/__init__.py", "import os\npid = os.getpid()\n");
  install("mine-1.dist-info/direct_url.json", R"({"url": "file:///mine", "dir_info": {}})");
  install("mine-1.dist-info/RECORD", "mine/__init__.py,,\n");
  write("job.py", "import os, mine\nassert mine.pid == os.getpid()\n" + read_file(folder() / "job.py"));
  const Played played = explored("$PYTHON job.py");
  expect_warm_pass(played);
  EXPECT_THAT(warmth_of(played).left_out, IsEmpty());
}

TEST_F(WarmStart, AWrappersOwnRetryIsCold) {
  expect_warm_pass(explored("$PYTHON job.py; rm final; $PYTHON job.py > /dev/null"));
}

TEST_F(WarmStart, KeepsTheUsersSitecustomize) {
  install("sitecustomize.py", "import builtins\nbuiltins.customised = True\n");
  write("job.py", "assert customised\n" + read_file(folder() / "job.py"));
  expect_warm_pass(explored("$PYTHON job.py"));
}

TEST_F(WarmStart, SaysWhyItSeesNoPythonAndCanBeSwitchedOff) {
  write("library/__init__.py", library);
  write("library/extra.py", "");
  EXPECT_THAT(warmth_of(explored("$PYTHON -E job.py")).why_cold, HasSubstr("-E"));
  const Played cold = explored("$PYTHON job.py", {FaultFamily::kill}, Warm::never);
  EXPECT_THAT(cold, Passes());
  EXPECT_EQ(warmth_of(cold).trials, 0);
}

class WarmCommand : public WarmStart {
 protected:
  Command explore_with(Command prefix, const std::string& script) const {
    std::filesystem::copy(build_folder() / "bin/derail", outside(),
                          std::filesystem::copy_options::skip_existing);
    run({"chmod", "-R", "a+rwX", folder().parent_path()}, folder());
    prefix.insert(prefix.end(),
                  {"env", "PYTHONPATH=" + packages().native(), outside() / "derail", "explore",
                   "--warm=always", "--out", outside() / "report", "--checkpoints=ckpt", "--compare=final",
                   R"(--progress=step (?P<step>\d+))", "--", "sh", "-c", python + script});
    return prefix;
  }
};

TEST_F(WarmCommand, NeedsNeitherRootNorNamespaces) {
  Command as_nobody;
  if (geteuid() == 0) as_nobody = {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"};
  write("job.py", "assert 'CapEff:\\t0000000000000000' in open('/proc/self/status').read()\n" +
                      read_file(folder() / "job.py"));
  write("ckpt/state", "the user's");
  for (Command prefix : {Command(), Command{"forbid", "namespaces", "--"}}) {
    prefix.insert(prefix.end(), as_nobody.begin(), as_nobody.end());
    const Finished done = run(explore_with(prefix, " job.py"), folder());
    EXPECT_EQ(done.status, 0) << done.text;
    EXPECT_THAT(done.text, HasSubstr("passed both warm and cold"));
  }
  EXPECT_EQ(read_file(folder() / "ckpt/state"), "the user's");
}

TEST_F(WarmCommand, LeavesNoInterpreterWhenItIsKilled) {
  const Path gate = outside() / "gate";
  mkfifo(gate.c_str(), 0666);
  write("job.py", fmt::format("{}\nif is_fork:\n  print(library.pid, os.getpid(), file=open('{}', 'w'), "
                              "flush=True)\n  os.read(os.pipe()[0], 1)",
                              read_file(folder() / "job.py"), gate.native()));
  Program derail(explore_with({}, " job.py"), folder());
  const std::string line = run({"head", "-1", gate}, folder()).text;
  const std::vector<std::string_view> pids = split(trim(line), ' ');
  const ProcessHandle interpreter(std::stoi(std::string(pids.at(0))));
  const ProcessHandle fork(std::stoi(std::string(pids.at(1))));
  std::vector<ProcessHandle> helpers;
  for (const pid_t child : children_of(derail.pid())) helpers.emplace_back(child);
  kill(derail.pid(), SIGKILL);
  for (const ProcessHandle& helper : helpers) EXPECT_TRUE(helper.ends());
  EXPECT_TRUE(interpreter.ends());
  EXPECT_TRUE(fork.ends());
}

}  // namespace
}  // namespace derail::test
