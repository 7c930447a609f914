// The two runs without faults that every trial is held against. The second is warm if it can be, and then
// stands only if it equals the first.
#pragma once

#include "derail/scenarios/explore/warm_start.h"

namespace derail {

class Baselines {
 public:
  Baselines(Testbed& testbed, WarmStart& warm, const ExploreOptions& options, ScenarioResult& result)
      : testbed_(testbed), warm_(warm), options_(options), result_(result) {}

  // Fills the subject in, and returns the first run. Nothing if there is nothing to explore, and the result
  // then says why.
  std::optional<Timeline> run(Subject& subject, std::optional<Clock::time_point> deadline);

  // Says how many runs may go side by side, and sets the time-outs that suit that.
  int share_out(Subject& subject, const Journal& baseline) const;

  const Pace& pace() const { return pace_; }

 private:
  Path journal_of(Stage stage) const;
  const History& run_one(Subject& subject, Stage stage);
  void run_second(Subject& subject);
  std::optional<Timeline> accept(const Subject& subject, const History& history, Stage stage);

  Testbed& testbed_;
  WarmStart& warm_;
  const ExploreOptions& options_;
  ScenarioResult& result_;
  Pace pace_;
};

}  // namespace derail
