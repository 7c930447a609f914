// Jobs of which derail is told nothing but the command.
#include <fmt/core.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/scenarios/chaos/chaos.h"
#include "derail/scenarios/explore/explorer.h"
#include "derail/scenarios/learn/resume_flags.h"
#include "derail/scenarios/report/summary.h"
#include "derail/scenarios/spec/scenario_file.h"
#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class Learning : public Sandbox {
 protected:
  Scenario job(const std::string& habits) const {
    write("job.py", read_file(source_folder() / "tests/victims/habitual.py"));
    Command command = {is_present("/usr/bin/python3") ? "/usr/bin/python3" : "python3", "-S", "job.py"};
    for (const std::string_view habit : split(habits, ' ')) command.emplace_back(habit);
    return {"job", {.roles = {{"worker", 1, command}}, .source = folder()}};
  }

  Played explored(const Scenario& scenario, ExploreOptions options = {}) const {
    options.folder = outside() / "explored";
    return {explore(scenario, options)};
  }

  static std::vector<std::string> warnings_of(const Played& played) {
    std::vector<std::string> warnings;
    for (const Finding& finding : played.judgement.findings) {
      if (finding.severity == Severity::warning) warnings.push_back(headline_of(finding));
    }
    return warnings;
  }
};

struct Case {
  std::string habits;
  std::string kind;  // Empty if the job is right.
  std::string advice;
};

void PrintTo(const Case& one, std::ostream* out) { *out << one.habits; }

std::vector<Case> all_cases() {
  std::vector<Case> cases = {
      {"forgets-average", "diverged", "never saved or restored"},
      {"silent numbered sorts-as-text", "lost-progress", "order as text"},
      {"dated looks-in-the-new-folder", "lost-progress", "the resume looked in work/"},
      {"needs-a-flag settings", "lost-progress", "likely ones are --continue-training"},
      {"tears", "resume-failed", "is there under its final name"},
      {"silent sharded tears", "resume-failed", "DONE is there"},
      {"silent sharded"},
      {"silent sharded forgets", "diverged", "never saved or restored"},
      {"database per-epoch logs"},
      {"database timestamps table"},
      {"database write-ahead"},
      {"database forgets", "diverged", "never saved or restored"},
      {"samples-meanwhile"},
      {"samples-meanwhile forgets", "diverged", "which a background thread had written"},
      {"samples-meanwhile starts-over", "lost-progress", "a complete save is not used"}};
  for (const char* habits :
       {"two-slots", "silent keeps-a-backup", "top-level numbered", "skipping-bar", "per-epoch logs",
        "silent saves-on-resume", "run-id numbered", "dated timestamps ends-with-a-save", "scalars history",
        "history ends-with-a-save", "silent saves-last", "timer", "silent cleans-up settings"}) {
    cases.push_back({habits});
    cases.push_back({fmt::format("{} forgets", habits), "diverged", "never saved or restored"});
    cases.push_back({fmt::format("{} starts-over", habits), "lost-progress", "a complete save is not used"});
  }
  return cases;
}

class LearningAHabit : public Learning, public ::testing::WithParamInterface<Case> {};

TEST_P(LearningAHabit, ReachesItsVerdict) {
  const Played played = explored(job(GetParam().habits));
  if (GetParam().kind.empty()) {
    EXPECT_THAT(played, Passes()) << format_profile(played.profile);
    return;
  }
  ASSERT_THAT(played, FailsWith(GetParam().kind)) << format_profile(played.profile);
  EXPECT_THAT(played.summary(), HasSubstr(GetParam().advice));
  EXPECT_EQ(std::ssize(played.judgement.findings) - std::ssize(warnings_of(played)), 1) << played.summary();
  const Played replayed = play_file(played.judgement.findings[0].replay);
  EXPECT_TRUE(replayed.judgement.fails_with(finding_kind_named(GetParam().kind)))
      << played.summary() << replayed.summary();
}

INSTANTIATE_TEST_SUITE_P(Of, LearningAHabit, ::testing::ValuesIn(all_cases()), [](const auto& run) {
  std::string name = run.param.habits;
  std::replace_if(
      name.begin(), name.end(), [](char c) { return c == '-' || c == ' '; }, '_');
  return name;
});

