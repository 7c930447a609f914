// Checkers on written histories, for orders of events that real processes cannot be made to keep.
#include "derail/scenarios/checks/checks.h"

#include <csignal>

#include "support/sandbox.h"

namespace derail::test {
namespace {

using namespace std::chrono_literals;

// Events are a second apart.
struct Story {
  Story() {
    add(JobStarted{{{"a-0", "a", 0, 0}, {"a-1", "a", 1, 1}}});
    for (const int rank : {0, 1}) start(rank);
  }

  Attempt who(int rank) const { return {"a-" + std::to_string(rank), attempts[rank]}; }
  Story& add(EventData data) {
    history.events.push_back({1s * history.events.size(), std::move(data)});
    return *this;
  }
  Story& start(int rank) { return add(TaskStarted{who(rank), 100 + rank}); }
  Story& steps(int first, int last, int stride = 1) {
    for (int step = first; step <= last; step += stride)
      add(StepReported{who(0), step, {}, {{"loss", std::to_string(step)}}});
    return *this;
  }
  Story& wrote(int step, std::vector<std::string> files) {
    return add(CheckpointsWritten{who(0), step, std::move(files)});
  }
  Story& exit(int rank, ExitStatus status) {
    return add(TaskExited{who(rank), status, 1s * history.events.size()});
  }
  Story& fault(int rank, const char* kind, Effect effect, int signal) {
    return add(FaultFired{0, kind, who(rank), effect, signal, {}, "", 100 + rank});
  }
  Story& kill(int rank) { return fault(rank, "kill", Effect::fatal, SIGKILL).exit(rank, {0, SIGKILL}); }
  Story& restart(int rank) {
    add(Restarted{{who(rank)}});
    ++attempts[rank];
    return start(rank);
  }
  Story& end() { return exit(0, {}).exit(1, {}).add(JobEnded{}); }

  Played judged(const Story* baseline = nullptr) const {
    Played played;
    played.runs.trial = history;
    if (baseline != nullptr) played.runs.baseline = played.runs.second_baseline = baseline->history;
    played.judgement = judge({.expect = {.same_as_baseline = baseline != nullptr}}, played.runs);
    return played;
  }

