// The folder of a report: what lies in it, and how a report is found and read from there.
//
// Each result is appended to a log as soon as it is known, and report.json is made of that log. So what a
// killed derail has left can be made into a report later, in which all that did not end is inconclusive.
#pragma once

#include <set>

#include "derail/scenarios/report/report_json.h"
#include "derail/scenarios/spec/scenario.h"

namespace derail {

inline constexpr const char* json_file = "report.json";
inline constexpr const char* results_file = "report.results.jsonl";
inline constexpr const char* page_file = "report.html";
inline constexpr const char* junit_file = "report.junit.xml";
inline constexpr const char* trace_file = "report.trace.json";

// Gives each scenario of a report a plain folder name of its own.
class FolderNames {
 public:
  std::string next(const std::string& scenario);

 private:
  std::set<std::string> taken_;
};

// The result as it goes into the report in `report_folder`. `folder` holds its histories, and is named from
// there. The lines of source that its stacks point at are read now.
ScenarioReport report_of(const Scenario& scenario, const ScenarioResult& result, const Path& report_folder,
                         const Path& folder);

// Scenarios that have no result in the log are inconclusive.
Report report_of(ResultsLog log, const Path& report_folder);

struct StoredReport {
  Report report;
  bool is_recovered = false;  // report.json is missing or damaged, so the log or the histories were read.
  bool is_amended = false;    // It is recovered, or a pass was taken back because its history is cut short.
};

// Throws as `decode_report` does. No verdict in it is better than its findings and histories support.
StoredReport read_report(const Path& folder);

// Whether derail has begun a report there.
bool holds_a_report(const Path& folder);

// Whether its log has a scenario with a folder of that name.
bool has_begun_in(const Path& folder, const std::string& name);

// For a history, a scenario's folder or another part of a report, the folder of that report. Otherwise the
// nearest folder. Throws an InputError if there is nothing at `path`.
Path report_folder_of(const Path& path);

// The folders with a report: each of these, or else those in it.
std::vector<Path> find_reports(const std::vector<Path>& folders);

}  // namespace derail