TEST_F(Learning, SaysWhatItLearnedAndWarnsOfNothing) {
  const Played played = explored(job("per-epoch logs timestamps settings"));
  EXPECT_THAT(played, Passes());
  EXPECT_THAT(warnings_of(played), IsEmpty());
  EXPECT_THAT(
      format_profile(played.profile),
      AllOf(HasSubstr("3 under work (a resume read work/train.log.json)"), HasSubstr(R"(pass (?P<step>\d+))"),
            HasSubstr("elapsed"), HasSubstr("work/weights.txt (they differ between clean runs)"),
            HasSubstr("work/settings.txt")));
  const int64_t points = played.exploration.value_or(Exploration()).tallies["kill"].points();
  EXPECT_THAT(played.summary(),
              ::testing::ContainsRegex(
                  fmt::format("^PASS job: the job came back right from [0-9]+ of {} crash points", points)));
}

TEST_F(Learning, HarmedRecordsAreAWarningThatSaysHow) {
  const Played played = explored(job("table history"));
  EXPECT_THAT(played, Passes());
  EXPECT_THAT(
      warnings_of(played),
      ::testing::UnorderedElementsAre(::testing::ContainsRegex("records-differ: work/table: .* doubled"),
                                      HasSubstr("records-differ: work/model.json: loss has another length")));
  EXPECT_THAT(explored(job("dated table")).summary(), HasSubstr("there is a second run folder"));
}

TEST_F(Learning, WhatTheUserNamesIsComparedInFull) {
  Scenario scenario = job("needs-a-flag timestamps ends-with-a-save");
  scenario.job.roles[0].resume_with = {"--continue-training"};
  EXPECT_THAT(explored(scenario), Passes());
  scenario.job.outputs = {"work/train.log.json"};
  scenario.expect.ignore = {"saved_at", "elapsed", "pid"};
  const Played named = explored(scenario);
  EXPECT_THAT(named, FailsWith("diverged"));
  EXPECT_THAT(named.summary(),
              HasSubstr("All tensors are equal; if these are only records, add `ignore: ['argv"));
}

TEST_F(Learning, RowsAreTheProductOfAJobThatSavesOnlyItsPositionAndTheTime) {
  const Scenario scenario = job("");
  write("job.py", R"(
import json, os, time
began = time.time()
done = json.load(open("position"))["done"] if os.path.exists("position") else 0
for item in range(done + 1, 19):
    with open("predictions", "a") as rows:
        print(item, item / 7, file=rows)
    print("item", item)
    if item % 5 == 0:
        with open("position~", "w") as file:
            json.dump({"done": item, "elapsed": time.time() - began}, file)
        os.rename("position~", "position")
with open("score.json", "w") as file:
    json.dump({"best": 18 / 7}, file)
)");
  const Played played = explored(scenario);
  EXPECT_THAT(played, FailsWith("diverged")) << format_profile(played.profile);
  EXPECT_THAT(played.summary(), HasSubstr("predictions"));
}

TEST_F(Learning, AJobWithoutASeedIsJudgedLikeAnyOther) {
  for (const std::string habits : {"unseeded", "unseeded scalars", "unseeded ends-with-a-save timestamps"}) {
    EXPECT_THAT(explored(job(habits)), Passes()) << habits;
    EXPECT_THAT(explored(job(habits + " forgets")), FailsWith("diverged")) << habits;
  }
}

TEST_F(Learning, SaysWhichEndsOfAJobWithoutASeedWereNotCompared) {
  const Exploration::Tally kills =
      explored(job("unseeded")).exploration.value_or(Exploration()).tallies["kill"];
  EXPECT_GT(kills.uncompared, 0);
  EXPECT_LT(kills.uncompared, kills.points() / 2);
}

TEST_F(Learning, AClockThatMovesOnLaterIsNoDivergence) {
  EXPECT_THAT(explored(job("scalars coarse-clock")), Passes());
}

TEST_F(Learning, LaterSavesThatNoResumeReadsAreNoPass) {
  const Played played = explored(job("loads-the-first ends-with-a-save"));
  EXPECT_NE(played.verdict(), Verdict::pass);
  EXPECT_THAT(played.summary(), HasSubstr("work/later.json"));
}

TEST_F(Learning, AJobThatStartsOverBesideItsDatabaseDoesNotPass) {
  EXPECT_NE(explored(job("database starts-over")).verdict(), Verdict::pass);
}

TEST_F(Learning, WithoutStepsAWriteAheadLogShowsNoCompleteSave) {
  EXPECT_EQ(explored(job("database write-ahead silent")).verdict(), Verdict::inconclusive);
}

TEST_F(Learning, FewerSavesThanInASlowFirstRunProveNoResume) {
  Scenario scenario = job("slow-at-first starts-over");
  EXPECT_THAT(explored(scenario), FailsWith("lost-progress"));
  remove_tree(outside() / "warm");
  scenario.job.roles[0].command.emplace_back("silent");
  EXPECT_THAT(explored(scenario), IsInconclusiveWith("not-checked"));
}

