// Storing and merging reports that are made by hand.
#include <array>
#include <csignal>

#include "derail/scenarios/report/merge.h"
#include "derail/scenarios/report/summary.h"
#include "derail/scenarios/result/campaign_coverage.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::ThrowsMessage;

Finding overwritten_checkpoint(int64_t crash_points) {
  Finding finding{FindingKind::resume_failed};
  finding.origin = {"kill", crash_points, "it is overwritten", "at a write", "it exits", "a.py:3", "rename",
                    1,      "write"};
  finding.message = message_of(*finding.origin);
  finding.replay = "job/finding-1/replay.yaml";
  return finding;
}

ScenarioReport exploration_with(Exploration::Tally tally, Safety first, Safety second) {
  const Exploration::Save save{
      4, {{"write", "unsafe", "w-0", {{"kill", first}}}, {"sync", "a", "w-0", {{"kill", second}}}}};
  return {.name = "job",
          .verdict = Verdict::pass,
          .trials = tally.tried,
          .exploration = Exploration{.tallies = {{"kill", tally}},
                                     .runs = {{"", {save}}},
                                     .warm_start = {.trials = 2, .modules = 70},
                                     .plan = 0xabc}};
}

ScenarioReport campaign_with(int64_t fired, int64_t resumed, int64_t inconclusive = 0) {
  ScenarioReport scenario{.name = "job", .verdict = Verdict::pass, .trials = 2};
  scenario.campaign = {.seed = 7, .runs = 2, .inconclusive = inconclusive, .resumed = resumed};
  scenario.campaign->kinds["kill"] = {.family = "kill", .drawn = 2, .fired = fired};
  scenario.judgement.findings = {
      {.severity = Severity::warning, .message = thin_shard, .reason = Reason::thin_shard}};
  return scenario;
}

// Every key has a value other than its default.
Report full_report() {
  const Frame native{"f", "f(int)", "f.cc", 3, "a.out", 0x1f, true, Language::native, 5};
  const Frame python{.function = "g", .file = "g.py", .line = 4, .language = Language::python};
  const ProcessStacks process{12, "a.out", 1, {{13, "main", {native, python}}}, "a note"};
  const Attempt who{"w-1", 2};
  ScenarioReport scenario = exploration_with({1, 2, 3, 4, 1}, Safety::safe, Safety::unsafe);
  scenario.verdict = Verdict::fail;
  scenario.headline = "it <fails>";
  scenario.outcome = Outcome::timed_out;
  scenario.elapsed = 1234567891ns;
  scenario.judgement.findings = {overwritten_checkpoint(2),
                                 {.kind = FindingKind::diverged,
                                  .severity = Severity::warning,
                                  .message = "it differs",
                                  .expected = true,
                                  .shrinking = Finding::Shrinking{3, 2, 0, {"kill w-1"}, 5, 4},
                                  .reason = Reason::full_disk}};
  scenario.judgement.confirm("nothing was left behind");
  scenario.exits = {
      {{.who = who, .status = {.signal = SIGSEGV}, .exception = Exception{"ValueError", {python}}},
       Cause::fallout,
       {{{who, SIGSEGV, 0x10, "stack overflow", 6, process}, Cause::injected}},
       "node1"},
      {{.who = who, .status = {.code = 3}}, Cause::stopped}};
  scenario.hangs = {{{who, 6, {process}, "all_reduce"}, true, "w-1 is stopped"}};
  scenario.profile.facts = {{"saves", "ckpt", "a resume reads it"}};
  scenario.exploration->runs[0].title = "held";
  scenario.exploration->warm_start = {1, 2, 3, {"a reads $RANK"}, "it forks"};
  scenario.exploration->trial_times = {3s, 1s, 2s};
  scenario.campaign = {UINT64_MAX, 5, 1, 2, 3};
  scenario.campaign->kinds["kill"] = {"process", 4, 3, 1, {3, 0.1, 0.05}, {1, 2, 2}, {2, 7, 4}};
  scenario.campaign->left_out = {{"corrupt", "the file does not ask for it"}};
  scenario.folder = "job";
  scenario.history_bytes = 99;
  scenario.settings = {2s, 0.5, {"time"}};
  scenario.sources[{"g.py", 4}] = {"g.py", 3, {"a", "b"}};
  return {Verdict::fail, {scenario}, {{"other", "not today"}}, ShardIdentity{2, 3, "work"}};
}

