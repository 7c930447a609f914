#include <fmt/core.h>

#include "derail/scenarios/file/scenario_file.h"
#include "derail/scenarios/learn/progress.h"
#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Each line of `formats` is printed for each step, with {0} the step, {1} its loss, {2} the epoch and {3} the
// step within that.
std::optional<ProgressGuess> guess_from(const std::vector<std::string>& formats) {
  std::vector<std::string> lines = {"loading 3 shards of 1,024 rows", "step size 0.1"};
  for (int step = 1; step <= 12; ++step) {
    for (const std::string& format : formats)
      lines.push_back(
          fmt::format(fmt::runtime(format), step, 1.5 - step / 7.0, (step - 1) / 4, (step - 1) % 4));
  }
  return guess_progress(lines);
}

TEST(GuessProgress, ReadsTheUsualLogs) {
  const std::vector<int64_t> all = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  for (const std::vector<std::string>& formats : std::vector<std::vector<std::string>>{
           {"step {0} loss {1}", "saved step {0}"},
           {"iter {0}: loss {1:.4f}, time 31.{3}ms, mfu 0.{2}%"},
           {"2024-01-31 10:00:{0:02} INFO | global_step={0:>4} | lr=1e-0{3} | train/loss={1:.3e}"},
           {"{{'loss': {1}, 'epoch': 0.{2}, 'step': {0}}}"},
           {"[rank0] Epoch {2} Step [{0}/12] Loss: {1:.4f} (avg)"},
           {"Epoch {0}/12 - 0s - loss: {1:.4f}"}}) {
    const auto guess = guess_from(formats);
    ASSERT_TRUE(guess) << formats[0];
    EXPECT_EQ(guess->steps, all) << guess->pattern;
    EXPECT_TRUE(guess->has_loss) << guess->pattern;
    EXPECT_THAT(guess->pattern, ::testing::Not(HasSubstr("2024")));
  }
  EXPECT_EQ(guess_from({"step {0} loss {1}"}).value().pattern, R"(step (?P<step>\d+) loss (?P<loss>\S+))");
  EXPECT_TRUE(guess_from({"epoch {2} batch {3} loss {1}"}).value().has_epochs);
  EXPECT_EQ(guess_from({" {0}%|\u2588\u2588 | {0}/12 [00:0{3}<00:01, 9.{2}it/s]"}).value().steps, all);
  EXPECT_EQ(guess_from({"step {0}", "saved after step {0} in 0.{3} s"}).value().steps, all);
}

TEST(GuessProgress, KeepsTheLossOfEveryPhaseAndOfABatchWithoutALabel) {
  for (const char* format :
       {"Epoch: [{2}][{3}/4]\tLoss {1:.4e} (1.0)", "Train Epoch: {2} [{3}/4 (20%)]\tLoss: {1}"}) {
    const ProgressGuess guess = guess_from({format}).value_or(ProgressGuess());
    EXPECT_TRUE(guess.has_epochs && guess.has_loss) << guess.pattern;
  }
  const auto phases = guess_progress(
      {"step 1 loss 5 warmup", "step 2 loss 4 warmup", "step 3 loss 3 warmup", "step 4 loss 2 decay"});
  EXPECT_THAT(phases.value_or(ProgressGuess()).steps, ElementsAre(1, 2, 3, 4));
}

TEST(GuessProgress, FindsNoneWhereNothingCounts) {
  EXPECT_FALSE(guess_from({"loss {1}", "batch size 32", "took {0} ms"}));
  EXPECT_FALSE(guess_progress({}));
}