TEST_F(Learning, ASilentJobOnATimerThatPassesOverATornSaveDoesNotPass) {
  EXPECT_THAT(explored(job("slow-at-first silent")), Passes());
  remove_tree(outside() / "warm");
  EXPECT_THAT(explored(job("slow-at-first silent tears lenient")), IsInconclusiveWith("not-checked"));
}

TEST_F(Learning, StepNumbersAreNoState) {
  Scenario scenario = job("");
  scenario.job.roles[0].command = shell_command(
      "n=$(cat at 2>/dev/null || echo 0); while [ $n -lt 7 ]; do n=$((n + 1)); echo step $n; "
      "[ $((n % 2)) = 1 ] || { echo $n >new; mv new at; }; done; echo $n >final");
  const Played played = explored(scenario);
  EXPECT_THAT(played, IsInconclusiveWith("not-checked"));
  EXPECT_THAT(played.summary(), HasSubstr("nothing but step numbers"));
}

TEST_F(Learning, RowsThatAreTheOnlyProductAreNoRecord) {
  Scenario scenario = job("");
  scenario.job.roles[0].command = shell_command(
      "n=$(cat at 2>/dev/null || echo 0); while [ $n -lt 7 ]; do n=$((n + 1)); echo row $n >>train.log; "
      "[ $((n % 2)) = 1 ] || { echo $n >new; mv new at; }; done");
  const Played played = explored(scenario);
  EXPECT_THAT(played, FailsWith("diverged"));
  EXPECT_THAT(played.summary(), HasSubstr("a file outside the checkpoints gets out of step"));
}

TEST_F(Learning, StartsWithoutWhatAnEarlierRunLeftAndKeepsThat) {
  for (const char* habits :
       {"ends-with-a-save forgets", "top-level numbered forgets", "dated logs forgets"}) {
    const Scenario scenario = job(habits);
    ASSERT_EQ(run(scenario.job.roles[0].command, folder()).status, 0);
    const std::vector<Path> before = files_below(folder());
    EXPECT_THAT(explored(scenario), FailsWith("diverged")) << habits;
    EXPECT_EQ(files_below(folder()), before);
    for (const Path& file : before) remove_tree(file);
    remove_tree(folder() / "work");
  }
}

TEST_F(Learning, FollowsAJobToAFolderThatItMakesElsewhere) {
  Scenario scenario = job("numbered forgets");
  scenario.job.environment["SAVE_TO"] = outside() / "new/run";
  EXPECT_THAT(explored(scenario), FailsWith("diverged"));
  EXPECT_FALSE(is_present(outside() / "new/run"));
}

TEST_F(Learning, SaysHowToReachFilesAboveTheJobsFolder) {
  Scenario scenario = job("");
  write("data/rows", "1");
  write("scripts/start", "cat \"$1/data/rows\" && exec python3 -S ../job.py");
  scenario.job.source = folder() / "scripts";
  for (const char* above : {"..", "${PWD%/*}"}) {
    scenario.job.roles[0].command = shell_command(fmt::format("sh start {}", above));
    const Played played = explored(scenario);
    EXPECT_THAT(played, IsInconclusiveWith("baseline-failed"));
    EXPECT_THAT(played.summary(),
                AllOf(HasSubstr("../data/rows lies above"), HasSubstr("`env -C 'scripts'`")));
  }
  scenario.job.source = folder();
  scenario.job.roles[0].command = {"env", "-C", "scripts", "sh", "start", ".."};
  EXPECT_THAT(explored(scenario), Passes());
}

TEST_F(Learning, KillsForRealIfThatLeavesMoreThanFiles) {
  Scenario scenario = job("");
  const std::string segment = fmt::format("/dev/shm/derail-test-{}", getpid());
  scenario.job.roles[0].command = shell_command(fmt::format(
      "set -C; echo >{0} || exit 1; {1}; rm {0}", segment, join(scenario.job.roles[0].command, " ")));
  const Played played = explored(scenario);
  EXPECT_THAT(played, FailsWith("resume-failed"));
  EXPECT_THAT(played.summary(), AllOf(HasSubstr("really killed"), HasSubstr(segment), HasSubstr("XXX")));
  const Exploration::Tally counts = played.exploration.value_or(Exploration()).tallies["kill"];
  EXPECT_EQ(counts.unsafe, counts.points() - counts.late);
}

