// Keeps a report from replacing files that derail did not write. Each function throws an InputError that
// names one.
#pragma once

#include "derail/core/files.h"

namespace derail {

// The files at the top of a report's folder.
void check_report_is_ours(const Path& folder);

// What a scenario's runs would replace in its folder.
void check_results_are_ours(const Path& scenario_folder);

}  // namespace derail
