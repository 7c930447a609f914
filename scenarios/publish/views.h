// Writes a report's files. A reader sees the old file or the whole new one. They are not synced: a report is
// not worth the milliseconds that this would add to every run.
#pragma once

#include "derail/scenarios/report/report.h"

namespace derail {

void write_json(const Path& folder, const Report& report);

// The page, the trace and the JUnit file. The report names its histories and logs from `folder`.
void write_views(const Path& folder, const Report& report);

}  // namespace derail