  History history;
  std::array<int, 2> attempts{};
};

TEST(Causes, AFailureAfterTrainingWentOnIsNoFallout) {
  EXPECT_THAT(Story().steps(1, 3).kill(1).exit(0, {1}).restart(0).restart(1).steps(3, 4).end().judged(),
              Passes());
  EXPECT_THAT(
      Story().steps(1, 3).kill(1).restart(1).steps(4, 9).exit(0, {1}).restart(0).steps(9, 10).end().judged(),
      FailsWith("bad-exit"));
}

TEST(Causes, ARankMayTrainOnUntilItMeetsThePeerThatIsStillDead) {
  const auto ending_with = [](const char* words, bool is_peer_back) {
    Story story;
    story.steps(1, 3).kill(1);
    if (is_peer_back) story.restart(1);
    story.steps(4, 9)
        .add(TaskExited{story.who(0), {1}, 1s * story.history.events.size(), {words}})
        .restart(0);
    if (!is_peer_back) story.restart(1);
    return story.steps(9, 10).end().judged();
  };
  const char* lost = "a barrier cannot complete: a-1 died of SIGKILL";
  EXPECT_THAT(ending_with(lost, false), Passes());
  EXPECT_THAT(ending_with("RuntimeError: Connection closed by peer", false), Passes());
  EXPECT_THAT(ending_with("BrokenPipeError: [Errno 32] Broken pipe", false), Passes());
  EXPECT_THAT(ending_with("connect: Connection refused", false), Passes());
  EXPECT_THAT(ending_with("KeyError: 'loss'", false), FailsWith("bad-exit"));
  EXPECT_THAT(ending_with(lost, true), FailsWith("bad-exit"));
}

TEST(Causes, ASignalThatWasSurvivedExcusesNothingLater) {
  EXPECT_THAT(Story().fault(0, "signal", Effect::notice, SIGUSR1).exit(0, {1}).restart(0).end().judged(),
              Passes());
  EXPECT_THAT(Story()
                  .fault(0, "signal", Effect::notice, SIGUSR1)
                  .steps(1, 9)
                  .exit(0, {1})
                  .restart(0)
                  .steps(9, 10)
                  .end()
                  .judged(),
              FailsWith("bad-exit"));
}

TEST(Causes, ACrashInThePreemptionHandlerIsTheJobsOwn) {
  Story story;
  story.fault(0, "preempt", Effect::notice, SIGTERM).add(Crashed{story.who(0), SIGABRT, {}, "", {}, {100}});
  EXPECT_THAT(story.exit(0, {0, SIGABRT}).restart(0).end().judged(), FailsWith("crash"));
}

TEST(Causes, AHangAfterAFreezeHasHealedIsTheJobsOwn) {
  for (const bool heals : {false, true}) {
    Story story;
    story.fault(1, "freeze", Effect::stall, 0);
    if (heals) story.add(FaultHealed{0, story.who(1)});
    story.add(Stalled{.tasks = {{story.who(0)}, {story.who(1)}}}).end();
    EXPECT_EQ(story.judged().verdict(), heals ? Verdict::fail : Verdict::pass);
  }
}

Story clean_run() {
  Story story;
  for (const int step : {4, 8, 12}) {
    const std::string folder = "ckpt/" + std::to_string(step);
    story.steps(step - 3, step).wrote(step, {folder + "/weights", folder + "/done"});
  }
  return story.steps(13, 16).end();
}

TEST(Resumes, StartingOverIsLostProgressOnlyAfterAWholeSave) {
  const Story baseline = clean_run();
  const auto over = [&](std::vector<std::string> files, int reached) {
    return Story()
        .steps(1, 5)
        .wrote(4, std::move(files))
        .steps(6, reached)
        .kill(0)
        .restart(0)
        .steps(1, 16)
        .end()
        .judged(&baseline);
  };
  EXPECT_THAT(over({"ckpt/4/weights", "ckpt/4/done"}, 7), FailsWith("lost-progress"));
  EXPECT_THAT(over({"ckpt/4/weights"}, 7), Passes()) << "a background save that had not finished";
  EXPECT_THAT(over({"ckpt/4/weights", "ckpt/4/done"}, 5), IsInconclusiveWith("not-checked"));
}

TEST(Resumes, SkippingTheNewestSaveIsLostProgressButSkippingTheBestModelIsNot) {
  const auto with_newer = [](const char* file) {
    return Story()
        .steps(1, 5)
        .wrote(4, {"ckpt/4.pt"})
        .steps(6, 9)
        .wrote(8, {file})
        .steps(10, 11)
        .kill(0)
        .restart(0)
        .steps(5, 16)
        .end()
        .judged();
  };
  EXPECT_THAT(with_newer("ckpt/8.pt"), FailsWith("lost-progress"));
  EXPECT_THAT(with_newer("ckpt/best.pt"), Passes());
}

TEST(Resumes, ASaveThatLandsStepsLaterIsNotANewerOne) {
  Story story;
  story.steps(1, 8)
      .wrote(7, {"ckpt/last"})
      .steps(9, 11)
      .kill(0)
      .restart(0)
      .steps(5, 12)
      .wrote(11, {"ckpt/last"})
      .steps(13, 16);
  EXPECT_THAT(story.end().judged(), Passes());
}

TEST(Resumes, SparseLogsAndStepsFromZeroRaiseNoAlarm) {
  EXPECT_THAT(Story()
                  .steps(10, 30, 10)
                  .wrote(20, {"ckpt/last"})
                  .steps(40, 40)
                  .kill(0)
                  .restart(0)
                  .steps(30, 60, 10)
                  .end()
                  .judged(),
              Passes());
  EXPECT_THAT(
      Story().steps(0, 4).wrote(3, {"ckpt/last"}).steps(5, 6).kill(0).restart(0).steps(4, 15).end().judged(),
      Passes());
}

TEST(Resumes, ARankThatStartsOverIsCaughtByAnothersSave) {
  Story story;
  story.steps(1, 5).wrote(4, {"ckpt/state"}).steps(6, 7);
  for (const int step : {1, 2, 3, 4, 5, 6, 7}) story.add(StepReported{story.who(1), step});
  story.kill(1).restart(1).add(StepReported{story.who(1), 1}).add(StepReported{story.who(1), 16});
  EXPECT_THAT(story.end().judged(), FailsWith("lost-progress"));
}

TEST(Resumes, StepsThatStartAgainInEachEpochAreFollowed) {
  const auto resumed_in = [](int first_epoch) {
    Story story;
    const auto epochs = [&](int first, int last, bool saves) {
      for (int epoch = first; epoch <= last; ++epoch) {
        for (const int step : {1, 2, 3, 4}) {
          story.add(StepReported{story.who(0), step, epoch});
          if (saves && step == 1 && epoch > 0) story.wrote(4, {"ckpt/last"});
        }
      }
    };
    epochs(0, 1, true);
    story.kill(0).restart(0);
    epochs(first_epoch, 3, false);
    return story.end().judged();
  };
  EXPECT_THAT(resumed_in(1), Passes());
  EXPECT_THAT(resumed_in(0), FailsWith("lost-progress"));
}

TEST(Resumes, ARestartWithoutAStepProvesNothing) {
  EXPECT_THAT(Story().steps(1, 7).kill(0).restart(0).end().judged(), IsInconclusiveWith("not-checked"));
}

TEST(Resumes, AFileThatIsRewrittenAtEveryStepIsNoSave) {
  Story story;
  story.steps(1, 2)
      .wrote(1, {"ckpt/metrics"})
      .steps(3, 3)
      .wrote(2, {"ckpt/metrics"})
      .steps(4, 4)
      .kill(0)
      .restart(0)
      .steps(1, 9);
  EXPECT_THAT(story.wrote(8, {"ckpt/8"}).steps(10, 17).wrote(16, {"ckpt/16"}).end().judged(), Passes());
}

TEST(Causes, ASlowTaskDoesNotExcuseAHang) {
  Story story;
  story.fault(1, "slow", Effect::stall, 0).add(Stalled{.tasks = {{story.who(0)}, {story.who(1)}}}).end();
  EXPECT_THAT(story.judged(), IsInconclusiveWith("not-checked"));
}

TEST(Baseline, MissingAndExtraStepsAreDivergence) {
  const Story baseline = clean_run();
  const auto resumed = [&](int first, int last) {
    return Story().steps(1, 7).kill(0).restart(0).steps(first, last).end().judged(&baseline);
  };
  EXPECT_THAT(resumed(5, 16), Passes());
  EXPECT_THAT(resumed(9, 16), Passes()) << "step 8 was saved and never printed";
  EXPECT_THAT(resumed(11, 16), FailsWith("diverged"));
  EXPECT_THAT(resumed(5, 15), FailsWith("diverged"));
  EXPECT_THAT(resumed(5, 20), FailsWith("diverged"));
}

TEST(Verdict, AHistoryThatWasCutShortNeverPasses) {
  EXPECT_THAT(Story().steps(1, 3).judged(), IsInconclusiveWith("not-checked"));
}

}  // namespace
}  // namespace derail::test
