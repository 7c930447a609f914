#include "derail/cli/commands.h"
#include "derail/cli/live_log.h"
#include "derail/cli/reporting.h"
#include "derail/cli/terminal.h"
#include "derail/core/error.h"
#include "derail/scenarios/publish/ownership.h"
#include "derail/scenarios/publish/views.h"
#include "derail/scenarios/report/markdown.h"
#include "derail/scenarios/report/merge.h"
#include "derail/scenarios/report/summary.h"

namespace derail::cli {

ExitCode report(const std::vector<std::string>& paths, const OutputOptions& output, bool as_markdown) {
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
  const Path destination = out.empty() ? "." : out;
  const MergedReport merged = merge_reports(reports, destination);
  const Verdict verdict = merged.report.verdict;
  print(as_markdown
            ? format_markdown(merged.report, merged.shards_found, merged.shard_count)
            : painted(format_summary(merged.report, destination, merged.shards_found, merged.shard_count),
                      verdict));
  if (out.empty() || (merged.readable == 0 && (output.out.empty() || is_in_place)))
    return exit_code_of(verdict);
  try {
    check_report_is_ours(out);
    std::filesystem::create_directories(out);
    const Report& written = is_in_place ? merged.lone->report : merged.report;
    write_views(out, written);
    // A run that is still going would be taken for one that has ended there.
    if (!is_in_place || (merged.lone->is_amended && !is_being_written(out))) write_json(out, written);
    if (!as_markdown) print_report_line(out);
  } catch (const std::runtime_error& error) {
    if (!is_in_place) throw;
    print_error(error.what());  // The verdict stands.
  }
  return exit_code_of(verdict);
}

}  // namespace derail::cli
