// A scenario's entry in report.json (docs/formats.md).
#pragma once

#include "derail/scenarios/engine/runner.h"

namespace derail {

// One line of JSON. `folder` holds the scenario's histories, and is named from `report_folder`.
std::string encode_result(const Scenario& scenario, const ScenarioResult& result, const Path& report_folder,
                          const Path& folder);

}  // namespace derail
