#include <fmt/core.h>
#include <sys/resource.h>

#include "derail/core/text.h"
#include "derail/scenarios/explore/explorer.h"
#include "derail/scenarios/spec/scenario_file.h"
#include "derail/scenarios/spec/writer.h"
#include "derail/supervisor/job/ports.h"
#include "support/program.h"
#include "support/sandbox.h"
#include "support/sanitizers.h"

namespace derail::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using enum FaultFamily;

const std::set<FaultFamily> all_faults = {kill, power_loss, disk_full, preempt};
constexpr const char* progress = R"(step (?P<step>\d+) loss (?P<loss>\S+))";

class Exploring : public Sandbox {
 protected:
  Scenario scenario_of(const Command& command, int ranks = 1) const {
    return {"job",
            {.roles = {{"worker", ranks, command}},
             .source = folder(),
             .checkpoints = {"ckpt"},
             .progress = progress}};
  }

  Scenario saver(const std::string& habits, int ranks = 1) const {
    write("saver.py", read_file(source_folder() / "tests/victims/saver.py"));
    Command command = {is_present("/usr/bin/python3") ? "/usr/bin/python3" : "python3", "-S", "saver.py"};
    for (const std::string_view habit : split(habits, ' ')) command.emplace_back(habit);
    Scenario scenario = scenario_of(command, ranks);
    scenario.job.outputs = {"final.json"};
    return scenario;
  }

  Played explored(const Scenario& scenario, ExploreOptions options = {}) const {
    options.folder = outside() / "explored";
    return {explore(scenario, options)};
  }

  void expect_bug(const Played& played, const std::string& kind, const std::string& words) const {
    ASSERT_THAT(played, FailsWith(kind));
    const Finding& finding = played.judgement.findings[0];
    EXPECT_THAT(finding.message, HasSubstr(words));
    EXPECT_TRUE(played.judgement.findings.size() == 1 ||
                played.judgement.findings[1].severity == Severity::warning)
        << played.summary();
    EXPECT_THAT(play_file(finding.replay), FailsWith(kind));
  }
};

struct Habit {
  std::string name;
  std::set<FaultFamily> faults;
  int ranks;
  std::string kind;  // Empty if the job is right.
  std::string words;
};

void PrintTo(const Habit& habit, std::ostream* out) { *out << habit.name; }

class ExploringAHabit : public Exploring, public ::testing::WithParamInterface<Habit> {};

TEST_P(ExploringAHabit, ReachesItsVerdict) {
  const Habit& habit = GetParam();
  const Played played = explored(saver(habit.name, habit.ranks), {habit.faults});
  if (!habit.kind.empty()) return expect_bug(played, habit.kind, habit.words);
  ASSERT_THAT(played, Passes());
  for (const FaultFamily family : habit.faults)
    EXPECT_GT(played.exploration->tallies.at(name_of(family)).tried, 0);
  EXPECT_FALSE(is_present(outside() / "explored/trials"));
}

INSTANTIATE_TEST_SUITE_P(
    Of, ExploringAHabit,
    ::testing::ValuesIn(std::vector<Habit>{
        {"plain", all_faults, 1},
        {"plain", all_faults, 2},
        {"random-names", all_faults, 1},
        {"background", {kill, power_loss}, 1},
        {"polls-for-peer", {kill}, 2},
        {"newest-by-time", {kill}, 1},
        {"prints-seldom round-numbers", {kill}, 1},
        {"prints-last round-numbers", {kill}, 1},
        {"stages-outside", {kill}, 1},
        {"newest-by-name writes-settings round-numbers", {kill}, 1, "lost-progress", "resumed from step 5"},
        {"appends", {kill}, 1, "lost-progress", "that tore"},
        {"keeps-first round-numbers", {kill}, 1, "lost-progress", "in a run resumed"},
        {"never-syncs hides-errors", {kill}, 1},
        {"overwrites", {kill, disk_full}, 1, "resume-failed", "a save can tear"},
        {"copies-in", {kill}, 1, "resume-failed", "of ckpt/state"},
        {"splits", {kill}, 1, "diverged", "parts that do not match"},
        {"forgets-momentum", all_faults, 1, "diverged", "never saved or restored"},
        {"keeps-loaded-momentum", {kill}, 1, "diverged", "a resumed job's own saves"},
        {"rewrites-on-load", {kill}, 1, "resume-failed", "in load at saver.py"},
        {"removes-first random-names", {kill}, 1, "lost-progress", "after worker-0's remove of ckpt/state"},
        {"newest-by-name", {kill}, 1, "lost-progress", "resumed from step 8"},
        {"never-loads", {kill}, 1, "lost-progress", "from the beginning"},
        {"naps-for-peer", {kill}, 2, "resume-failed", "with rank 1 held back"},
        {"background shares-state", {kill}, 1, "diverged", "with its writers held back"},
        {"never-syncs-folders", {kill, power_loss}, 1, "lost-progress", "a power loss can undo"},
        {"hides-errors", {disk_full}, 1, "swallowed-error", "goes unnoticed"},
        {"saves-in-handler", {preempt}, 1, "diverged", "a preemption is not survived"}}),
    [](const auto& run) {
      std::string name = fmt::format("{}_{}", run.param.name, run.param.ranks);
      std::replace_if(
          name.begin(), name.end(), [](char c) { return c == '-' || c == ' '; }, '_');
      return name;
    });

