// Which trials `explore` plans for a journal, how it groups their failures, and when they are enough to pass.
#include <gmock/gmock.h>

#include <csignal>

#include "derail/scenarios/explore/bugs.h"
#include "derail/scenarios/explore/coverage.h"
#include "derail/scenarios/explore/known_hangs.h"
#include "derail/scenarios/explore/plan.h"
#include "derail/scenarios/explore/state_deduplicator.h"
#include "support/journalled_run.h"

namespace derail::test {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using ::testing::Not;
using enum FaultFamily;

Baseline baseline_of(const Timeline& timeline) {
  return {{.job = {.roles = {{"worker"}}}}, {}, PathNormalizer(timeline.journal, timeline.journal)};
}

std::deque<Trial> planned(const Timeline& timeline, const std::set<FaultFamily>& families = {kill}) {
  return plan_states(baseline_of(timeline), timeline, families, false);
}

template <typename Trials>
std::vector<std::string> described(const Trials& trials) {
  std::vector<std::string> texts;
  for (const Trial& trial : trials) texts.push_back(describe(trial));
  return texts;
}

// As if each trial had run, and had failed with the kind that `fails` gives for it.
void finish(std::deque<Trial>& trials, const std::function<std::optional<FindingKind>(const Trial&)>& fails) {
  for (Trial& trial : trials) {
    trial.state = Trial::State::done;
    trial.edit_result().resume.has_restored = true;
    if (const auto kind = fails(trial))
      trial.edit_result().findings = {{*kind, Severity::error, "it went wrong"}};
  }
}

std::optional<FindingKind> never(const Trial& /*trial*/) { return std::nullopt; }

TEST(Timelines, MarkEachSaveAndTheStepBeforeIt) {
  const Timeline timeline = JournalledRun().train(3).timeline();
  ASSERT_EQ(timeline.saves.size(), 3);
  EXPECT_EQ(timeline.saves[1].begin, 4);
  EXPECT_EQ(timeline.saves[1].end, 8);
  EXPECT_EQ(timeline.steps[4], 4);
  EXPECT_TRUE(timeline.is_between_saves({8}));
  EXPECT_FALSE(timeline.is_between_saves({7}));
  EXPECT_FALSE(has_saved(timeline, {3}));
  EXPECT_TRUE(has_saved(timeline, {4}));
}

TEST(Timelines, ASaveAtAStepThatNoCleanRunSavesAtHasTheSameShape) {
  const Journal journal = JournalledRun().create("model_4.ubj").create("model_8.ubj").timeline().journal;
  const PathNormalizer normalizer(journal, journal);
  EXPECT_EQ(normalizer.shape_of({.path = "model_9.ubj"}), normalizer.shape_of({.path = "model_4.ubj"}));
  EXPECT_NE(normalizer.shape_of({.path = "other_9.ubj"}), normalizer.shape_of({.path = "model_4.ubj"}));
}

TEST(Timelines, ATriggerCountsTheEarlierCallsLikeItsOwn) {
  const Timeline timeline = JournalledRun().train(3, 2).timeline();
  const Trigger trigger = trigger_at(timeline, 7, PathNormalizer(timeline.journal, timeline.journal));
  EXPECT_EQ(trigger.nth, 4);
  EXPECT_EQ(trigger.file->op, FileOp::write);
  EXPECT_EQ(trigger.file->path, "new");
  EXPECT_EQ(trigger.file->by, "worker-0");
}

TEST(Timelines, ASplicedHistoryEndsAtTheCutWithAKillAndARestart) {
  const Timeline timeline = JournalledRun().train(3).timeline();
  const History resumed{{{{}, JobStarted{}}, {{}, TaskStarted{{"worker-0", 1}}}, {{}, JobEnded{}}}};
  const History history = splice(timeline, {5, 50}, {.kind = "kill"}, resumed);
  EXPECT_EQ(history.all<StepReported>().back()->step, 4);
  EXPECT_TRUE(history.all<FileCalled>().back()->is_torn);
  EXPECT_EQ(history.all<TaskExited>().at(0)->status.signal, SIGKILL);
  EXPECT_EQ(history.all<Restarted>().size(), 1);
  EXPECT_EQ(history.all<JobStarted>().size(), 1);
  EXPECT_EQ(history.outcome(), Outcome::completed);
}

TEST(Planning, KillsAfterEveryCallAndInTheMiddleOfEveryWrite) {
  const Timeline timeline = JournalledRun().train(3).timeline();
  const std::deque<Trial> trials = planned(timeline);
  EXPECT_EQ(trials.size(), 3 * (4 + 1));
  EXPECT_THAT(described(trials),
              IsSupersetOf({"kill after worker-0's create of new, after step 2",
                            "kill 50 bytes into worker-0's write of new, after step 4",
                            "kill after worker-0's rename of new to state, after step 6"}));
}

TEST(Planning, TheSecondSaveComesFirstSinceItHasOneToDestroy) {
  const Timeline timeline = JournalledRun().train(4).timeline();
  EXPECT_THAT(describe(planned(timeline).at(0)), HasSubstr("after step 4"));
}

TEST(Planning, RemovingTheNewestSaveIsAnotherKindThanRemovingAnOldOne) {
  JournalledRun run;
  for (int step = 1; step <= 3; ++step) {
    run.step(step).create(fmt::format("state-{}", step)).write(fmt::format("state-{}", step));
    if (step > 1) run.remove(fmt::format("state-{}", step - 1));
  }
  const Timeline timeline = run.step(4).remove("state-3").timeline({"state-2"});
  std::map<std::string, std::string_view> kinds;
  for (const Trial& trial : planned(timeline)) {
    const FileCall& call = timeline.operation_of(trial.cut).call;
    if (call.op == FileOp::remove) kinds[call.path] = trial.shape;
  }
  EXPECT_EQ(kinds.at("state-1"), kinds.at("state-2"));
  EXPECT_NE(kinds.at("state-3"), kinds.at("state-2"));
}

TEST(Planning, ALongRunOfWritesIsSampledWithBothItsEnds) {
  const Timeline timeline = JournalledRun().train(3, 100).timeline();
  std::set<size_t> tried;
  for (const Trial& trial : planned(timeline)) {
    if (trial.state != Trial::State::skipped && !trial.cut.bytes && trial.cut.operations >= 2 &&
        trial.cut.operations <= 101)
      tried.insert(trial.cut.operations);
  }
  EXPECT_EQ(tried.size(), 32);
  EXPECT_THAT(tried, IsSupersetOf({2, 101}));
}

TEST(Planning, APowerLossTakesDataOnlyWhereThereWasNoFsync) {
  const auto losses_after_a_save = [](bool syncs) {
    const Timeline timeline = JournalledRun().train(3, 1, syncs).timeline();
    std::set<Loss> losses;
    for (const Trial& trial : planned(timeline, {kill, power_loss})) {
      if (trial.family == power_loss && timeline.is_between_saves(trial.cut)) losses.insert(trial.cut.lose);
    }
    return losses;
  };
  EXPECT_THAT(losses_after_a_save(false), IsSupersetOf({Loss::data, Loss::zeros, Loss::names}));
  EXPECT_THAT(losses_after_a_save(true), Not(Contains(Loss::data)));
  EXPECT_THAT(losses_after_a_save(true), Contains(Loss::names)) << "there is no directory fsync";
}

TEST(Planning, InALongJournalOneLossStandsForTheOthersUntilItStarts) {
  const Timeline timeline = JournalledRun().train(1600, 1, false).timeline();
  std::deque<Trial> trials = planned(timeline, {kill, power_loss});
  const int64_t points = tally(trials).tallies.at("power-loss").points();
  const auto first = std::ranges::find_if(trials, [](const Trial& trial) { return trial.later_losses > 0; });
  ASSERT_NE(first, trials.end());
  std::set<Loss> losses = {first->cut.lose};
  for (const Trial& later : plan_later_losses(*first)) losses.insert(trials.emplace_back(later).cut.lose);
  EXPECT_THAT(losses, IsSupersetOf({Loss::data, Loss::zeros, Loss::names}));
  EXPECT_EQ(tally(trials).tallies.at("power-loss").points(), points);
}

TEST(Planning, OneKillIsMadeForReal) {
  const Timeline timeline = JournalledRun().train(3).timeline();
  EXPECT_THAT(described(plan_live(baseline_of(timeline), timeline, {kill})),
              ElementsAre("kill at worker-0's create of new, after step 4"));
}

TEST(Planning, EachOfSeveralRanksIsHeldBackInTurn) {
  EXPECT_THAT(plan_held_runs(JournalledRun().train(3).timeline(), {}), IsEmpty());

  JournalledRun run;
  for (int step = 1; step <= 3; ++step) {
    run.step(step);
    run.by_rank(0).create("a").write("a").by_rank(1).create("b").write("b");
  }
  std::vector<std::string> titles;
  for (const Trial& trial : plan_held_runs(run.step(4).timeline({"a", "b"}), {}))
    titles.emplace_back(trial.journal_title);
  EXPECT_THAT(titles, ElementsAre("with rank 1 held back", "with rank 0 held back"));
}

TEST(Deduplication, AnFsyncChangesNothingForAKillAndAWriteDoes) {
  const Timeline timeline = JournalledRun().train(3).timeline();
  const Baseline baseline = baseline_of(timeline);
  StateDeduplicator states(baseline);
  const Trial created{.timeline = &timeline, .cut = {5}};
  const Trial written{.timeline = &timeline, .cut = {6}};
  const Trial synced{.timeline = &timeline, .cut = {7}};
  EXPECT_EQ(states.find(created), nullptr);
  states.note_start(created);
  EXPECT_EQ(states.find(written), nullptr);
  states.note_start(written);
  EXPECT_EQ(states.find(synced), &written);
}

TEST(Deduplication, StatesThatDifferInAFileWhichTheJobNeverReadsAreOne) {
  const Timeline timeline = JournalledRun().train(3, 3).timeline();
  const Baseline baseline = baseline_of(timeline);
  Trial first{.timeline = &timeline, .cut = {8}};
  const Trial second{.timeline = &timeline, .cut = {9}};
  for (const bool is_ignored : {false, true}) {
    StateDeduplicator states(baseline);
    states.note_start(first);
    if (is_ignored) first.edit_result().looks.files = {"/job/new"};
    states.learn_from(first);
    EXPECT_EQ(states.find(second), is_ignored ? &first : nullptr);
  }
}

TEST(Bugs, TheSameWindowInEverySaveIsOneTornSave) {
  const Timeline timeline = JournalledRun().train(3).timeline();
  std::deque<Trial> trials = planned(timeline);
  finish(trials, [&](const Trial& trial) {
    return timeline.is_between_saves(trial.cut) ? std::nullopt : std::optional(FindingKind::resume_failed);
  });
  const std::vector<Bug> bugs = find_bugs(trials, baseline_of(timeline).normalizer);
  ASSERT_EQ(bugs.size(), 1);
  EXPECT_EQ(bugs[0].cause, Bug::Cause::torn_save);
  EXPECT_EQ(bugs[0].trials.size(), 12);
  EXPECT_THAT(describe(*bugs[0].trials[0]), HasSubstr("create of new"));
  EXPECT_THAT(describe(*bugs[0].next_safe), HasSubstr("rename of new to state"));
}

TEST(Bugs, AFailureBetweenSavesExplainsThoseOfItsKindAndNoOthers) {
  const Timeline timeline = JournalledRun().train(3).timeline();
  std::deque<Trial> trials = planned(timeline);
  finish(trials, [](const Trial& trial) {
    return trial.cut.bytes ? FindingKind::resume_failed : FindingKind::diverged;
  });
  const std::vector<Bug> bugs = find_bugs(trials, baseline_of(timeline).normalizer);
  ASSERT_EQ(bugs.size(), 2);
  EXPECT_EQ(bugs[0].cause, Bug::Cause::any_resume);
  EXPECT_EQ(bugs[0].kind, FindingKind::diverged);
  EXPECT_EQ(bugs[1].cause, Bug::Cause::torn_save);
  EXPECT_EQ(bugs[1].trials.size(), 3);
}

class ExploreCoverage : public ::testing::Test {
 protected:
  ExploreCoverage() { finish(trials_, never); }

