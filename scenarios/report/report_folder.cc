#include "derail/scenarios/report/report_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "derail/scenarios/engine/testbed.h"
#include "derail/scenarios/report/saved_runs.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

constexpr size_t largest_report = size_t{1} << 30;

// Without its scenario a history cannot be judged, and nothing in it is taken for a pass or a failure.
ScenarioReport unjudged(const std::string& name, const Path& report_folder, const Path& folder,
                        const std::string& why) {
  ScenarioResult result{.name = name, .grace = Job().grace};
  for (const Stage stage : {Stage::baseline, Stage::trial}) {
    const Path place = folder_of(folder, stage);
    if (!folder.empty() && is_present(report_folder / place / "history.jsonl"))
      (stage == Stage::trial ? result.runs.trial : result.runs.baseline) =
          read_run(report_folder, place).history;
  }
  result.judgement.doubt(FindingKind::not_checked, why);
  return report_of({}, result, report_folder, folder);
}

std::set<Path> folders_with_histories(const Path& folder) {
  if (is_a_history(folder / "history.jsonl") || is_a_history(folder / "baseline/history.jsonl")) return {"."};
  std::set<Path> found;
  for (const char* pattern : {"*/history.jsonl", "*/baseline/history.jsonl"}) {
    for (const Path& file : expand_glob(folder, pattern)) {
      if (is_a_history(file)) found.insert(*file.lexically_relative(folder).begin());
    }
  }
  return found;
}

bool holds_histories(const Path& folder) { return !folders_with_histories(folder).empty(); }

Report report_of_histories(const Path& folder) {
  Report report{Verdict::inconclusive};
  for (const Path& place : folders_with_histories(folder)) {
    report.scenarios.push_back(unjudged(normalized(fs::absolute(folder / place)).filename(), folder, place,
                                        "there is a history, and no verdict was saved with it"));
  }
  return report;
}

StoredReport read_or_recover(const Path& folder) {
  const auto content = [&](const char* name) {
    return is_present(folder / name) ? read_file(folder / name, largest_report) : "";
  };
  const std::string json = content(json_file);
  if (!is_whole_json(json)) {
    if (auto log = decode_log(content(results_file), folder / results_file))
      return {report_of(std::move(*log), folder), true, true};
    if (!is_present(folder / json_file)) return {report_of_histories(folder), true, true};
  }
  return {decode_report(json, folder / json_file)};
}

bool is_history_cut_short(const ScenarioReport& scenario, const Path& report_folder) {
  if (scenario.folder.empty() || !scenario.history_bytes) return false;
  std::error_code error;
  const uintmax_t bytes = fs::file_size(report_folder / scenario.folder / "history.jsonl", error);
  // report.json may have been kept without any of the scenarios' folders.
  return error ? is_present(report_folder / scenario.folder) : bytes < *scenario.history_bytes;
}

}  // namespace

std::string FolderNames::next(const std::string& scenario) {
  std::string plain = scenario.empty() ? "scenario" : scenario.substr(0, 100);
  for (char& c : plain) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '-') c = '_';
  }
  std::string unique = plain;
  for (int count = 2; !taken_.insert(unique).second; ++count) unique = fmt::format("{}-{}", plain, count);
  return unique;
}

ScenarioReport report_of(const Scenario& scenario, const ScenarioResult& result, const Path& report_folder,
                         const Path& folder) {
  ScenarioReport report = report_of(result);
  report.folder = folder;
  std::error_code error;
  const uintmax_t bytes = fs::file_size(report_folder / folder / "history.jsonl", error);
  if (!error && !folder.empty()) report.history_bytes = bytes;
  report.settings.tolerance = scenario.expect.tolerance;
  report.settings.ignore = scenario.expect.ignore;
  collect_source_lines(result.history(), scenario.job.source, report.sources);
  for (const Finding& finding : result.judgement.findings) {
    if (!finding.replay.empty())
      collect_source_lines(read_run({}, Path(finding.replay).parent_path()).history, scenario.job.source,
                           report.sources);
  }
  for (Finding& finding : report.judgement.findings) {
    if (!finding.replay.empty()) finding.replay = Path(finding.replay).lexically_relative(report_folder);
  }
  return report;
}

