#include "derail/cli/reporting.h"

#include <fmt/core.h>

#include "derail/cli/terminal.h"
#include "derail/core/text.h"

namespace derail::cli {

void print_report_line(const Path& folder) {
  print(fmt::format("Report: {}\nPage:   {}\n", printable((folder / json_file).native()),
                    printable((folder / page_file).native())));
}

ExitCode finish_report(const ReportWriter& report, const Path& folder, Verdict verdict) {
  try {
    report.finish();
  } catch (const std::runtime_error& error) {
    print_error(error.what());
    return exit_code_of(std::max(verdict, Verdict::inconclusive));
  }
  print_report_line(folder);
  return exit_code_of(verdict);
}

}  // namespace derail::cli
