// The report of a command, as plain data. report.json, the page, the JUnit file, the trace and the terminal's
// summary are all made of it, so `derail report` makes the same ones as the run did.
//
// A new member needs a key in report_json.cc, and a rule in merge.cc if shards can differ in it.
#pragma once

#include <set>

#include "derail/scenarios/analysis/exit_attribution.h"
#include "derail/scenarios/report/source_lines.h"
#include "derail/scenarios/result/scenario_result.h"

namespace derail {

// No count in a report is larger, so that adding up a few of them cannot overflow.
inline constexpr int64_t largest_count = int64_t{1} << 40;
inline constexpr int most_shards = 100000;

struct ScenarioReport {
  struct Crash {
    Crashed event;
    Cause cause = Cause::own;
  };
  struct Exit {
    TaskExited event;
    Cause cause = Cause::own;
    std::vector<Crash> crashes;
    std::string node;
    std::vector<RankExited> ranks;  // Under its own launcher, in the order of their ends.
  };
  struct Hang {
    StalledTask task;
    bool is_culprit = false;
    std::string diagnosis;
  };
  // Those of the scenario that it takes to draw its histories.
  struct Settings {
    Duration grace = std::chrono::seconds(5);  // For a report that does not say.
    double tolerance = 0;
    std::vector<std::string> ignore;
  };

  std::string name;
  Verdict verdict = Verdict::inconclusive;
  std::string headline;  // The verdict's cause. It may be empty: read it through `headline_of`.
  Outcome outcome = Outcome::interrupted;
  int64_t trials = 0;
  Duration elapsed{};
  Judgement judgement;  // The most severe finding first.
  std::vector<Exit> exits;
  std::vector<Hang> hangs;
  JobProfile profile;
  std::optional<Exploration> exploration;
  std::optional<Campaign> campaign;

  // In a Report, this and the findings' replay files are named from the report's folder. It is empty if the
  // scenario was never started.
  Path folder;
  std::optional<uint64_t> history_bytes;  // When the scenario ended, so that a later loss can be noticed.
  Settings settings;
  SourceLines sources;
  bool lacks_details = false;  // As in old reports: no `folder`, `history_bytes`, `settings` or `sources`.
};

struct SkippedScenario {
  std::string name;
  std::string because;
};

struct ShardIdentity {
  int number = 1;  // From 1 to `count`.
  int count = 1;
  std::string work;  // A digest of what is split.
};

struct Report {
  Verdict verdict = Verdict::inconclusive;
  std::vector<ScenarioReport> scenarios;
  std::vector<SkippedScenario> skipped;
  std::optional<ShardIdentity> shard;

  int64_t count_with(Verdict wanted) const;  // Of scenarios.
};

// All that needs no file: the members before `folder`, and the grace period.
ScenarioReport report_of(const ScenarioResult& result);

// The most severe finding, or what the job came through.
std::string headline_of(const ScenarioReport& scenario);

const char* name_of(Safety safety);
std::set<std::string> unsafe_faults_in(const Exploration::Run& run);
double mean_of(const Campaign::Statistic& figure);

}  // namespace derail