Report report_of(ResultsLog log, const Path& report_folder) {
  const ResultsLog::Header& header = log.header;
  Report report{.skipped = header.skipped, .shard = header.shard};
  for (ResultsLog::Line& line : log.lines) {
    if (line.result) report.scenarios.push_back(std::move(*line.result));
  }
  for (std::string begun = log.lines.empty() ? "" : log.lines.back().begun;
       report.scenarios.size() < header.planned.size(); begun.clear()) {
    report.scenarios.push_back(unjudged(header.planned[report.scenarios.size()], report_folder, begun,
                                        begun.empty()
                                            ? "derail was cut short before it began this scenario"
                                            : "derail was cut short before it had judged this scenario"));
  }
  // A shard may have been given no scenario.
  report.verdict = report.scenarios.empty() && !report.shard ? Verdict::inconclusive : Verdict::pass;
  for (const ScenarioReport& scenario : report.scenarios)
    report.verdict = std::max(report.verdict, scenario.verdict);
  return report;
}

StoredReport read_report(const Path& folder) {
  StoredReport stored = read_or_recover(folder);
  FolderNames names;
  for (ScenarioReport& scenario : stored.report.scenarios) {
    const std::string usual_folder = names.next(scenario.name);
    if (scenario.lacks_details) scenario.folder = usual_folder;
    Judgement& judgement = scenario.judgement;
    if (scenario.verdict == Verdict::pass && is_history_cut_short(scenario, folder)) {
      judgement.doubt(FindingKind::not_checked, "it had passed, and its history has been cut short since");
      judgement.sort();
      stored.is_amended = true;
    }
    if (judgement.verdict() > scenario.verdict) {
      scenario.verdict = judgement.verdict();
      scenario.headline = headline_of(judgement.findings[0]);
    }
    stored.report.verdict = std::max(stored.report.verdict, scenario.verdict);
  }
  return stored;
}

bool holds_a_report(const Path& folder) {
  return is_present(folder / json_file) || is_present(folder / results_file);
}

bool has_begun_in(const Path& folder, const std::string& name) {
  std::string line = encode_log_line({.begun = name});
  line.pop_back();  // A log that is cut short may lack the newline.
  return try_read_file(folder / results_file).value_or("").find(line) != std::string::npos;
}

Path report_folder_of(const Path& path) {
  std::error_code error;
  const bool is_folder = fs::is_directory(path, error);
  const std::string name = path.filename();
  if (!is_folder && (!is_present(path) || (name != "history.jsonl" && !name.starts_with("report."))))
    throw InputError(path.native() + " is not a report's folder, and not a history.jsonl");
  Path folder = is_folder ? path : path.has_parent_path() ? path.parent_path() : ".";
  if (holds_a_report(folder) || !holds_histories(folder)) return folder;
  const Path real = fs::weakly_canonical(folder, error);
  for (const Path& place : {real, real.parent_path()}) {
    if (has_begun_in(place.parent_path(), place.filename())) return fs::proximate(place.parent_path(), error);
  }
  return folder;
}

std::vector<Path> find_reports(const std::vector<Path>& folders) {
  std::vector<Path> found;
  for (const Path& folder : folders) {
    const size_t before = found.size();
    // Beside those there may be the report of an earlier merge, which unlike a run's has no log.
    for (const Path& inner : expand_glob(folder, "*")) {
      if (holds_a_report(inner) && !is_present(folder / results_file)) found.push_back(inner);
    }
    if (found.size() == before && (holds_a_report(folder) || holds_histories(folder)))
      found.push_back(folder);
  }
  return found;
}

}  // namespace derail
