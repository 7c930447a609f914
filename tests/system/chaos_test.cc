#include "derail/scenarios/chaos/chaos.h"

#include <fmt/core.h>

#include "derail/core/json.h"
#include "derail/core/text.h"
#include "derail/scenarios/spec/scenario_file.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::Contains;
using ::testing::Key;

class Chaos : public Sandbox {
 protected:
  Played campaign(const Path& file, ChaosOptions options) const {
    options.folder = outside() / "campaign";
    return {run_campaign(read_scenario(file), options)};
  }

  Path trainer(const std::string& flags, const std::string& rest = "", int count = 2) const {
    return write_scenario(
        "exec derail-trainer --save-every 4 " + flags, count,
        "checkpoints: ckpt\nexpect: {same_as_baseline: model.safetensors, files: {absent: ckpt/backup}}\n" +
            rest);
  }

  // By the number of the run.
  std::map<int64_t, std::vector<std::string>> schedules(const Path& file = "campaign/schedules.jsonl") const {
    std::map<int64_t, std::vector<std::string>> all;
    const std::string text = read_file(outside() / file);
    for (const std::string_view line : split(text, '\n')) {
      const Json run = parse_json(line);
      for (const Json& fault : run.at("faults")) all[run.at("run")].push_back(fault.at("fault"));
    }
    return all;
  }
};

TEST_F(Chaos, PassesTheTrainerAndSaysWhatEachFaultCost) {
  const Played played =
      campaign(source_folder() / "scenarios/library/campaign.yaml", {.seed = 7, .runs = 40, .jobs = 6});
  EXPECT_THAT(played, Passes());
  const Campaign result = played.campaign.value_or(Campaign());
  EXPECT_EQ(result.runs, 40);
  std::set<std::string> families;
  int64_t during_recovery = 0;
  for (const auto& [name, kind] : result.kinds) {
    if (kind.fired > 0) families.insert(kind.family);
    during_recovery += kind.during_recovery;
  }
  EXPECT_THAT(families, ::testing::ElementsAre("disk", "process", "time"));
  EXPECT_GT(during_recovery, 0);
  const Campaign::Kind& kill = result.kinds.at("kill");
  EXPECT_GT(kill.steps_lost.most, 0);
  EXPECT_GT(kill.seconds_to_detect.count, 0);
  EXPECT_GT(kill.seconds_to_recover.count, 0);
  EXPECT_THAT(result.left_out, Contains(Key("network")));
}