TEST_F(Exploring, LabelsAPowerLossApartFromAKill) {
  const Played played = explored(saver("never-syncs"), {{kill, power_loss}});
  EXPECT_EQ(played.exploration->tallies.at("kill").unsafe, 0);
  ASSERT_EQ(played.verdict(), Verdict::fail);
  std::set<std::string> faults;
  for (const Finding& finding : played.judgement.findings) {
    if (finding.origin) faults.insert(finding.origin->fault);
  }
  EXPECT_THAT(faults, ::testing::ElementsAre("power-loss"));
}

TEST_F(Exploring, TearsWritesOfAStaticProgramAndNamesItsLine) {
  expect_bug(explored(scenario_of({"filer", "vectors"})), "diverged", "save_as_vectors at filer.cc");
  expect_bug(explored(scenario_of({"filer", "map"})), "diverged", "through a memory map");
}

TEST_F(Exploring, DoesNotPassWhatItCannotFollow) {
  if (!has_io_uring()) GTEST_SKIP() << "this system has no io_uring";
  const Played played = explored(scenario_of({"filer", "ring"}));
  EXPECT_THAT(played, IsInconclusiveWith("not-checked"));
  EXPECT_THAT(played.summary(), HasSubstr("io_uring"));
}

TEST_F(Exploring, DoesNotPassAJobThatResumesFromElsewhere) {
  Scenario scenario = scenario_of(shell_command(
      R"(mkdir -p ckpt; n=0; [ $DERAIL_ATTEMPT = 0 ] || n=$(cat "$OUTSIDE/store"); while [ $n -lt 14 ]; do n=$((n + 1)); )"
      R"(echo step $n loss 1; [ $((n % 4)) != 0 ] || echo $n | tee ckpt/$n >"$OUTSIDE/store"; done)"));
  const Played played = explored(scenario);
  EXPECT_NE(played.verdict(), Verdict::pass);
  EXPECT_THAT(played.summary(), HasSubstr("a step that it had not reached"));
}

TEST_F(Exploring, SaysWhereCleanRunsDifferAndStillChecksTheRest) {
  Scenario scenario = saver("dates-output");
  const Played noisy = explored(scenario);
  EXPECT_THAT(noisy, IsInconclusiveWith("not-repeatable"));
  EXPECT_THAT(noisy.summary(), HasSubstr("final.json: time is"));
  scenario.expect.ignore = {"time"};
  EXPECT_THAT(explored(scenario), Passes());
  EXPECT_EQ(explored(saver("dates-output overwrites")).kinds(),
            (std::vector<std::string>{"resume-failed", "not-repeatable"}));
}

TEST_F(Exploring, UsesWhatThereIsToCompare) {
  Scenario scenario = saver("plain");
  scenario.job.progress.reset();
  const Played without_steps = explored(scenario);
  EXPECT_THAT(without_steps, Passes());
  EXPECT_THAT(without_steps.summary(), ::testing::Not(HasSubstr("warning")));
  scenario.job.outputs.clear();
  EXPECT_THAT(explored(scenario), Passes());
  scenario = saver("never-loads");
  scenario.job.progress.reset();
  expect_bug(explored(scenario), "lost-progress", "opened no checkpoint");
  scenario = saver("plain");
  scenario.job.progress = "iteration (?P<step>\\d+)";
  EXPECT_THAT(explored(scenario), IsInconclusiveWith("not-checked"));
}

TEST_F(Exploring, IsInconclusiveWithoutSavesOrACleanRun) {
  Scenario scenario = saver("plain");
  scenario.job.checkpoints = {"checkpoints"};
  const Played played = explored(scenario);
  EXPECT_THAT(played, IsInconclusiveWith("nothing-to-explore"));
  EXPECT_THAT(played.summary(), HasSubstr("it wrote ckpt/state, final.json"));
  EXPECT_THAT(explored(saver("insists")), IsInconclusiveWith("baseline-failed"));
  EXPECT_THAT(explored(scenario_of(shell_command("echo step 1 loss 1; echo done >ckpt"))),
              IsInconclusiveWith("not-checked"));
}

