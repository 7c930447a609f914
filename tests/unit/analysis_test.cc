// Saves, resumes and step counters in written histories and logs.
#include <fmt/core.h>

#include "derail/scenarios/analysis/run_analysis.h"
#include "derail/scenarios/learn/progress.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::ElementsAre;
using enum FileOp;
using Result = Restore::Result;

// A job of one task that prints nothing.
struct Calls {
  Calls() {
    add(JobStarted{{{"a-0", "a"}}});
    add(TaskStarted{{"a-0", 0}});
  }

  Calls& add(EventData data) {
    history.events.push_back({Duration(history.events.size()), std::move(data)});
    return *this;
  }
  Calls& call(FileOp op, const std::string& path, const std::string& destination = "") {
    return add(FileCalled{.op = op,
                          .path = path,
                          .destination = destination,
                          .caller = caller,
                          .bytes = op == write ? 100U : 0U});
  }
  Calls& put(const std::string& path) { return call(create, path).call(write, path); }
  // Two shards in a folder that one rename publishes.
  Calls& saves(int first, int last) {
    for (int number = first; number <= last; ++number)
      call(mkdir, "new")
          .put("new/part-0")
          .put("new/part-1")
          .call(rename, "new", fmt::format("at-{}", number));
    return *this;
  }
  Calls& restart() { return add(Restarted{{{"a-0", 0}}}).add(TaskStarted{{"a-0", 1}}); }
  Calls& reads(int number) {
    return call(read, fmt::format("at-{}/part-0", number)).call(read, fmt::format("at-{}/part-1", number));
  }
  Calls& end() { return add(JobEnded{}); }

  History history;
  std::string caller = "a-0";
};

Result result_of(const Calls& run) {
  const Runs runs{.baseline = Calls().saves(1, 4).end().history};
  return RunAnalysis(run.history, runs, {}).restores.at(0).result;
}

TEST(Saves, ShardsAreThePartsOfOneSave) {
  const SaveLayout layout = learn_layout(Calls().put("settings").saves(1, 4).put("model").end().history,
                                         {"at-3/part-0", "at-3/part-1"});
  EXPECT_EQ(layout.saves, 4);
  EXPECT_THAT(layout.members, ElementsAre("at-#/part-#|0", "at-#/part-#|1"));
}

TEST(Saves, AFileThatChangesMoreOftenIsNoPartOfThem) {
  Calls run;
  for (int number = 1; number <= 3; ++number)
    run.put("status").put("status").put("status").saves(number, number);
  const SaveLayout layout = learn_layout(run.end().history, {"status", "at-2/part-0"});
  EXPECT_EQ(layout.saves, 3);
  EXPECT_FALSE(layout.members.contains("status"));
}

TEST(Saves, ACopyThatAnotherRankWritesFirstAndRemovesAtOnceBeginsNoSave) {
  Calls run;
  for (int number = 1; number <= 4; ++number) {
    run.caller = "a-1";
    run.put("spare/model")
        .call(write, "spare/model")
        .call(write, "spare/model")
        .call(remove, "spare/model")
        .put("spare/backup");
    run.caller = "a-0";
    run.put("model").call(write, "model").put("backup");
  }
  EXPECT_EQ(learn_layout(run.end().history, {}).saves, 4);
}

TEST(Restores, TheSavesThatAreLeftShowWhetherAReadOneWasUsed) {
  EXPECT_EQ(result_of(Calls().saves(1, 3).restart().reads(3).saves(4, 4).end()), Result::kept);
  EXPECT_EQ(result_of(Calls().saves(1, 3).restart().reads(3).saves(3, 4).end()), Result::kept)
      << "it saves as it resumes";
  EXPECT_EQ(result_of(Calls().saves(1, 3).restart().reads(3).saves(1, 4).end()), Result::lost);
  EXPECT_EQ(result_of(Calls().saves(1, 3).restart().reads(2).saves(3, 4).end()), Result::lost);
  EXPECT_EQ(result_of(Calls().saves(1, 3).restart().reads(3).reads(2).saves(3, 4).end()), Result::unproven);
  EXPECT_EQ(result_of(Calls().saves(1, 1).restart().reads(1).saves(1, 4).end()), Result::unproven);
}

