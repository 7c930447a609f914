#include <fmt/core.h>

#include "derail/scenarios/spec/scenario_file.h"
#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Init : public Sandbox {
 protected:
  Finished derail(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), "derail");
    return run(arguments, folder());
  }
  Job drafted() const { return read_scenario(folder() / "derail.yaml").job; }

  // The job counts in `ckpt`, a file or a glob, which it reads as it starts.
  Job draft_for(const std::string& ckpt, const std::string& save,
                const std::string& end = "echo 0.$step > result.txt") const {
    write("job.sh", fmt::format("step=$(cat {} 2> /dev/null | sort | tail -n 1 | cut -c3-)\n"
                                "while [ ${{step:=0}} -lt 4 ]; do step=$((step + 1)); echo step $step; echo "
                                "$step >> train.log; {}; done; {}",
                                ckpt, save, end));
    std::filesystem::remove(folder() / "derail.yaml");
    const Finished done = derail({"init", "--", "sh", "job.sh"});
    EXPECT_EQ(done.status, 0) << done.text;
    return drafted();
  }
};

TEST_F(Init, ItsFileRunsAndFindsTheBugEvenAfterAnEarlierRun) {
  write("train.py", read_file(source_folder() / "examples/plain/train.py"));
  const std::string python = is_present("/usr/bin/python3") ? "/usr/bin/python3" : "python3";
  ASSERT_EQ(run({python, "train.py"}, folder()).status, 0);
  const std::string own = read_file(folder() / "ckpt/state.json");
  const Finished done = derail({"init", "--", python, "train.py"});
  ASSERT_EQ(done.status, 0) << done.text;
  EXPECT_THAT(drafted().checkpoints, ::testing::Contains("ckpt"));
  EXPECT_THAT(drafted().state_outputs, ElementsAre("ckpt/state.json", "final.json"));
  const Finished once = derail({"run", "derail.yaml"});
  EXPECT_EQ(once.status, 0) << once.text;
  EXPECT_THAT(once.text, HasSubstr("resumed from step 8"));
  EXPECT_THAT(derail({"explore", "--out", outside() / "out", "derail.yaml"}).text,
              HasSubstr("a save can tear"));
  EXPECT_EQ(read_file(folder() / "ckpt/state.json"), own);
}

TEST_F(Init, KnowsTheLibrarysStepsAndSeveralTasks) {
  ASSERT_EQ(derail({"init", "-n", "2", "--file", outside() / "two.yaml", "--", "derail-trainer"}).status, 0);
  const Played played = play_file(outside() / "two.yaml");
  EXPECT_THAT(played, Passes());
  EXPECT_THAT(played.summary(), HasSubstr("model.safetensors equals"));
  EXPECT_TRUE(std::filesystem::is_empty(folder()));
}

TEST_F(Init, FindsSavesOfEachUsualShape) {
  Job job = draft_for("out/at-*/w", "mkdir -p out/at-$step; echo 0.$step > out/at-$step/w",
                      "echo 0.$step > out/model.bin");
  EXPECT_THAT(job.checkpoints, ElementsAre("out"));
  EXPECT_THAT(job.outputs, ElementsAre("out/model.bin"));
  EXPECT_THAT(job.state_outputs, ElementsAre("{newest:out/at-[0-9]*/w}"));
  EXPECT_THAT(job.records, ElementsAre("train.log"));
  EXPECT_THAT(draft_for("model.pt", "echo 0.$step > model.tmp; mv model.tmp model.pt").checkpoints,
              ElementsAre("model.pt", "model.tmp"));
  EXPECT_THAT(draft_for("w-*", "echo 0.$step > w-$step").checkpoints, ElementsAre("w-[0-9]*"));
  EXPECT_THAT(draft_for("runs/*/w", "mkdir -p runs/$$; echo 0.$step > runs/$$/w").checkpoints,
              ElementsAre("runs"));
  // Neither a folder with inputs, nor an input with a telling name, may start absent.
  write("data/rows", "1");
  write("base-checkpoint.bin", "1");
  EXPECT_THAT(draft_for("data/w.pt", "cat data/rows base-checkpoint.bin || exit 1; echo 0.$step > data/w.pt")
                  .checkpoints,
              ElementsAre("data/w.pt"));
}

TEST_F(Init, TakesTheFlagsOfExploreAndWeakensNoCheck) {
  write("job.sh",
        "n=0; [ -z $2 ] || n=$(cut -c3- $2); while [ $n -lt 4 ]; do n=$((n + 1)); echo 0.$n > new; mv new "
        "at-$n; done; echo 0.$n > end");
  const Finished done = derail({"init", "--resume-with", "--from {newest:at-*}", "--compare", "end",
                                "--tolerance", "1e-9", "--", "sh", "job.sh"});
  ASSERT_EQ(done.status, 0) << done.text;
  const Scenario scenario = read_scenario(folder() / "derail.yaml");
  EXPECT_THAT(scenario.job.roles[0].resume_with, ElementsAre("--from", "{newest:at-*}"));
  EXPECT_THAT(scenario.job.outputs, ElementsAre("end"));
  EXPECT_EQ(scenario.expect.tolerance, 1e-9);
  EXPECT_FALSE(scenario.expect.resumed_at_least);
  EXPECT_THAT(play_scenario(scenario), Passes());
}

TEST_F(Init, AimsAfterASaveSoThatAJobWhichStartsOverFails) {
  write("job.sh",
        "mkdir -p out; echo > out/config.json; for s in 1 2 3 4; do echo step $s; echo 0.$s > out/state-$s; "
        "done");
  ASSERT_EQ(derail({"init", "--", "sh", "job.sh"}).status, 0);
  EXPECT_THAT(play_file(folder() / "derail.yaml"), FailsWith("lost-progress"));
}

TEST_F(Init, AimsAtARenameIfASaveIsWrittenElsewhere) {
  const Job job = draft_for("ckpt", "echo 0.$step > $TMPDIR/w; mv $TMPDIR/w ckpt");
  EXPECT_THAT(describe(job.faults.at(0)), HasSubstr("before a rename of ckpt by worker-0 (occurrence 3)"));
}

TEST_F(Init, KeepsOddWordsAndNamesAsTheyAre) {
  const Command command = {
      "sh",   "-c", "for s in 1 2 3; do echo \"step $s #x\"; echo 0.$s > \"it's: [a]\nckpt\"; done",
      "null", "",   "a,b\t\\",
      "-"};
  Command arguments = {"init", "--"};
  arguments.insert(arguments.end(), command.begin(), command.end());
  EXPECT_EQ(derail(arguments).status, 0);
  EXPECT_EQ(drafted().roles[0].command, command);
  EXPECT_THAT(drafted().checkpoints, ElementsAre("it's: [a]\nckpt"));
}

TEST_F(Init, SaysWhatItHasNotSeenAndOverwritesNothing) {
  EXPECT_EQ(derail({"init", "--", "false"}).status, 3);
  EXPECT_FALSE(is_present(folder() / "derail.yaml"));
  const Finished blind = derail({"init", "--", "true"});
  EXPECT_EQ(blind.status, 3);
  EXPECT_THAT(blind.text, HasSubstr("TO DO: no save was seen"));
  EXPECT_EQ(derail({"run", "derail.yaml"}).status, 3);
  write("derail.yaml", "mine");
  EXPECT_EQ(derail({"init", "--", "touch", outside() / "ran"}).status, 2);
  EXPECT_EQ(read_file(folder() / "derail.yaml"), "mine");
  EXPECT_FALSE(is_present(outside() / "ran"));
}

}  // namespace
}  // namespace derail::test