TEST(ReportJson, SurvivesWritingAndReading) {
  const std::string json = encode_report(full_report());
  const Report report = decode_report(json, json_file);
  EXPECT_EQ(encode_report(report), json);
  const ScenarioReport& scenario = report.scenarios.at(0);
  EXPECT_EQ(scenario.elapsed, 1234567891ns);
  EXPECT_EQ(scenario.exits.at(0).event.status.signal, SIGSEGV);
  EXPECT_EQ(scenario.exits[0].crashes.at(0).event.process.threads.at(0).frames.at(0).offset, 0x1f);
  EXPECT_EQ(scenario.judgement.findings.at(1).reason, Reason::full_disk);
  EXPECT_THAT(scenario.exploration->trial_times, ElementsAre(2s));
  EXPECT_THAT(scenario.exploration->runs.at(0).saves.at(0).calls.at(0).safety,
              ElementsAre(Pair("kill", Safety::safe)));
  EXPECT_EQ(scenario.campaign->seed, UINT64_MAX);
}

TEST(ReportJson, TheReleasedLogIsWrittenAgainByteForByte) {
  const std::string text = read_file(source_folder() / "tests/samples/results-1.jsonl");
  const ResultsLog log = decode_log(text, results_file).value();
  std::string again = encode_log_header(log.header);
  for (const ResultsLog::Line& line : log.lines) again += encode_log_line(line);
  EXPECT_EQ(again, text);
}

TEST(ReportJson, DamageIsNamedAndUnknownKeysAreIgnored) {
  const auto decode_with = [](const std::string& from, const std::string& to) {
    std::string json = encode_report(full_report());
    json.replace(json.find(from), from.size(), to);
    return [json] { return decode_report(json, json_file); };
  };
  EXPECT_EQ(decode_with(R"("shard")", R"("new": [1], "shard")")().shard->number, 2);
  EXPECT_THAT(decode_with(R"("format": 1)", R"("format": 2)"),
              ThrowsMessage<InputError>("report.json needs a newer derail"));
  for (const auto& [from, to, message] : std::vector<std::array<std::string, 3>>{
           {R"("findings")", R"("other")", "key 'findings' not found"},
           {R"("trials": 1)", R"("trials": "1")", "no whole number"},
           {R"("tried": 1)", R"("tried": 9223372036854775807)", "the count 'tried' is too large"},
           {R"("unclear": 2)", R"("unclear": -2)", "the count 'unclear' is negative"},
           {R"("exits": [)", R"("exits": [1,)", "an object is given as number"},
           {R"("number": 2)", R"("number": 4)", "there can be no shard 4 of 3"}})
    EXPECT_THAT(decode_with(from, to), ThrowsMessage<DamagedReport>(HasSubstr(message)));
}

ShardReport shard_of(int number, int count, const ScenarioReport& scenario,
                     const std::string& work = "work") {
  return {std::to_string(number), {scenario.verdict, {scenario}, {}, ShardIdentity{number, count, work}}};
}

Report merge_two(const ScenarioReport& first, const ScenarioReport& second) {
  return merge_shards({shard_of(1, 2, first), shard_of(2, 2, second)}, {}, ".").report;
}

const ScenarioReport passing_run{.name = "a", .verdict = Verdict::pass};

TEST(Merging, PassesOnlyWithEveryShardWhole) {
  EXPECT_EQ(merge_two(passing_run, passing_run).verdict, Verdict::pass);
  EXPECT_EQ(merge_shards({}, {}, ".").report.verdict, Verdict::inconclusive);
  EXPECT_EQ(merge_shards({shard_of(1, 1, passing_run)}, {"it is cut short"}, ".").report.verdict,
            Verdict::inconclusive);
  const MergedReport merged = merge_shards({shard_of(2, 3, passing_run)}, {}, ".");
  EXPECT_EQ(format_summary(merged.report, ".", merged.shards_found, merged.shard_count),
            "INCONCLUSIVE of 2 results from 1 of 3 shards: 1 passed, 0 failed, 1 inconclusive\n\n"
            "PASS a: 0 trials\n"
            "INCONCLUSIVE shards\n"
            "  unsure  not-checked: there is no report of shard-[1,3], of 3 shards\n");
}

TEST(Merging, AFailureStandsThoughAShardIsMissing) {
  EXPECT_EQ(merge_shards({shard_of(1, 2, {.verdict = Verdict::fail})}, {}, ".").report.verdict,
            Verdict::fail);
}

TEST(Merging, RefusesWhatIsNotAnotherShardOfTheSameWork) {
  for (const auto& [second, message] : std::vector<std::pair<ShardReport, std::string>>{
           {shard_of(1, 2, passing_run), "are the same shard"},
           {shard_of(2, 3, passing_run), "not shards of the same work"},
           {shard_of(2, 2, passing_run, "other"), "not shards of the same work"},
           {{"whole", {Verdict::pass, {passing_run}}}, "is not the report of a shard"}}) {
    const std::vector<ShardReport> shards = {shard_of(1, 2, passing_run), second};
    EXPECT_THAT([&] { merge_shards(shards, {}, "."); }, ThrowsMessage<InputError>(HasSubstr(message)));
  }
}

