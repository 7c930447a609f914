// Writing a report at the end of a command, and saying where it is.
#pragma once

#include "derail/cli/commands.h"
#include "derail/scenarios/publish/report_writer.h"

namespace derail::cli {

void print_report_line(const Path& folder);

// The exit status. If the report cannot be written, a failure stands and a pass does not.
ExitCode finish_report(const ReportWriter& report, const Path& folder, Verdict verdict);

}  // namespace derail::cli
