#include <fmt/core.h>

#include "derail/core/json.h"
#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::HasSubstr;

class Shards : public Sandbox {
 protected:
  Path all() const { return outside() / "all"; }

  int run_shard(Command command, int number, int count) const {
    command.insert(command.begin() + 2,
                   {fmt::format("--shard={}/{}", number, count), "--out", all() / std::to_string(number)});
    return run(command, folder()).status;
  }

  Finished merge() const { return run({"derail", "report", all()}, folder()); }
  static Json report_in(const Path& place) { return parse_json(read_file(place / "report.json")); }
};

TEST_F(Shards, AreInconclusiveUntilEachIsThereAndWhole) {
  for (const char* name : {"a", "b", "c"})
    write(fmt::format("{}.yaml", name), "roles: {worker: {command: 'true'}}");
  const Command command = {"derail", "run", "."};
  std::filesystem::create_directories(all());
  EXPECT_EQ(merge().status, 3);
  EXPECT_EQ(run_shard(command, 1, 2), 0);
  EXPECT_THAT(merge().text, HasSubstr("there is no report of shard-2"));
  EXPECT_EQ(report_in(all())["verdict"], "inconclusive");
  EXPECT_EQ(run_shard(command, 2, 2), 0);
  EXPECT_EQ(merge().status, 0);
  EXPECT_EQ(report_in(all())["scenarios"].size(), 3);
  write_file(all() / "2/report.json", R"({"format": 1, "verd)");
  EXPECT_EQ(merge().status, 3);
}

TEST_F(Shards, OfOtherWorkOrTwiceTheSameAreRefused) {
  for (const char* name : {"a", "b"})
    write(fmt::format("{}.yaml", name), "roles: {worker: {command: 'true'}}");
  run_shard({"derail", "run", "a.yaml"}, 1, 2);
  EXPECT_EQ(run({"derail", "report", all() / "1", all() / "1"}, folder()).status, 2);
  run_shard({"derail", "run", "b.yaml"}, 2, 2);
  EXPECT_THAT(merge().text, HasSubstr("not shards of the same work"));
  write("a.yaml", "roles: {worker: {command: 'false'}}");
  run_shard({"derail", "run", "a.yaml"}, 2, 2);
  EXPECT_EQ(merge().status, 2);
}

TEST_F(Shards, OfAnExplorationAddUpToTheWhole) {
  write("train.py", read_file(source_folder() / "examples/plain/train.py"));
  const Command command = {"derail",
                           "explore",
                           "--checkpoints=ckpt",
                           "--compare=final.json",
                           R"(--progress=step (?P<step>\d+))",
                           "--",
                           is_present("/usr/bin/python3") ? "/usr/bin/python3" : "python3",
                           "train.py"};
  Command unsplit = command;
  unsplit.insert(unsplit.begin() + 2, {"--out", outside() / "whole"});
  run(unsplit, folder());
  for (const int number : {1, 2, 3}) run_shard(command, number, 3);
  EXPECT_EQ(merge().status, 1);
  const Json whole = report_in(outside() / "whole")["scenarios"][0];
  const Json merged = report_in(all())["scenarios"][0];
  for (const char* count : {"points", "unsafe"})
    EXPECT_EQ(merged["exploration"]["faults"]["kill"][count], whole["exploration"]["faults"]["kill"][count]);
  EXPECT_EQ(merged["exploration"]["runs"], whole["exploration"]["runs"]);
  ASSERT_EQ(merged["findings"].size(), 1) << merged["findings"];
  EXPECT_EQ(merged["findings"][0]["crash_points"], whole["findings"][0]["crash_points"]);
  EXPECT_EQ(
      run({"derail", "run", all() / merged["findings"][0]["replay"].get<std::string>()}, folder()).status, 1);
}

TEST_F(Shards, OfACampaignAddUp) {
  const Command command = {"derail", "chaos", "--runs=12", "--faults=kill",
                           source_folder() / "scenarios/library/campaign.yaml"};
  for (const int number : {1, 2}) EXPECT_EQ(run_shard(command, number, 2), 0);
  EXPECT_EQ(merge().status, 0);
  const auto fired = [&](const Path& place) {
    return report_in(place)["scenarios"][0]["campaign"]["faults"]["kill"]["fired"].get<int>();
  };
  EXPECT_EQ(report_in(all())["scenarios"][0]["campaign"]["runs"], 12);
  EXPECT_EQ(fired(all()), fired(all() / "1") + fired(all() / "2"));
}

TEST_F(Shards, OfACampaignAreJudgedForCoverageTogether) {
  const auto merged_with = [&](const char* budget) {
    const Path file = source_folder() / "scenarios/library/campaign.yaml";
    for (int number = 1; number <= 5; ++number)
      EXPECT_EQ(run_shard({"derail", "chaos", "--runs=4", "--faults=disk-full", budget, file}, number, 5), 0);
    return merge().status;
  };
  EXPECT_EQ(merged_with("--budget=5m"), 0);
  EXPECT_EQ(merged_with("--budget=0"), 3);
}

TEST_F(Shards, AStoredReportIsShownWithItsVerdict) {
  std::filesystem::create_directories(all());
  std::filesystem::copy(source_folder() / "tests/samples/report-1.json", all() / "report.json");
  const Json stored = report_in(all());
  EXPECT_THAT(merge().text, HasSubstr(stored["scenarios"][0]["name"].get<std::string>()));
  EXPECT_EQ(report_in(all()), stored);
}

}  // namespace
}  // namespace derail::test
