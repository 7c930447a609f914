#include "derail/scenarios/publish/ownership.h"

#include <fstream>

#include "derail/core/error.h"
#include "derail/inject/pattern.h"
#include "derail/scenarios/engine/testbed.h"
#include "derail/scenarios/report/report_folder.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

constexpr const char* report_signature = R"(^\{\s*"format":\s*\d+,\s*"verdict":)";

[[noreturn]] void refuse(const Path& file) {
  throw InputError(file.native() + " is not derail's, and would be replaced; give --out another folder");
}

// An empty one may be what a full disk has left of it.
bool is_ours(const Path& file, const char* signature) {
  std::error_code error;
  if (!is_present(file)) return true;
  if (!fs::is_regular_file(fs::symlink_status(file, error))) return false;
  std::ifstream stream(file);
  std::string start(512, '\0');
  start.resize(stream.read(start.data(), std::ssize(start)).gcount());
  return start.empty() || Pattern(signature).is_found_in(start);
}

// Logs and a replay file are derail's only beside its history, or if the folder `is_known_ours`.
void check_run(const Path& folder, bool is_known_ours) {
  std::error_code error;
  for (const Path& place : {folder, folder / "logs"}) {
    if (is_present(place) && !fs::is_directory(fs::symlink_status(place, error))) refuse(place);
  }
  const Path history = folder / "history.jsonl";
  if (is_present(history) && (fs::is_symlink(history, error) || !is_a_history(history))) refuse(history);
  if (is_present(history) && fs::file_size(history, error) > 0) return;
  for (const char* pattern : {"replay.yaml", "logs/*.attempt-*.log"}) {
    for (const Path& file : expand_glob(folder, pattern)) {
      if (!is_known_ours || fs::is_symlink(file, error)) refuse(file);
    }
  }
}

}  // namespace

void check_report_is_ours(const Path& folder) {
  if (!is_ours(folder / results_file, R"(^\{"derail":"results")")) refuse(folder / results_file);
  if (is_present(folder / results_file)) {
    // Then the whole report is, however it has been damaged. But jobs write files of that name too.
    if (!is_ours(folder / json_file, report_signature) &&
        is_whole_json(try_read_file(folder / json_file).value_or("")))
      refuse(folder / json_file);
    return;
  }
  for (const auto& [name, signature] : {std::pair(json_file, report_signature),
                                        {page_file, R"(<meta name="generator" content="derail">)"},
                                        {junit_file, R"(<testsuites name="derail")"},
                                        {trace_file, R"(^\{"displayTimeUnit":"ms","traceEvents":\[\n)"}}) {
    if (!is_ours(folder / name, signature)) refuse(folder / name);
  }
}

void check_results_are_ours(const Path& scenario_folder) {
  const bool is_known_ours = has_begun_in(scenario_folder.parent_path(), scenario_folder.filename());
  check_run(scenario_folder, is_known_ours);
  for (const char* pattern : {"baseline", "second-baseline", "finding-*", "trials", "trials/*"}) {
    for (const Path& run : expand_glob(scenario_folder, pattern))
      check_run(run, is_known_ours || is_a_history(scenario_folder / "baseline/history.jsonl"));
  }
  if (!is_ours(scenario_folder / "schedules.jsonl", R"(^\{"format":\d+,"run":)"))
    refuse(scenario_folder / "schedules.jsonl");
}

}  // namespace derail
