#include "derail/scenarios/engine/noise.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "derail/core/text.h"
#include "derail/scenarios/checks/differences.h"
#include "derail/scenarios/engine/compare_rules.h"

namespace derail {
namespace {

// Three runs say little of how far a fourth may stray, and the exact state at the resume is the sharper
// check.
constexpr double times_the_spread = 30;
constexpr double least_tolerance = 1e-6;

// Beyond their rounding in print.
double spread_of_steps(const History& first, const History& second, const std::vector<std::string>& ignore) {
  using Key = std::tuple<std::string, std::optional<int64_t>, int64_t, std::string>;
  std::multimap<Key, std::string> expected;  // Several ranks may print into one task's pipe.
  for (const auto step : first.all<StepReported>()) {
    for (const auto& [name, text] : step->values)
      expected.emplace(Key{step->who.task, step->epoch, step->step, name}, text);
  }
  double spread = 0;
  for (const auto step : second.all<StepReported>()) {
    for (const auto& [name, text] : step->values) {
      const auto [begin, end] = expected.equal_range({step->who.task, step->epoch, step->step, name});
      double least = INFINITY;
      for (auto one = begin; one != end; ++one) least = std::min(least, printed_distance(one->second, text));
      if (std::isfinite(least) && !CompareRules{0, ignore}.ignores(name)) spread = std::max(spread, least);
    }
  }
  return spread;
}

}  // namespace

// It is drawn anew each time, since the job may make keys of it.
void record_entropy(Scenario& scenario) {
  std::random_device device;
  scenario.job.entropy = std::uniform_int_distribution<uint64_t>(0, INT64_MAX)(device);
}

bool may_be_noisy(const Scenario& scenario) {
  return scenario.job.entropy && !scenario.expect.exact_state && scenario.expect.tolerance == 0;
}

double spread_between(const Scenario& scenario, const Workspace& workspace, const History& first,
                      const History& later, const Path& first_outputs, const Path& later_outputs) {
  std::vector<std::string> paths = scenario.job.outputs;
  paths.insert(paths.end(), scenario.job.state_outputs.begin(), scenario.job.state_outputs.end());
  const double of_outputs =
      spread_of_outputs(workspace, paths, compare_rules_of(scenario), first_outputs, later_outputs);
  return of_outputs == 0 && !paths.empty()
             ? 0
             : std::max(of_outputs, spread_of_steps(first, later, scenario.expect.ignore));
}

void allow_noise(Scenario& scenario, double spread) {
  scenario.expect.exact_state = true;
  scenario.expect.tolerance =
      parse_number(fmt::format("{:.0e}", std::max(times_the_spread * spread, least_tolerance))).value_or(0);
}

std::optional<std::string> why_state_is_unseen(const History& watched_run) {
  const auto results = watched_run.all<StateCompared>();
  for (const auto result : results) {
    if (!result->failure.empty()) return result->failure;
  }
  if (!results.empty()) return std::nullopt;
  return "no training loop of the job's was seen in Python. It may be in a library's native code, or be "
         "hidden by a Python before 3.9, -I, -E, -S or a new PYTHONPATH. Nor does the job offer state "
         "through the worker library";
}

std::vector<JobProfile::Fact> describe_noise(const Scenario& given, const Scenario& changed, double spread,
                                             const History& clean_run) {
  if (changed.expect.exact_state && !given.expect.exact_state) {
    std::set<std::string> causes;
    for (const auto result : clean_run.all<StateCompared>())
      causes.insert(result->noise.begin(), result->noise.end());
    return {{"noise",
             fmt::format(
                 "a resume must have the exact state, and a later error below {} of a value would be missed",
                 changed.expect.tolerance),
             fmt::format("clean runs with the same entropy differ by up to {:.1e}; {}", spread,
                         causes.empty() ? "the cause is not known"
                                        : "likely from " + join({causes.begin(), causes.end()}))}};
  }
  if (!changed.job.entropy || given.job.entropy) return {};
  return {{"entropy", "first attempts get the same recorded random bytes, and resumes get their own",
           "clean runs differ without that, as in a job with no seed"}};
}

}  // namespace derail