TEST(Restores, StepsThatArePrintedAgainAreLostIfTheyAreSavedAgain) {
  const auto train = [](Calls& run, int attempt, int last_step, const std::set<int>& saved_steps) -> Calls& {
    for (int step = 1; step <= last_step; ++step) {
      run.add(StepReported{{"a-0", attempt}, step});
      if (saved_steps.contains(step)) run.saves(step, step);
    }
    return run;
  };
  Calls clean;
  const Runs runs{.baseline = train(clean, 0, 20, {4, 8, 12, 15, 18}).end().history};
  const auto result_with = [&](const std::set<int>& saved_steps) {
    Calls run;
    train(train(run, 0, 8, {4, 8}).restart().reads(8), 1, 20, saved_steps).end();
    return RunAnalysis(run.history, runs, {}).restores.at(0).result;
  };
  EXPECT_EQ(result_with({12, 15, 18}), Result::kept) << "its loop prints the steps that it skips";
  EXPECT_EQ(result_with({5, 11, 17}), Result::lost) << "its timer happens to fire three times";
}

TEST(Restores, AnUnfinishedSaveIsNotDue) {
  EXPECT_EQ(
      result_of(Calls().saves(1, 2).put("new/part-0").put("new/part-1").restart().reads(2).saves(3, 4).end()),
      Result::kept);
}

TEST(Restores, ADraftIsNotDueAlthoughTheFirstSaveHadNone) {
  const auto save = [](Calls& run, int number) -> Calls& {
    return run.put("draft").call(rename, "draft", fmt::format("at-{}", number));
  };
  Calls clean;
  const Runs runs{.baseline = save(save(save(clean.put("at-1"), 2), 3), 4).end().history};
  Calls run;
  save(save(save(run.put("at-1"), 2).put("draft").restart().call(read, "at-2"), 3), 4).end();
  EXPECT_EQ(RunAnalysis(run.history, runs, {}).restores.at(0).result, Result::kept);
}

// Each line of `formats` is printed for each step, with {0} the step, {1} its loss, {2} the epoch and {3} the
// step within that.
std::vector<ProgressGuess> guesses_from(const std::vector<std::string>& formats) {
  std::vector<std::string> lines = {"loading 3 shards of 1,024 rows", "step size 0.1"};
  for (int step = 1; step <= 12; ++step) {
    for (const std::string& format : formats)
      lines.push_back(
          fmt::format(fmt::runtime(format), step, 1.5 - step / 7.0, (step - 1) / 4, (step - 1) % 4));
  }
  return guess_progress(lines);
}

TEST(GuessProgress, TriesTheStepOfTheUsualLogsFirst) {
  for (const std::vector<std::string>& formats : std::vector<std::vector<std::string>>{
           {"step {0} loss {1}", "saved step {0}"},
           {"iter {0}: loss {1:.4f}, time 31.{3}ms, mfu 0.{2}%"},
           {"2024-01-31 10:00:{0:02} INFO | global_step={0:>4} | lr=1e-0{3} | train/loss={1:.3e}"},
           {"{{'loss': {1}, 'epoch': 0.{2}, 'step': {0}}}"},
           {"[rank0] Epoch {2} Step [{0}/12] Loss: {1:.4f} (avg)"},
           {"Epoch {0}/12 - 0s - loss: {1:.4f}"},
           {" {0}%|\u2588\u2588 | {0}/12 [00:0{3}<00:01, 9.{2}it/s]"},
           {"step {0}", "saved after step {0} in 0.{3} s"}}) {
    const ProgressGuess guess = guesses_from(formats).at(0);
    EXPECT_THAT(guess.steps, ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12)) << guess.pattern;
    EXPECT_THAT(guess.pattern, ::testing::Not(::testing::HasSubstr("2024")));
  }
  for (const char* format : {"epoch {2} batch {3} loss {1}", "Epoch: [{2}][{3}/4]\tLoss {1:.4e} (1.0)",
                             "Train Epoch: {2} [{3}/4 (20%)]\tLoss: {1}"})
    EXPECT_TRUE(guesses_from({format}).at(0).has_epochs) << format;
  EXPECT_THAT(guess_progress({"step 1 loss 5 warmup", "step 2 loss 4 warmup", "step 3 loss 3 warmup",
                              "step 4 loss 2 decay"})
                  .at(0)
                  .steps,
              ElementsAre(1, 2, 3, 4));
}

TEST(GuessProgress, ARoundInBracketsGetsAShortPattern) {
  EXPECT_EQ(guesses_from({"[{0}]\tvalid_0's l2: {1}"}).at(0).pattern, R"(^\[(?P<step>\d+)\])");
}

TEST(GuessProgress, ANumberWithoutATellingLabelNeedsAResumeToSpeakForIt) {
  EXPECT_TRUE(guesses_from({"loss {1}", "batch size 32"}).empty());
  EXPECT_FALSE(guesses_from({"took {0} ms"}).at(0).is_labelled);
}

}  // namespace
}  // namespace derail::test