TEST_F(Learning, EveryExpectationIsCheckedOrNamed) {
  const Command command = job("").job.roles[0].command;
  const auto with = [&](const char* expect) {
    return read_scenario(write_scenario("[" + join(command) + "]", 1, fmt::format("expect: {{{}}}", expect)));
  };
  const auto campaign = [&](const Scenario& scenario) {
    return Played{run_campaign(scenario, {.runs = 8, .faults = {"kill"}, .folder = outside() / "campaign"})};
  };
  for (const auto& [expect, kind] : {std::pair("max_lost_steps: 0", "lost-progress"),
                                     {"files: {absent: work}", "expectation"},
                                     {"output: {absent: update 18}", "expectation"}}) {
    EXPECT_THAT(explored(with(expect)), FailsWith(kind)) << expect;
    EXPECT_THAT(campaign(with(expect)), FailsWith(kind)) << expect;
  }
  const Scenario named = with("resumed_at: 5, exit_codes: {worker: 3}, recovered_within: 1s");
  for (const Played& played : {explored(named), campaign(named)}) {
    EXPECT_THAT(played, Passes());
    EXPECT_THAT(played.summary(),
                HasSubstr("`exit_codes`, `resumed_at`, `recovered_within` apply to its own faults"));
  }
}

TEST_F(Learning, NamingARecordRemovesNoComparison) {
  Scenario scenario = job("table forgets");
  scenario.job.records = {"work/table"};
  EXPECT_THAT(explored(scenario), FailsWith("diverged"));
}

TEST_F(Learning, AClockInOneFileHidesNothingInAnother) {
  write(
      "job.sh",
      R"(n=$(cat at 2>/dev/null || echo 0); t=0; while [ $n -lt 7 ]; do n=$((n + 1)); t=$((t + 1)); [ $((n % 2)) = 1 ] || { echo $n >new; mv new at; }; done
echo "{\"t\": [0.5, 0.$t]}" >model.json; echo "{\"t\": \"$$\"}" >about.json)");
  EXPECT_THAT(explored({"job", {.roles = {{"worker", 1, {"sh", "job.sh"}}}, .source = folder()}}),
              FailsWith("diverged"));
}

TEST_F(Learning, AnExpectationRemovesNoCheck) {
  const Command command = job("numbered sorts-as-text").job.roles[0].command;
  for (const char* expect :
       {"resumed_at_least: 0", "resumed_at_least: 1", "resumed_at: 5", "max_lost_steps: 100"}) {
    EXPECT_THAT(play("[" + join(command) + "]", 1,
                     fmt::format(R"(checkpoints: work
progress: 'update (?P<step>\d+)'
restart: group
faults: {{do: kill, when: {{file: {{op: create, path: 'work/net-15*'}}, attempt: 0}}}}
expect: {{{}}})",
                                 expect)),
                FailsWith("lost-progress"))
        << expect;
  }
}

TEST_F(Learning, TheNewestMatchIsAnArgumentAndTheFirstCommandDoesWithout) {
  write("job.sh", R"(n=0; [ -z "$2" ] || n=$(cat "$2") || exit; mkdir -p 'my saves'
while [ $n -lt 11 ]; do n=$((n + 1)); [ $((n % 3)) != 0 ] || { echo $n >new; mv new "my saves/$n"; }; done; echo 0.$n >final)");
  for (const char* command : {"sh job.sh", "[sh, job.sh]"}) {
    const Path file = write(
        "job.yaml",
        fmt::format(R"(roles: {{worker: {{command: {}, resume_with: "--from '{{newest:my saves/*}}'"}}}})",
                    command));
    EXPECT_THAT(explored(read_scenario(file)), Passes()) << command;
  }
}

TEST_F(Learning, AsksForHelpOnlyWhereThatIsAnswered) {
  write("job.sh", R"(if [ "$1" = --help ]; then echo "  -""-restore-from DIR"; exit; fi
for n in 1 2 3; do echo 0.$n >new; mv new at; done)");
  EXPECT_THAT(explored({"job", {.roles = {{"worker", 1, {"sh", "job.sh"}}}, .source = folder()}}).summary(),
              HasSubstr("likely ones are --restore-from"));
  write("job.sh", R"(echo "$@" >>"$OUTSIDE/arguments"; for n in 1 2 3; do echo 0.$n >new; mv new at; done)");
  EXPECT_THAT(explored({"job", {.roles = {{"worker", 1, {"sh", "job.sh"}}}, .source = folder()}}),
              FailsWith("lost-progress"));
  EXPECT_THAT(read_file(outside() / "arguments"), Not(HasSubstr("help")));
}

TEST(ResumeFlags, TheLikeliestComeFirst) {
  EXPECT_THAT(
      resume_flags_in(
          "--ckpt_path P  --checkpoint-every N  --download  --resume_from_checkpoint DIR, see --resume."),
      ElementsAre("--resume_from_checkpoint", "--resume", "--ckpt_path"));
}

}  // namespace
}  // namespace derail::test