TEST_F(Exploring, FallsBackOnTheCommandOnlyBeforeTheFirstSave) {
  Scenario scenario = saver("never-loads");
  scenario.job.roles[0].resume_command = saver("insists").job.roles[0].command;
  EXPECT_THAT(explored(scenario), Passes());
  scenario.job.roles[0].resume_command = {"false"};
  EXPECT_EQ(explored(scenario).kinds().at(0), "resume-failed");
}

TEST_F(Exploring, DoesNotReportWhatFailsOnlyOnce) {
  Scenario scenario = saver("plain");
  scenario.job.roles[0].command = shell_command(
      R"([ $DERAIL_ATTEMPT = 0 ] || ! mkdir "$LEDGER" 2>/dev/null || exit 3; exec python3 -S saver.py)");
  EXPECT_THAT(explored(scenario), IsInconclusiveWith("not-confirmed"));
}

TEST_F(Exploring, LearnsTheHangTimeOut) {
  Scenario scenario = saver("plain");
  scenario.job.roles[0].command = shell_command(
      "while [ -s ckpt/state.tmp ] && [ -e ckpt/state ]; do sleep 1; done; exec python3 -S saver.py");
  const Played played = explored(scenario, {.jobs = 8});
  ASSERT_THAT(played, FailsWith("resume-failed"));
  EXPECT_THAT(played.summary(), HasSubstr("progress"));
}

TEST_F(Exploring, DoesNotPassAFaultThatItCouldNotTry) {
  const Played played = explored(scenario_of({"filer", "map"}), {{disk_full}});
  EXPECT_THAT(played, IsInconclusiveWith("fault-not-fired"));
  EXPECT_THAT(played.summary(), HasSubstr("The order of the stores"));
}

TEST_F(Exploring, KeepsAFilesMode) {
  Scenario scenario =
      scenario_of(shell_command("mkdir -p ckpt; if [ -e ckpt/done ]; then ckpt/model || exit; else echo step "
                                "1 loss 1; echo true >ckpt/model; "
                                "chmod +x ckpt/model; touch ckpt/done; fi; echo step 2 loss 1"));
  EXPECT_THAT(explored(scenario), Passes());
}