TEST(Merging, AddsUpAnExplorationAndCountsEachBugOnce) {
  ScenarioReport first = exploration_with({.tried = 3, .unsafe = 2}, Safety::unsafe, Safety::untried);
  ScenarioReport second = exploration_with({.tried = 4, .late = 1, .unsafe = 1}, Safety::safe, Safety::safe);
  first.verdict = second.verdict = Verdict::fail;
  first.judgement.findings = {overwritten_checkpoint(2)};
  second.judgement.findings = {overwritten_checkpoint(1)};
  const Report report = merge_two(first, second);
  ASSERT_EQ(report.scenarios.size(), 1);
  const ScenarioReport& total = report.scenarios[0];
  EXPECT_EQ(total.trials, 7);
  ASSERT_THAT(total.judgement.findings, ElementsAre(Field(&Finding::message, HasSubstr("(3 crash points)"))));
  EXPECT_EQ(total.judgement.findings[0].replay, "1/job/finding-1/replay.yaml");
  EXPECT_EQ(total.exploration->tallies.at("kill").points(), 8);
  EXPECT_EQ(total.exploration->tallies.at("kill").unsafe, 3);
  EXPECT_EQ(total.exploration->warm_start.trials, 4);
  EXPECT_EQ(total.exploration->warm_start.modules, 70);
  const std::vector<Exploration::Call>& calls = total.exploration->runs.at(0).saves.at(0).calls;
  EXPECT_EQ(calls.at(0).safety.at("kill"), Safety::unsafe);
  EXPECT_EQ(calls.at(1).safety.at("kill"), Safety::safe);
}

TEST(Merging, IsInconclusiveIfTheShardsPlannedDifferentPoints) {
  const ScenarioReport first = exploration_with({.tried = 1}, Safety::safe, Safety::untried);
  ScenarioReport second = first;
  EXPECT_THAT(merge_two(first, second).scenarios.at(0).judgement.findings, IsEmpty());
  EXPECT_EQ(merge_two(first, second).verdict, Verdict::pass);
  ++second.exploration->plan;
  EXPECT_EQ(merge_two(first, second).verdict, Verdict::inconclusive);
  EXPECT_THAT(merge_two(first, second).scenarios.at(0).judgement.findings,
              ElementsAre(Field(&Finding::message, HasSubstr("file calls differed"))));
}

TEST(Merging, JudgesACampaignsCoverageOverAllShards) {
  ScenarioReport of_first_release = campaign_with(0, 0);
  of_first_release.judgement.findings[0].reason = Reason::other;
  const Report enough = merge_two(of_first_release, campaign_with(1, 1));
  EXPECT_EQ(enough.verdict, Verdict::pass);
  EXPECT_THAT(enough.scenarios.at(0).judgement.findings, IsEmpty());
  EXPECT_EQ(merge_two(campaign_with(0, 0), campaign_with(0, 0)).verdict, Verdict::inconclusive);
  EXPECT_EQ(merge_two(campaign_with(1, 0), campaign_with(1, 0)).verdict, Verdict::inconclusive);
  EXPECT_EQ(merge_two(campaign_with(1, 1, 1), campaign_with(1, 0, 2)).verdict, Verdict::inconclusive);
}

TEST(Merging, WeighsACampaignsMeansAndKeepsItsSeed) {
  ScenarioReport first = campaign_with(1, 1);
  ScenarioReport second = campaign_with(2, 1);
  first.campaign->kinds["kill"].steps_lost = {1, 8, 8};
  second.campaign->kinds["kill"].steps_lost = {3, 4, 2};
  const Campaign total = merge_two(first, second).scenarios.at(0).campaign.value();
  EXPECT_EQ(total.seed, 7);
  EXPECT_EQ(total.runs, 4);
  EXPECT_EQ(total.kinds.at("kill").fired, 3);
  EXPECT_EQ(mean_of(total.kinds.at("kill").steps_lost), 3);
  EXPECT_EQ(total.kinds.at("kill").steps_lost.most, 8);
}

using StoredReports = Sandbox;

TEST_F(StoredReports, DoNotPassWithAFindingThatFails) {
  Report report = full_report();
  report.verdict = report.scenarios[0].verdict = Verdict::pass;
  write(json_file, encode_report(report));
  EXPECT_EQ(read_report(folder()).report.verdict, Verdict::fail);
}

}  // namespace
}  // namespace derail::test