  Judgement judged(const std::set<FaultFamily>& families = {kill}) const {
    Judgement judgement;
    judge_coverage(trials_, tally(trials_), families, judgement);
    return judgement;
  }

  const Timeline timeline_ = JournalledRun().train(3).timeline();
  std::deque<Trial> trials_ = planned(timeline_);
};

TEST_F(ExploreCoverage, PassesWhenEveryKindOfPointHadATrial) {
  EXPECT_THAT(judged().findings, IsEmpty());
  trials_.back().state = Trial::State::waiting;
  EXPECT_EQ(judged().verdict(), Verdict::pass);
  EXPECT_THAT(judged().findings.at(0).message, HasSubstr("1 trial still to go"));
  EXPECT_EQ(tally(trials_).tallies.at("kill").untried, 1);
}

TEST_F(ExploreCoverage, IsInconclusiveIfOneKindHadNone) {
  for (Trial& trial : trials_) {
    if (trial.cut.bytes) trial.state = Trial::State::waiting;
  }
  EXPECT_EQ(judged().verdict(), Verdict::inconclusive);
}

TEST_F(ExploreCoverage, IsInconclusiveIfAFaultNeverLanded) {
  EXPECT_EQ(judged({kill, preempt}).verdict(), Verdict::inconclusive);
  for (Trial& trial : trials_) trial.edit_result().has_landed = !trial.cut.bytes;
  EXPECT_EQ(judged().verdict(), Verdict::inconclusive);
}

TEST_F(ExploreCoverage, IsInconclusiveIfNoTrialRestoredASave) {
  for (Trial& trial : trials_) trial.edit_result().resume.has_restored = false;
  EXPECT_EQ(judged().verdict(), Verdict::inconclusive);
}

TEST_F(ExploreCoverage, AWarningAboutAFileHidesNoDoubtAboutIt) {
  trials_.front().edit_result().findings = {
      {.kind = FindingKind::records_differ, .severity = Severity::warning, .subjects = {"summary"}}};
  EXPECT_EQ(judged().verdict(), Verdict::pass);
  trials_.back().edit_result().findings = {
      {.kind = FindingKind::not_checked, .severity = Severity::inconclusive, .subjects = {"summary"}}};
  EXPECT_EQ(judged().verdict(), Verdict::inconclusive);
}

TEST_F(ExploreCoverage, ACallIsNotShownAsSafeIfOneOfItsTrialsIsInDoubt) {
  const auto mark_of_the_write = [&] {
    return tally(trials_).runs.at(0).saves.at(0).calls.at(1).safety.at("kill");
  };
  EXPECT_EQ(mark_of_the_write(), Safety::safe);
  for (Trial& trial : trials_) {
    if (trial.cut.bytes) trial.edit_result().findings = {{FindingKind::not_checked, Severity::inconclusive}};
  }
  EXPECT_EQ(mark_of_the_write(), Safety::untried);
}

TEST_F(ExploreCoverage, ACallIsNotShownAsSafeWhileOneOfItsTrialsIsWaiting) {
  for (Trial& trial : trials_) trial.state = trial.cut.bytes ? Trial::State::waiting : Trial::State::done;
  EXPECT_EQ(tally(trials_).runs.at(0).saves.at(0).calls.at(1).safety.at("kill"), Safety::untried);
}

TEST(CrashMap, HasNoMarkForAPowerLossThatWasNotTried) {
  const Timeline timeline = JournalledRun().train(3, 3).timeline();
  for (const std::set<FaultFamily>& families : {std::set{kill, power_loss}, std::set{power_loss}}) {
    std::deque<Trial> trials = planned(timeline, families);
    finish(trials, never);
    const Exploration exploration = tally(trials);
    std::vector<bool> are_writes_marked;
    for (const Exploration::Call& call : exploration.runs.at(0).saves.at(1).calls) {
      if (call.op == "write") are_writes_marked.push_back(call.safety.contains("power-loss"));
    }
    EXPECT_THAT(are_writes_marked, ElementsAre(false, false, true));
  }
}

TEST(KnownHangs, ShortenTimeOutsOnlyAfterAHangAndAcceptOnlyTheSamePlace) {
  using namespace std::chrono_literals;
  const Baseline baseline = baseline_of(JournalledRun().create("state").timeline());
  KnownHangs hangs(baseline);
  Trial passed;
  Trial hung;
  passed.edit_result().elapsed = 3s;
  hung.edit_result() = {.findings = {{FindingKind::resume_failed}}, .place_of_stall = 7};
  Job job{.hang_timeout = 60s};
  hangs.learn_from(passed);
  EXPECT_FALSE(hangs.shorten_time_outs({}, job));
  hangs.learn_from(hung);
  EXPECT_FALSE(hangs.shorten_time_outs({.needs_full_time_outs = true}, job));
  EXPECT_TRUE(hangs.shorten_time_outs({}, job));
  EXPECT_EQ(job.hang_timeout, 6s);
  EXPECT_TRUE(hangs.can_accept(*hung.result));
  EXPECT_FALSE(hangs.can_accept({.place_of_stall = 8}));
}

TEST(PathNormalizers, PutAWildcardWhereTwoCleanRunsDiffer) {
  const PathNormalizer paths(JournalledRun().create("state.a8Xk.tmp").create("step-4").timeline().journal,
                             JournalledRun().create("state.Qz_w.tmp").create("step-4").timeline().journal);
  EXPECT_EQ(paths.glob_of({.path = "state.a8Xk.tmp"}), "state.*.tmp");
  EXPECT_EQ(paths.glob_of({.path = "step-4"}), "step-4");
  EXPECT_EQ(paths.shape_of({.path = "step-4"}), "step-#");
}

}  // namespace
}  // namespace derail::test
