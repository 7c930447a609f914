// Matrices, phases, other baselines, and what is expected of ranks and values.
#include <fmt/core.h>

#include "derail/core/error.h"
#include "derail/core/json.h"
#include "derail/scenarios/spec/scenario_file.h"
#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

using Variations = Sandbox;

const std::string steps = "progress: 'step (?P<step>\\d+) sum (?P<sum>\\S+)'\n";

TEST_F(Variations, AMatrixFillsInTextListsAndMaps) {
  const auto scenarios =
      read_scenarios(write_scenario("[echo, 'n=$matrix.n.', $matrix.flags, $matrix.case.word]", 1, R"(
matrix: {n: [1, 2], flags: {none: [], two: [-a, -b]}, case: {plain: {}, worded: {word: w}}}
skip: [{n: 2, flags: [two], because: too many}])"));
  ASSERT_EQ(scenarios.size(), 8);
  EXPECT_EQ(scenarios[3].name, "case[n=1,flags=two,case=worded]");
  EXPECT_THAT(scenarios[3].job.roles[0].command, ElementsAre("echo", "n=1.", "-a", "-b", "w"));
  EXPECT_THAT(scenarios[4].job.roles[0].command, ElementsAre("echo", "n=2."));
  EXPECT_EQ(scenarios[5].skipped_because, "");
  EXPECT_EQ(scenarios[6].skipped_because, "too many");
  EXPECT_EQ(read_scenario(write("replay.yaml", scenarios[3].replay)).job.roles[0].command,
            scenarios[3].job.roles[0].command);
}

TEST_F(Variations, MistakesAreRefusedWithTheirLine) {
  const std::map<std::string, std::string> mistakes = {
      {"matrix: {size: [1]}\nseed: $matrix.sise", "size"},
      {"seed: 1\nmatrix: {size: [1, 2]}", "nothing uses"},
      {"seed: $matrix.n\nskip: [{n: 1}]\nmatrix: {n: [1]}", "because"},
      {"seed: $matrix.n\nskip: [{n: 3, because: no}]\nmatrix: {n: [1]}", "3"},
      {"x-a: &a [1, 2, 3, 4, 5, 6]\nmatrix: {a: *a, b: *a, c: *a, d: *a}", "at most 1024"},
      {"matrix: {m: {a: {seed: 1}, b: {}}}\nseed: $matrix.m.sead", "Did you mean 'seed'"},
      {"seed: $matrix.a\nmatrix: {a: [$matrix.b], b: [1]}", "cannot use $matrix"},
      {"then: ['true']\nexpect: {outcome: failed}", "only after a job that has completed"},
      {"seed: 1\nexpect: {ranks_agree: {tolerance: 1}}", "values or files"},
      {"seed: 1\nbaseline: {count: 1}", "same_as_baseline"},
      {"seed: 1\nthen: [{name: worker, command: 'true'}]", "another phase"},
      {"seed: 1\nexpect: {values: [{name: loss}]}", "equals, above or below"}};
  for (const auto& [text, cause] : mistakes) {
    const Path file = write_scenario("'true'", 1, text);
    EXPECT_THAT([&] { read_scenarios(file); },
                ThrowsMessage<InputError>(AllOf(HasSubstr("case.yaml:6"), HasSubstr(cause))))
        << text;
  }
}

TEST_F(Variations, ShardsTogetherRunEachVariantOnce) {
  write_scenario(R"('echo $matrix.n >>"$LEDGER"')", 1,
                 "matrix: {n: [a, b, c, d, e]}\nskip: [{n: b, because: not today}]");
  for (const char* shard : {"1/3", "2/3", "3/3"})
    EXPECT_EQ(
        run({"derail", "run", "--shard", shard, "--out", outside() / "out", "case.yaml"}, folder()).status,
        0);
  EXPECT_EQ(read_file(outside() / "ledger"), "a\ne\nc\nd\n");
  EXPECT_EQ(run({"derail", "run", "--shard", "4/3", "case.yaml"}, folder()).status, 2);
  EXPECT_EQ(run({"derail", "run", "--only", "case*", "--only", "csae*", "case.yaml"}, folder()).status, 2);
  const Finished skipped =
      run({"derail", "run", "--only", "case[n=b]", "--out", outside() / "out", "case.yaml"}, folder());
  EXPECT_EQ(skipped.status, 3);
  EXPECT_THAT(skipped.text, HasSubstr("SKIP case[n=b]: not today"));
  EXPECT_EQ(Json::parse(read_file(outside() / "out/report.json"))["verdict"], "inconclusive");
}

TEST_F(Variations, PhasesShareTheFolderAndAreJudged) {
  const auto with = [&](const std::string& rest) {
    return play("cat data >model", 1, "setup: [echo 1 >data]\n" + rest);
  };
  EXPECT_THAT(with("then: [{name: judge, count: 2, command: 'echo $DERAIL_RANK: $(cat model)'}]\nexpect: "
                   "{output: [{pattern: '1: 1', task: judge-1}]}"),
              Passes());
  EXPECT_THAT(with("then: [exit 4, touch never]\nexpect: {files: {absent: [never]}}"), FailsWith("bad-exit"));
  EXPECT_THAT(with("then: [[crasher, segfault]]"), FailsWith("crash"));
  const Played unprepared = play("'true'", 1, "setup: [exit 1]");
  EXPECT_THAT(unprepared, IsInconclusiveWith("not-checked"));
  EXPECT_THAT(unprepared.summary(), HasSubstr("the set-up failed"));
}

TEST_F(Variations, WhatOnlyTheSetUpWroteProvesNothing) {
  const std::string setup = "setup: [touch -d 2020-01-01 model]\n";
  EXPECT_THAT(play("'true'", 1, setup + "expect: {files: {present: [model]}}"),
              IsInconclusiveWith("not-checked"));
  EXPECT_THAT(play("'true'", 1, setup + "expect: {same_as_baseline: [model]}"),
              IsInconclusiveWith("baseline-failed"));
  EXPECT_THAT(play("echo 1 >model", 1, setup + "expect: {same_as_baseline: [model]}"), Passes());
}

TEST_F(Variations, TheBaselinesEnvironmentWinsInAPhase) {
  EXPECT_THAT(play("'true'", 1,
                   "then: [{command: echo $MODE >out, env: {MODE: a}}]\nbaseline: {env: {MODE: b}}\n"
                   "expect: {same_as_baseline: [out]}"),
              FailsWith("diverged"));
}

TEST_F(Variations, TheBaselineCanHaveAnotherCommandCountOrEnvironment) {
  const auto with = [&](const std::string& baseline) {
    return play("'[ $DERAIL_RANK != 0 ] || echo ${WORD:-$DERAIL_WORLD_SIZE} >out'", 2,
                "expect: {same_as_baseline: [out]}\nbaseline: " + baseline);
  };
  EXPECT_THAT(with("{count: 1}"), FailsWith("diverged"));
  EXPECT_THAT(with("{count: 1, env: {WORD: 2}}"), Passes());
  EXPECT_THAT(with("{roles: {worker: {count: 1, command: echo 2 >out}}}"), Passes());
}

TEST_F(Variations, OnlyAllowedVariablesAreInherited) {
  const Played played = play("[env]", 1, "inherit_env: [PATH, 'LED*']\nenv: {OWN: 1}");
  EXPECT_THAT(played.output, AllOf(HasSubstr("LEDGER="), HasSubstr("OWN=1"), HasSubstr("DERAIL_RANK=0"),
                                   Not(HasSubstr("OUTSIDE="))));
}

TEST_F(Variations, EachRanksOutputIsCompared) {
  const std::string rest = "expect: {same_as_baseline: ['out-{rank}']}\nbaseline: {env: {ODD: 9}}\n";
  EXPECT_THAT(play("echo $DERAIL_RANK >out-$DERAIL_RANK", 3, rest), Passes());
  const Played played = play("echo $((DERAIL_RANK == ODD)) >out-$DERAIL_RANK", 3, rest + "env: {ODD: 2}");
  EXPECT_THAT(played, FailsWith("diverged"));
  EXPECT_THAT(played.summary(), HasSubstr("out-2:"));
}

TEST_F(Variations, RanksHaveToAgree) {
  const std::string job =
      "'for n in 1 2 3; do echo step $n sum $((n >= 2 && DERAIL_RANK == ODD)) | tee w-$DERAIL_RANK; done'";
  EXPECT_THAT(
      play(job, 3, steps + "expect: {ranks_agree: {values: [sum], files: ['w-{rank}']}}\nenv: {ODD: 7}"),
      Passes());
  const Played values = play(job, 3, steps + "expect: {ranks_agree: true}\nenv: {ODD: 1}");
  EXPECT_THAT(values, FailsWith("ranks-disagree"));
  EXPECT_THAT(values.summary(), HasSubstr("at step 2, sum is 0 on worker-[0,2], 1 on worker-1"));
  EXPECT_THAT(play(job, 3, "expect: {ranks_agree: {files: ['w-{rank}']}}\nenv: {ODD: 2}"),
              FailsWith("ranks-disagree"));
  EXPECT_THAT(play(job, 1, steps + "expect: {ranks_agree: true}\nenv: {ODD: 2}"),
              IsInconclusiveWith("not-checked"));
}

TEST_F(Variations, ASilentRankAgreesWithNobody) {
  const std::string rest = steps + "expect: {ranks_agree: true}";
  for (const auto& [job, count] :
       std::map<std::string, int>{{"'[ $DERAIL_RANK = 1 ] || for n in 1 1; do echo step $n sum 0; done'", 2},
                                  {"'[ $DERAIL_RANK = 1 ] || echo step 1 sum 0'", 3},
                                  {"'echo step 1 sum 0; [ $DERAIL_RANK = 1 ] || echo step 2 sum 0'", 2}})
    EXPECT_THAT(play(job, count, rest), IsInconclusiveWith("not-checked")) << job;
}

TEST_F(Variations, ARestartedTaskHasToAgreeWithTheSurvivors) {
  EXPECT_THAT(play("'[ $DERAIL_RANK$DERAIL_ATTEMPT != 10 ] || { echo ready; exec tail -f /dev/null; }; "
                   "echo step 1 sum $DERAIL_ATTEMPT'",
                   2,
                   steps + "restart: task\nfaults: [{do: kill, target: worker-1, when: {output: ready}}]\n"
                           "expect: {ranks_agree: true}"),
              FailsWith("ranks-disagree"));
}

TEST_F(Variations, EachRanksFileAndLastValueCount) {
  EXPECT_THAT(play("touch left-1", 2, "expect: {files: {absent: ['left-{rank}']}}"),
              FailsWith("expectation"));
  EXPECT_THAT(
      play("echo step 1 sum nan; echo step 1 sum 0", 1, steps + "expect: {values: [{name: sum, below: 1}]}"),
      FailsWith("expectation"));
}

TEST_F(Variations, ValuesAreHeldToTheirBounds) {
  const auto with = [&](const std::string& value) {
    return play("echo step 1 sum nan; echo step 2 sum 0.25", 1,
                fmt::format("{}expect: {{values: [{{{}}}]}}", steps, value));
  };
  EXPECT_THAT(with("name: sum, above: 0.2, below: 0.3, equals: 2.5e-1"), Passes());
  EXPECT_THAT(with("name: sum, below: 0.25"), FailsWith("expectation"));
  EXPECT_THAT(with("name: sum, step: 1, below: 1"), FailsWith("expectation"));
  EXPECT_THAT(with("name: loss, below: 1"), IsInconclusiveWith("not-checked"));
}

TEST_F(Variations, ANumberFaultNeedsABuffer) {
  EXPECT_THAT(play("[derail-trainer]", 1, "faults: [{do: nan, buffer: none, when: {step: 3}}]"),
              IsInconclusiveWith("fault-not-fired"));
  const Played flipped = play("[derail-trainer, --mixed-precision]", 3,
                              "faults: [{do: bit-flip, bit: 0, target: worker-2, when: {point: updated, nth: "
                              "5}}]\nexpect: {ranks_agree: true}");
  EXPECT_THAT(flipped.summary(),
              AllOf(HasSubstr("ranks-disagree: at step 5, checksum is"), HasSubstr("on worker-2")));
}

TEST_F(Variations, StateThatIsNotReplicatedIsNotRestoredByOtherRanks) {
  const Path file =
      write("case.yaml",
            "roles: {worker: {count: 3, resume_count: 2, command: [derail-trainer]}}\nrestart: group\n"
            "faults: [{do: kill, target: worker-2, when: {step: 9}}]");
  const Played played = play_file(file);
  EXPECT_THAT(played, FailsWith("resume-failed"));
  EXPECT_THAT(played.summary(), HasSubstr("saved by 3 ranks, and this job has 2"));
}

TEST_F(Variations, ARankUnderALauncherIsHitAlone) {
  write("launch.sh",
        "export WORLD_SIZE=2; RANK=0 tail -f /dev/null & other=$!\n"
        "RANK=1 sh -c 'echo ready; exec tail -f /dev/null'; echo rank 1 gave $?; kill $other; wait $other; "
        "echo rank 0 gave $?");
  const Played played = play("[sh, launch.sh]", 1, R"(relaunch: false
faults:
  - {do: kill, target: rank-5, when: {output: ready}}
  - {do: kill, target: rank-1, when: {output: ready}})");
  EXPECT_THAT(played.output, AllOf(HasSubstr("rank 1 gave 137"), HasSubstr("rank 0 gave 143")));
  EXPECT_THAT(played.summary(), HasSubstr("no process had rank-5"));
}

TEST_F(Variations, ALauncherMayLetItsOtherRanksFinishFirst) {
  // Rank 0 is another program than rank 1, or its late start would look like the launcher's own restart.
  // Its pauses keep its steps from counting as printed before the kill. Longer ones change nothing.
  write("launch.sh",
        "[ $DERAIL_ATTEMPT = 0 ] || exec echo step 5 sum 0\n"
        "export WORLD_SIZE=2; echo ready >greeting; RANK=1 tail -f greeting\n"
        "RANK=0 sh -c 'for n in 1 2 3 4; do sleep 0.1; echo step $n sum 0; done'; exit 1");
  const auto with = [&](const std::string& faults) {
    return play("[sh, launch.sh]", 1, steps + "restart: group\nfaults:\n" + faults);
  };
  const std::string kill = "- {do: kill, target: rank-1, when: {output: ready}}\n";
  EXPECT_THAT(with(kill), Passes());
  EXPECT_THAT(with("- {do: nan, target: rank-1, when: {output: ready}}\n" + kill).summary(),
              HasSubstr("no call or buffer that it applies to"));
}

TEST_F(Variations, ConventionsDescribeTheCluster) {
  const auto environment = [&](const std::string& convention) {
    return play_file(write("case.yaml",
                           "roles: {worker: {count: 2, command: [env]}, ps: {service: true, command: [tail, "
                           "-f, /dev/null]}}\nconventions: " +
                               convention))
        .output;
  };
  EXPECT_THAT(
      environment("tensorflow"),
      ::testing::ContainsRegex(
          R"(worker-1\]: TF_CONFIG=\{"cluster": \{"ps": \["127.0.0.1:[0-9]+"\], "worker": \[[^]]+, [^]]+\]\}, "task": \{"type": "worker", "index": 1\})"));
  EXPECT_THAT(environment("paddle"),
              AllOf(HasSubstr("[worker-1]: PADDLE_TRAINER_ID=1"), HasSubstr("TRAINING_ROLE=TRAINER"),
                    Not(HasSubstr("MASTER_PORT"))));
  EXPECT_THAT(environment("[jax, torch]"), AllOf(HasSubstr("[worker-1]: SLURM_PROCID=1"),
                                                 HasSubstr("SLURM_NTASKS=2"), HasSubstr("MASTER_PORT")));
}

}  // namespace
}  // namespace derail::test