TEST_F(Chaos, AJobThatHasCleanedUpAndBegunAnewOwesNothingToItsOldSaves) {
  EXPECT_THAT(play_file(trainer("", R"(restart: group
faults:
  - {do: kill, target: worker-0, when: {file: {op: remove, path: 'ckpt/backup/.retired-*32/rank-*'}, attempt: 0}}
  - {do: kill, target: worker-0, when: {step: 3, attempt: 1}})")),
              Passes());
}

TEST_F(Chaos, DrawsTheSameFromASeedWhateverTheShard) {
  const Path file = trainer("");
  const ChaosOptions options{.seed = 3, .runs = 8, .faults = {"process", "disk"}};
  campaign(file, options);
  const auto whole = schedules();
  std::map<int64_t, std::vector<std::string>> parts;
  for (const int number : {1, 2}) {
    ChaosOptions shard = options;
    shard.shard = {number, 2};
    campaign(file, shard);
    EXPECT_EQ(schedules().size(), 4);
    parts.merge(schedules());
  }
  EXPECT_EQ(parts, whole);
  campaign(file, {.seed = 4, .runs = 8, .faults = options.faults});
  EXPECT_NE(schedules(), whole);
}

TEST_F(Chaos, WritesSchedulesWithTheFieldsOfTheSample) {
  const Path sample = source_folder() / "tests/samples/schedules-1.jsonl";
  EXPECT_EQ(schedules(sample).size(), 2);
  campaign(trainer(""), {.runs = 1, .faults = {"kill"}});
  const Json written = parse_json(read_file(outside() / "campaign/schedules.jsonl"));
  const Json stored = parse_json(split(read_file(sample), '\n').at(0));
  EXPECT_EQ(written.at("format"), stored.at("format"));
  for (const auto& [key, value] : stored.at("faults").at(0).items())
    EXPECT_TRUE(written.at("faults").at(0).contains(key));
}

TEST_F(Chaos, CutsTheNetworkOfAJobThatUsesOne) {
  if (const auto cause = why_no_veth_devices()) GTEST_SKIP() << *cause;
  const Path file = write("job.yaml", R"(
setup: [derail-ps generate]
roles:
  ps: {service: true, command: [derail-ps, serve, --mode, sync]}
  trainer: {count: 2, command: [derail-ps, train, --mode, sync, --deadline, 2000, --export, out]}
checkpoints: ckpt
expect: {same_as_baseline: out/whole})");
  const Played played = campaign(file, {.runs = 10, .faults = {"network"}});
  EXPECT_THAT(played, Passes());
  for (const char* kind : {"partition", "delay", "reset"})
    EXPECT_GT(played.campaign.value_or(Campaign()).kinds[kind].fired, 0) << kind;
}

TEST_F(Chaos, IsInconclusiveIfNothingCouldBeTried) {
  EXPECT_THAT(campaign(trainer("", "", 1), {.faults = {"network"}}), IsInconclusiveWith("not-checked"));
  EXPECT_THAT(campaign(trainer(""), {.budget = Duration::zero()}), IsInconclusiveWith("fault-not-fired"));
}

TEST_F(Chaos, FindsAnOverflowThatIsIgnoredIfTheFileHasOne) {
  const auto with = [&](const char* flags) {
    return campaign(
        write_scenario(fmt::format("[derail-trainer, --mixed-precision{}]", flags), 2, R"(checkpoints: ckpt
faults: {do: nan, target: worker-1, when: {point: before-all-reduce, nth: 7}}
expect: {same_as_baseline: model.safetensors, values: {name: scale, step: 7, equals: 512}})"),
        {.runs = 12, .faults = {"numbers", "kill"}});
  };
  EXPECT_THAT(with(""), Passes());
  const Played broken = with(", --bug, ignore-overflow");
  ASSERT_THAT(broken, FailsWith("diverged"));
  EXPECT_THAT(broken.judgement.findings[0].shrinking.value_or(Finding::Shrinking()).faults,
              ::testing::ElementsAre(::testing::StartsWith("nan")));
}

class ChaosWithABug : public Chaos,
                      public ::testing::WithParamInterface<std::pair<const char*, const char*>> {};

TEST_P(ChaosWithABug, FindsItAndShrinksItToAReplay) {
  const auto [bug, kind] = GetParam();
  const Played played = campaign(trainer(fmt::format("--mixed-precision --bug {}", bug)),
                                 {.runs = 16, .faults = {"process", "disk", "slow"}});
  ASSERT_EQ(played.verdict(), Verdict::fail) << played.summary();
  const auto& findings = played.judgement.findings;
  const auto finding = std::find_if(findings.begin(), findings.end(),
                                    [kind = kind](const Finding& one) { return name_of(one.kind) == kind; });
  ASSERT_NE(finding, findings.end()) << played.summary();
  const Finding::Shrinking shrinking = finding->shrinking.value_or(Finding::Shrinking());
  EXPECT_LE(shrinking.faults.size(), 2);
  EXPECT_GE(shrinking.reproduced, 2);
  std::vector<std::string> replayed;
  for (const Fault& fault : read_scenario(finding->replay).job.faults) replayed.push_back(describe(fault));
  EXPECT_EQ(replayed, shrinking.faults);
}

// This seed draws two kills, both at steps that follow a save, so nothing depends on timing.
TEST_F(Chaos, AReplayFileFailsAsItsRunDid) {
  const Played played =
      campaign(trainer("--bug forget-optimizer", "", 1), {.seed = 1, .runs = 1, .faults = {"kill"}});
  ASSERT_THAT(played, FailsWith("diverged"));
  const Finding& finding = played.judgement.findings[0];
  EXPECT_EQ(finding.shrinking.value_or(Finding::Shrinking()).faults.size(), 1);
  EXPECT_THAT(play_file(finding.replay), FailsWith("diverged"));
}

INSTANTIATE_TEST_SUITE_P(Planted, ChaosWithABug,
                         ::testing::Values(std::pair("forget-optimizer", "diverged"),
                                           std::pair("forget-random-state", "diverged"),
                                           std::pair("forget-data-position", "diverged"),
                                           std::pair("forget-loss-scale", "diverged"),
                                           std::pair("never-resume", "lost-progress"),
                                           std::pair("keep-backup", "expectation")));

}  // namespace
}  // namespace derail::test
