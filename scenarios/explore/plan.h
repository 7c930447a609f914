// Plans the trials for a timeline, each with a priority.
#pragma once

#include <deque>

#include "derail/scenarios/engine/timing_profile.h"
#include "derail/scenarios/explore/trial.h"

namespace derail {

// The ways of holding ranks and threads back that make the job's calls repeatable and try its races. None if
// one main thread makes all the calls, and none is a request.
std::deque<Trial> plan_held_runs(const Timeline& clean_run, const TimingProfile& timing);

// Further held runs, if the first has had requests of one process in flight together: one in reverse, and one
// with each object last.
std::deque<Trial> plan_request_orders(const Timeline& held_run, const PathNormalizer& normalizer);

// Kills and power losses. A trial that is left out because there are many like it comes back as skipped.
std::deque<Trial> plan_states(const Baseline& baseline, const Timeline& timeline,
                              const std::set<FaultFamily>& families, bool with_second_kills,
                              bool is_exhaustive = false);

// Those that the trial has stood for so far.
std::deque<Trial> plan_later_losses(Trial& first);

// What takes a running job: all but the states. `timeline` is the clean run, or one with its writers held
// back.
std::deque<Trial> plan_live(const Baseline& baseline, const Timeline& timeline,
                            const std::set<FaultFamily>& families, bool is_exhaustive = false);

}  // namespace derail