// The job writes a file in many pieces, and what it does with the remains decides how many trials it takes.
class ExploringPieces : public Exploring {
 protected:
  Played explored_with(const std::string& start) const {
    Scenario scenario = scenario_of(shell_command(start + R"(
      mkdir -p ckpt; step=$(cat ckpt/step 2> /dev/null || echo 0)
      while [ $step -lt 4 ]; do
        step=$((step + 1)); echo "step $step loss 0"
        { for piece in a b c d e f; do echo $piece; done; } > ckpt/pieces
        echo $step > ckpt/tmp; mv ckpt/tmp ckpt/step
      done
      [ -e final ] || echo a > final)"));
    scenario.job.outputs = {"final"};
    return explored(scenario, {.jobs = 1});
  }
};

TEST_F(ExploringPieces, SkipsStatesThatDifferOnlyInWhatTheJobNeverLooksAt) {
  const Played blind = explored_with("rm -f final");
  const Played looking = explored_with("rm -f final; cat ckpt/* > /dev/null 2>&1");
  EXPECT_THAT(blind, Passes());
  EXPECT_THAT(looking, Passes());
  const Exploration::Tally few = blind.exploration->tallies.at("kill");
  const Exploration::Tally many = looking.exploration->tallies.at("kill");
  EXPECT_LT(2 * few.tried, many.tried);
}

TEST_F(ExploringPieces, TakesAskingForASizeForALook) {
  EXPECT_THAT(explored_with("rm -f final; [ \"$(stat -c %s ckpt/pieces 2>&1)\" != 8 ] || exit 1"),
              FailsWith("resume-failed"));
}

TEST_F(ExploringPieces, FollowsAFileThroughARename) {
  EXPECT_THAT(
      explored_with("rm -f final; mv ckpt/pieces moved 2> /dev/null && [ $(wc -l < moved) = 4 ] && exit 1"),
      FailsWith("resume-failed"));
}

TEST_F(Exploring, WarnsOfLitter) {
  EXPECT_THAT(explored(saver("random-names")).summary(), HasSubstr("warning litter"));
}

TEST_F(Exploring, KeepsJobsThatShareAPortOrAPathApart) {
  const ReservedPort port;
  Scenario scenario = saver("fixed-port");
  scenario.job.environment["FIXED_PORT"] = std::to_string(port.number());
  const Played on_a_port = explored(scenario, {.jobs = 4});
  EXPECT_THAT(on_a_port, Passes());
  EXPECT_EQ(on_a_port.exploration->slots, 1);
  scenario = saver("plain");
  scenario.job.checkpoints = {scenario.job.environment["STORE"] = outside() / "store"};
  EXPECT_THAT(explored(scenario, {all_faults, 4}), Passes());
  EXPECT_FALSE(is_present(outside() / "store"));
}

TEST_F(Exploring, SaysWhatABudgetLeftOut) {
  const Played played = explored(saver("plain"), {.budget = Duration::zero()});
  EXPECT_THAT(played, IsInconclusiveWith("not-checked"));
  EXPECT_THAT(played.summary(), HasSubstr("the budget ran out"));
}

TEST_F(Exploring, ShowsEachSaveAsAStrip) {
  EXPECT_THAT(explored(saver("overwrites")).summary(),
              HasSubstr("call        m  cw  tw  tw  r\n  kill        .  XX  XX  XX  .\n"));
}

TEST_F(Exploring, HoldsNoCheckpointInMemory) {
  if (is_sanitized) GTEST_SKIP() << "a sanitizer holds freed memory back, and this measures memory";
  const Finished finished = run(
      {
          "derail",
          "explore",
          "--checkpoints",
          "ckpt",
          "--compare",
          "ckpt",
          "--progress",
          progress,
          "--",
          "sh",
          "-c",
          ("mkdir -p ckpt; [ -e ckpt/a ] || { echo step 1 loss 1; fallocate -l 1M big; truncate -s 160M big; "
           "cp --sparse=never big ckpt/t; mv ckpt/t ckpt/a; }; echo step 2 loss 1"),
      },
      folder());
  EXPECT_EQ(finished.status, 0) << finished.text;
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  EXPECT_LT(usage.ru_maxrss, 80 << 10);
}

TEST_F(Exploring, WritesScenariosThatReadBackTheSame) {
  Scenario scenario = read_scenario(write_scenario("[sh, -c, 'echo \"a: b\" # c', '', 'null']", 2, R"(
env: {EMPTY: '', ODD: "x\ny"}
conventions: none
checkpoints: ckpt
faults:
  - {do: hold, last: 1, reverse: true, patience: 1.5s, when: {after: 0}}
  - {do: io-error, error: eacces, for: 2s, times: always, when: {file: {op: write, by: rank-1, nth: 3, bytes: 5}, delay: 250us}}
  - {do: signal, signal: usr1, target: worker-1, when: {output: 'a\d', nth: 2, attempt: 1}}
expect: {same_as_baseline: [out], tolerance: 1e-7, ignore: [time], resumed_at_least: 4})"));
  const std::string text = derail::write_scenario(scenario, "");
  const Scenario again = read_scenario(write("again.yaml", text));
  EXPECT_EQ(derail::write_scenario(again, ""), text);
  EXPECT_EQ(again.job.roles[0].command, scenario.job.roles[0].command);
  EXPECT_EQ(again.job.environment, scenario.job.environment);
  EXPECT_EQ(again.job.faults[1].error, EACCES);
  EXPECT_EQ(again.job.faults[1].when.delay, std::chrono::microseconds(250));
  EXPECT_EQ(describe(again.job.faults[1]),
            "io-error 5 bytes into a write of any file by rank-1 (occurrence 3)");
}

class ExploringTheTrainer : public Exploring, public ::testing::WithParamInterface<std::tuple<int, bool>> {};

TEST_P(ExploringTheTrainer, FindsNothing) {
  const auto [ranks, in_background] = GetParam();
  Scenario scenario =
      scenario_of({"derail-trainer", "--epochs", "1", "--save-every", "3", "--keep", "1"}, ranks);
  if (in_background) scenario.job.roles[0].command.emplace_back("--background");
  scenario.job.progress.reset();
  scenario.job.outputs = {"model.safetensors"};
  const Played played = explored(scenario, {all_faults});
  ASSERT_THAT(played, Passes());
  EXPECT_THAT(played.summary(), Not(HasSubstr("not-checked")));
  for (const auto& [fault, counts] : played.exploration->tallies) EXPECT_GT(counts.tried, 0) << fault;
}

INSTANTIATE_TEST_SUITE_P(With, ExploringTheTrainer,
                         ::testing::Values(std::tuple(1, false), std::tuple(1, true), std::tuple(2, true),
                                           std::tuple(3, false)));

}  // namespace
}  // namespace derail::test
