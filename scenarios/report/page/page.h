// A report as one HTML page. It has no script and loads nothing, and its policy forbids both.
#pragma once

#include "derail/core/markup.h"
#include "derail/scenarios/report/saved_runs.h"

namespace derail {

class Page {
 public:
  // The report has to outlive this.
  Page(Path folder, const Report& report);

  // The most severe first. They are to be added in this order.
  const std::vector<const ScenarioReport*>& order() const { return order_; }

  void add(const ScenarioReport& scenario, const std::vector<SavedRun>& runs);
  std::string finish() const;

 private:
  Markup overview() const;
  Markup run_section(const ScenarioReport& scenario, const std::vector<SavedRun>& runs, const SavedRun& run);

  Path folder_;
  const Report& report_;
  std::vector<const ScenarioReport*> order_;
  Markup sections_;
  int scenarios_ = 0;
  int runs_ = 0;
};

}  // namespace derail
