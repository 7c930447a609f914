#include "derail/cli/commands.h"
#include "derail/cli/live_log.h"
#include "derail/cli/reporting.h"
#include "derail/cli/terminal.h"
#include "derail/core/error.h"
#include "derail/scenarios/report/merge.h"
#include "derail/scenarios/report/ownership.h"
#include "derail/scenarios/report/views.h"

namespace derail::cli {

ExitCode report(const std::vector<std::string>& paths, const OutputOptions& output) {
  std::vector<Path> folders;
  for (const std::string& path : paths) folders.push_back(report_folder_of(path));
  const std::vector<Path> reports = find_reports(folders);
  const Path out = output.out.empty() && folders.size() == 1 ? folders[0] : Path(output.out);
  bool is_in_place = false;
  for (const Path& one : reports) {
    if (std::error_code error; !std::filesystem::equivalent(one, out, error)) continue;
    if (reports.size() > 1) throw InputError("--out would replace the report in " + one.native());
    is_in_place = true;
  }
  const MergedReport merged = merge_reports(reports, out.empty() ? "." : out);
  print(painted(merged.summary, merged.verdict));
  if (out.empty() || (merged.readable == 0 && (output.out.empty() || is_in_place)))
    return exit_code_of(merged.verdict);
  try {
    check_report_is_ours(out);
    std::filesystem::create_directories(out);
    const std::string& json = is_in_place ? merged.own_json : merged.json;
    write_views(out, parse_report(json));
    // A run that is still going would be taken for one that has ended there.
    if (!is_in_place || (merged.is_amended && !is_being_written(out))) publish(out / "report.json", json);
    print_report_line(out);
  } catch (const std::runtime_error& error) {
    if (!is_in_place) throw;
    print_error(error.what());  // The verdict stands.
  }
  return exit_code_of(merged.verdict);
}

}  // namespace derail::cli
