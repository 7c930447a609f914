// The parts of the page. Each is empty if it has nothing to show.
#pragma once

#include "derail/core/markup.h"
#include "derail/scenarios/report/lanes.h"
#include "derail/scenarios/report/saved_runs.h"

namespace derail::page {

// `id` tells its controls from those of the page's other timelines.
Markup timeline(const Lanes& lanes, int id);
Markup event_list(const Lanes& lanes);

// The reported values, against the baseline's if that is not null.
Markup curves(const ScenarioReport& scenario, const History& run, const History* baseline);

Markup state_table(const StateDiagnosis& state);

Markup stacks(const History& history, const SourceLines& sources);

// It shows about `budget` bytes of them, and those of notable tasks first.
Markup logs(const Path& report_folder, const SavedRun& run, const Lanes& lanes, size_t budget);

Markup crash_map(const Exploration& exploration);
Markup campaign_table(const Campaign& campaign);

// Round numbers from `least` to `most`, at most about `count` of them.
std::vector<double> ticks_between(double least, double most, int count);

}  // namespace derail::page
