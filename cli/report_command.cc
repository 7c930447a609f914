#include "derail/cli/commands.h"
#include "derail/cli/narrator.h"
#include "derail/cli/terminal.h"
#include "derail/core/error.h"
#include "derail/core/text.h"
#include "derail/scenarios/report/merge.h"

namespace derail::cli {

ExitCode report(const std::vector<std::string>& folders, const OutputOptions& output) {
  const std::vector<Path> reports = find_reports({folders.begin(), folders.end()});
  const bool holds_the_shards = folders.size() == 1 && (reports.empty() || reports[0] != folders[0]);
  const Path out = output.out.empty() && holds_the_shards ? folders[0] : output.out;
  for (const Path& one : reports) {
    if (std::error_code error; std::filesystem::equivalent(one, out, error))
      throw InputError("--out would replace the report in " + one.native());
  }
  const MergedReport merged = merge_reports(reports, out.empty() ? "." : out);
  print(painted(merged.summary, merged.verdict));
  if (!out.empty() && (!reports.empty() || !output.out.empty())) {
    std::filesystem::create_directories(out);
    write_file(out / "report.json", merged.json);
    print(printable("Report: " + (out / "report.json").native()) + '\n');
  }
  return exit_code_of(merged.verdict);
}

}  // namespace derail::cli
