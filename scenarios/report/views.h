// The files that show a report to people and to other tools.
#pragma once

#include "derail/scenarios/report/saved.h"

namespace derail {

inline constexpr const char* page_file = "report.html";
inline constexpr const char* junit_file = "report.junit.xml";
inline constexpr const char* trace_file = "report.trace.json";

// Into `folder`, from which the report names its histories and logs.
void write_views(const Path& folder, const SavedReport& report);

// A reader sees the old file or the whole new one. It is not synced: a report is not worth the milliseconds
// that this would add to every run.
void publish(const Path& file, std::string_view content);

}  // namespace derail