class Init : public Sandbox {
 protected:
  Finished derail(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), "derail");
    return run(arguments, folder());
  }
  Job drafted() const { return read_scenario(folder() / "derail.yaml").job; }

  Job draft_for(const std::string& save, const std::string& end = "echo done > result.txt") const {
    write("job.sh",
          fmt::format("for step in 1 2 3 4; do echo step $step; echo $step >> train.log; {}; done; {}", save,
                      end));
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
  EXPECT_THAT(drafted().checkpoints, ElementsAre("ckpt"));
  EXPECT_THAT(drafted().outputs, ElementsAre("final.json"));
  const Finished once = derail({"run", "derail.yaml"});
  EXPECT_EQ(once.status, 0) << once.text;
  EXPECT_THAT(once.text, HasSubstr("resumed from step 4"));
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
  Job job =
      draft_for("mkdir -p out/checkpoint-$step; echo > out/checkpoint-$step/w; echo > out/checkpoint-$step/o",
                "echo > out/model.bin");
  EXPECT_THAT(job.checkpoints, ElementsAre("out"));
  EXPECT_THAT(job.outputs, ElementsAre("out/model.bin"));
  job = draft_for("echo > model.tmp; mv model.tmp model.pt");
  EXPECT_THAT(job.checkpoints, ElementsAre("model.pt", "model.tmp"));
  EXPECT_THAT(job.outputs, ElementsAre("result.txt"));
  EXPECT_THAT(
      draft_for("mkdir -p runs/$$/ckpt samples; echo > runs/$$/ckpt/w; echo > samples/$step.png").checkpoints,
      ElementsAre("runs"));
  // Neither a folder with inputs, nor an input with a telling name, may start absent.
  write("data/rows", "1");
  write("base-checkpoint.bin", "1");
  EXPECT_THAT(draft_for("cat data/rows base-checkpoint.bin > data/w.pt || exit 1").checkpoints,
              ElementsAre("data/w.pt"));
}

TEST_F(Init, ComparesTheModelAndNeitherLogsNorClocks) {
  const Job job = draft_for(
      "echo > ckpt; echo $step >> progress.txt; echo > status.json; echo > last_sample.txt",
      R"(echo > model-1-of-2.bin; echo > model-2-of-2.bin; echo > at-20240131; echo took 1 s > summary; echo '{"train_runtime": 1}' > all.json)");
  EXPECT_THAT(job.checkpoints, ElementsAre("ckpt"));
  EXPECT_THAT(job.outputs, ElementsAre("all.json", "model-1-of-2.bin", "model-2-of-2.bin"));
  EXPECT_THAT(read_scenario(folder() / "derail.yaml").expect.ignore, ElementsAre("train_runtime"));
  EXPECT_THAT(draft_for("echo > ckpt", "true").outputs, ElementsAre("ckpt"));
}

TEST_F(Init, AimsAfterASaveSoThatAJobWhichStartsOverFails) {
  write("job.sh",
        "mkdir -p out; echo > out/config.json; for s in 1 2 3 4; do echo step $s; echo > out/state-$s; done");
  ASSERT_EQ(derail({"init", "--", "sh", "job.sh"}).status, 0);
  EXPECT_THAT(play_file(folder() / "derail.yaml"), FailsWith("lost-progress"));
}

TEST_F(Init, AimsAtARenameIfASaveIsWrittenElsewhere) {
  const Job job = draft_for("echo > w; mv w ckpt");
  EXPECT_EQ(describe(job.faults.at(0)), "kill on worker-0 before a rename of ckpt (occurrence 3)");
}

TEST_F(Init, DoesNotFollowALinkToRealCheckpoints) {
  write_file(outside() / "1", "mine");
  std::filesystem::create_directory_symlink(outside(), folder() / "outputs");
  write("job.sh",
        "rm -f outputs/*; mkdir -p outputs; for s in 1 2 3; do echo step $s; echo > outputs/$s; done");
  EXPECT_EQ(derail({"init", "--", "sh", "job.sh"}).status, 2);
  EXPECT_EQ(derail({"init", "--checkpoints", "outputs", "--", "sh", "job.sh"}).status, 0);
  EXPECT_EQ(read_file(outside() / "1"), "mine");
}

TEST_F(Init, KeepsOddWordsAndNamesAsTheyAre) {
  const Command command = {
      "sh",      "-c", "for s in 1 2 3; do echo \"step $s #x\"; echo > \"it's: [a]\nckpt\"; done", "null", "",
      "a,b\t\\", "-"};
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
