// The search for the parts that a resume needs, and the judgement of a noisy job's state.
#include <set>

#include "derail/scenarios/checks/checks.h"
#include "derail/scenarios/engine/noise.h"
#include "derail/scenarios/explain/proof.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAreArray;

// Three generators or optimizers, twenty variables, and one variable whose old value derails the resume.
struct Search {
  Search(const std::set<std::string>& causes, int most_trials) {
    std::vector<Suspect> suspects = {{"harmful", 6}, {"a", 0}, {"b", 0}, {"c", 1}};
    for (int number = 0; number < 20; ++number) suspects.push_back({"v" + std::to_string(number), 2});
    proof = find_needed_parts(suspects, most_trials, [&](const std::vector<std::string>& ids) {
      const std::set<std::string> given(ids.begin(), ids.end());
      EXPECT_TRUE(tried.insert(given).second) << "a trial was repeated";
      return std::ranges::includes(given, causes) && !given.contains("harmful");
    });
  }

  Proof proof;
  std::set<std::set<std::string>> tried;
};

TEST(Proof, FindsExactlyTheCauses) {
  for (const std::set<std::string>& causes : std::vector<std::set<std::string>>{
           {"a"}, {"b"}, {"a", "b"}, {"a", "c"}, {"v0"}, {"v19"}, {"b", "v3", "v11"}}) {
    const Search search(causes, 100);
    EXPECT_THAT(search.proof.needed, UnorderedElementsAreArray(causes));
    EXPECT_THAT(search.proof.unsettled, IsEmpty());
    EXPECT_TRUE(search.tried.contains(causes)) << "the answer itself was not tried";
  }
}

TEST(Proof, TakesFewTrialsForTheUsualCauses) {
  EXPECT_LE(Search({"a"}, 100).tried.size(), 2);
  EXPECT_LE(Search({"a", "b"}, 100).tried.size(), 3);
}

TEST(Proof, ClaimsNoMoreThanItsTrialsHaveShown) {
  const Search search({"b", "v3"}, 4);
  EXPECT_EQ(search.tried.size(), 4);
  EXPECT_TRUE(search.proof.has_rejoined);
  EXPECT_THAT(search.proof.needed, IsEmpty());
  EXPECT_THAT(search.proof.unsettled, ::testing::IsSupersetOf({"b", "v3"}));
  EXPECT_FALSE(Search({"out of sight"}, 100).proof.has_rejoined);
}

TEST(Noise, TheLastPrintedDigitIsNoDistance) {
  EXPECT_EQ(printed_distance("0.1234", "0.1235"), 0);
  EXPECT_EQ(printed_distance("1.25e-03", "1.26e-03"), 0);
  EXPECT_NEAR(printed_distance("1.00", "1.11"), 0.05, 1e-4);
  EXPECT_EQ(printed_distance("1", "2"), 0.5);
  EXPECT_EQ(printed_distance("1.0", "nan"), INFINITY);
}

// A kill after step 6 and a resume from step 4, which has seen this of its state.
Played judge_resume(const std::optional<StateCompared>& seen, double tolerance = 1e-5) {
  const Attempt first{"a-0", 0};
  const Attempt second{"a-0", 1};
  History clean;
  History trial;
  const auto add = [](History& history, EventData data) {
    history.events.push_back({std::chrono::seconds(history.events.size()), std::move(data)});
  };
  const auto train = [&](History& history, const Attempt& who, int from, int to) {
    if (who == first) add(history, JobStarted{{{"a-0", "a"}}});
    add(history, TaskStarted{who, 100});
    for (int step = from; step <= to; ++step) add(history, StepReported{who, step, {}, {{"loss", "0.5"}}});
  };
  const auto end = [&](History& history, const Attempt& who) {
    add(history, TaskExited{who, {}, std::chrono::seconds(history.events.size())});
    add(history, JobEnded{});
  };
  train(clean, first, 1, 8);
  end(clean, first);
  train(trial, first, 1, 6);
  add(trial, FaultFired{0, "kill", first, Effect::fatal, 9, 6, "", 100});
  add(trial, TaskExited{first, {0, 9}, std::chrono::seconds(trial.events.size())});
  add(trial, Restarted{{first}});
  train(trial, second, 5, 8);
  end(trial, second);
  if (seen) add(trial, *seen);
  Played played;
  played.runs = {clean, trial, clean};
  played.judgement =
      judge({.expect = {.same_as_baseline = true, .tolerance = tolerance, .exact_state = true}}, played.runs);
  return played;
}

StateCompared seen_with(StatePart part) {
  return {.who = {"a-0", 1},
          .is_resume = true,
          .step = 4,
          .has_full_record = true,
          .parts = {{.name = "model", .kind = "model", .must_be_equal = true}, std::move(part)}};
}

TEST(ExactState, WhatTrainingUsesHasToBeEqual) {
  EXPECT_THAT(judge_resume(seen_with({.name = "optimizer", .must_be_equal = true})), Passes());
  StateCompared lost =
      seen_with({.name = "optimizer", .kind = "optimizer", .is_equal = false, .must_be_equal = true});
  EXPECT_THAT(judge_resume(lost), FailsWith("diverged"));
  lost.has_full_record = false;
  EXPECT_THAT(judge_resume(lost), IsInconclusiveWith("not-checked"));
}

TEST(ExactState, AResumeThatWasNotSeenIsNoPass) {
  EXPECT_THAT(judge_resume(std::nullopt), IsInconclusiveWith("not-checked"));
  EXPECT_THAT(judge_resume(StateCompared{.who = {"a-0", 1}, .is_resume = true}),
              IsInconclusiveWith("not-checked"));
  EXPECT_THAT(judge_resume(StateCompared{.who = {"a-0", 1}, .failure = "it broke"}),
              IsInconclusiveWith("not-checked"));
}

TEST(ExactState, NoToleranceVouchesForAnArrayThatTrainingChanges) {
  const StatePart array{
      .name = "w", .is_equal = false, .may_matter = true, .may_hold_weights = true, .priority = 2};
  EXPECT_THAT(judge_resume(seen_with(array)), IsInconclusiveWith("not-repeatable"));
}

TEST(ExactState, ANumberIsLeftToTheToleranceAndNamed) {
  const StatePart number{.name = "best", .is_equal = false, .may_matter = true, .priority = 2};
  const Played small = judge_resume(seen_with(number));
  EXPECT_THAT(small, Passes());
  EXPECT_THAT(small.summary(), HasSubstr("apart from best"));
  const Played large = judge_resume(seen_with(number), 0.5);
  EXPECT_THAT(large, Passes());
  EXPECT_THAT(large.summary(), HasSubstr("warning not-repeatable: a resume has other values in best"));
}

TEST(ExactState, AGeneratorCountsUnlessTheEndShowsThatItHadNoEffect) {
  const StatePart generator{.name = "rng", .kind = "random", .is_equal = false, .must_be_equal = true};
  EXPECT_THAT(judge_resume(seen_with(generator), 1e-6), Passes());
  EXPECT_THAT(judge_resume(seen_with(generator), 1e-2), FailsWith("diverged"));
}

}  // namespace
}  // namespace derail::test
