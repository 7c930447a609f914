#include "derail/scenarios/report/saved.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/history_format.h"
#include "derail/core/json.h"
#include "derail/core/text.h"

namespace derail {
namespace {

constexpr size_t most_replays = 20;

// Null stands for what is not known, and an older report lacks the newer fields.
template <typename Value>
Value field(const Json& object, const char* key, Value otherwise = {}) {
  return object.contains(key) && !object[key].is_null() ? object[key].get<Value>() : std::move(otherwise);
}

std::string text(const Json& object, const char* key) { return field<std::string>(object, key); }

// Bounded, because the views add counts up.
int64_t count(const Json& object, const char* key) {
  return std::clamp<int64_t>(field<int64_t>(object, key), 0, int64_t{1} << 40);
}

Verdict verdict_of(const Json& entry) { return verdict_named(entry.at("verdict").get<std::string>()); }

Finding finding_of(const Json& entry) {
  const std::string severity = entry.at("severity");
  Finding finding{finding_kind_named(entry.at("kind").get<std::string>()),
                  severity == "error"     ? Severity::error
                  : severity == "warning" ? Severity::warning
                                          : Severity::inconclusive,
                  entry.at("message"), field<bool>(entry, "expected")};
  finding.replay = text(entry, "replay");
  if (entry.contains("diagnosis")) {
    finding.origin = {text(entry, "fault"),  count(entry, "crash_points"), text(entry, "diagnosis"),
                      text(entry, "moment"), text(entry, "symptom"),       text(entry, "source"),
                      text(entry, "fix")};
  }
  if (entry.contains("replays")) {
    finding.shrinking = {.run = count(entry, "run"),
                         .runs = count(entry, "runs"),
                         .faults = field<std::vector<std::string>>(entry, "faults"),
                         .replays = field<int>(entry, "replays"),
                         .reproduced = field<int>(entry, "reproduced")};
  }
  return finding;
}

Exploration exploration_of(const Json& entry) {
  Exploration exploration;
  for (const auto& [fault, tally] : entry.at("faults").items()) {
    exploration.tallies[fault] = {count(tally, "tried"), count(tally, "identical"), count(tally, "late"),
                                  count(tally, "untried"), count(tally, "unsafe")};
  }
  for (const Json& run : entry.at("runs")) {
    auto& saves = exploration.runs.emplace_back(Exploration::Run{text(run, "title")}).saves;
    for (const Json& save : run.at("saves")) {
      auto& calls =
          saves.emplace_back(Exploration::Save{field<std::optional<int64_t>>(save, "after_step")}).calls;
      for (const Json& call : save.at("calls")) {
        calls.push_back({call.at("op"), call.at("path"), call.at("by")});
        for (const auto& [fault, tally] : exploration.tallies) {
          if (!call.contains(fault)) continue;
          calls.back().safety[fault] = call[fault] == "safe"     ? Safety::safe
                                       : call[fault] == "unsafe" ? Safety::unsafe
                                                                 : Safety::untried;
        }
      }
    }
  }
  return exploration;
}

Campaign campaign_of(const Json& entry) {
  const auto figure = [](const Json& kind, const char* key) {
    const Json stored = field<Json>(kind, key);
    const int64_t times = count(stored, "count");
    return Campaign::Figure{times, field<double>(stored, "mean") * static_cast<double>(times),
                            field<double>(stored, "most")};
  };
  Campaign campaign{.seed = entry.at("seed"),
                    .runs = count(entry, "runs"),
                    .failed = count(entry, "failed"),
                    .unclear = count(entry, "unclear"),
                    .resumed = count(entry, "resumed"),
                    .left_out = field<std::map<std::string, std::string>>(entry, "left_out")};
  for (const auto& [name, kind] : entry.at("faults").items()) {
    campaign.kinds[name] = {text(kind, "family"),
                            count(kind, "drawn"),
                            count(kind, "fired"),
                            count(kind, "during_recovery"),
                            figure(kind, "seconds_to_detect"),
                            figure(kind, "seconds_to_recover"),
                            figure(kind, "steps_lost")};
  }
  return campaign;
}

SavedScenario scenario_of(const Json& entry) {
  SavedScenario scenario{entry.at("name"), verdict_of(entry), text(entry, "headline"),
                         field<double>(entry, "seconds"), count(entry, "trials")};
  for (const Json& finding : entry.at("findings")) scenario.judgement.findings.push_back(finding_of(finding));
  scenario.judgement.sort();
  scenario.judgement.confirmed = field<std::vector<std::string>>(entry, "confirmed");
  for (const Json& fact : field(entry, "learned", Json::array()))
    scenario.profile.facts.push_back({text(fact, "topic"), text(fact, "text"), text(fact, "evidence")});
  if (entry.contains("exploration")) scenario.exploration = exploration_of(entry["exploration"]);
  if (entry.contains("campaign")) scenario.campaign = campaign_of(entry["campaign"]);
  if (scenario.headline.empty()) {
    const std::vector<Finding>& findings = scenario.judgement.findings;
    scenario.headline =
        scenario.verdict == Verdict::pass || findings.empty()
            ? counted(scenario.trials, "trial") + (scenario.verdict == Verdict::pass ? " passed" : "")
            : headline_of(findings[0]);
  }
  scenario.folder = text(entry, "folder");
  const Json settings = field<Json>(entry, "settings");
  scenario.grace = std::clamp(field<Duration>(settings, "grace", Job().grace), Duration(), forever);
  scenario.tolerance = field<double>(settings, "tolerance");
  scenario.ignore = field<std::vector<std::string>>(settings, "ignore");
  for (const Json& line : field(entry, "sources", Json::array()))
    scenario.sources[{line.at("file"), line.at("line")}] = {line.at("name"), line.at("first"),
                                                            line.at("text")};
  return scenario;
}

}  // namespace

SavedReport parse_report(std::string_view json) {
  try {
    const Json stored = parse_json(json);
    SavedReport report{verdict_of(stored)};
    for (const Json& entry : stored.at("scenarios")) report.scenarios.push_back(scenario_of(entry));
    for (const Json& entry : field(stored, "skipped", Json::array()))
      report.skipped.emplace_back(entry.at("name"), entry.at("because"));
    return report;
  } catch (const Json::exception& error) {
    throw Error(error.what());
  }
}

SavedRun read_run(const Path& report_folder, const Path& folder) {
  SavedRun run{.folder = folder};
  run.history = salvage_history(report_folder / folder / "history.jsonl", run.damage);
  if (run.damage.empty() && run.history.all<JobEnded>().empty())
    run.damage = "the history ends before the job does";
  return run;
}

std::vector<SavedRun> read_runs(const Path& report_folder, const SavedScenario& scenario) {
  using enum SavedRun::Kind;
  std::vector<SavedRun> runs;
  const auto add = [&](SavedRun::Kind kind, std::string title, const Path& folder) {
    if (folder.empty() || !is_present(report_folder / folder / "history.jsonl")) return;
    SavedRun& run = runs.emplace_back(read_run(report_folder, folder));
    run.kind = kind;
    run.title = std::move(title);
  };
  const std::vector<Finding>& findings = scenario.judgement.findings;
  for (size_t index = 0; index < findings.size() && runs.size() < most_replays; ++index) {
    if (findings[index].origin || findings[index].shrinking)
      add(replay, fmt::format("Replay of finding {}", index + 1), Path(findings[index].replay).parent_path());
  }
  if (!scenario.exploration && !scenario.campaign) add(trial, "The run", scenario.folder);
  add(baseline, "The baseline", folder_of(scenario.folder, Stage::baseline));
  add(second_baseline, "The second baseline", folder_of(scenario.folder, Stage::second_baseline));
  return runs;
}

const SavedRun* find_run(const std::vector<SavedRun>& runs, SavedRun::Kind kind) {
  const auto found =
      std::find_if(runs.begin(), runs.end(), [&](const SavedRun& run) { return run.kind == kind; });
  return found != runs.end() ? &*found : nullptr;
}

}  // namespace derail
