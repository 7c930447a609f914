// A report as one HTML page. It has no script and loads nothing, and its policy forbids both.
#pragma once

#include "derail/scenarios/report/markup.h"
#include "derail/scenarios/report/saved.h"

namespace derail {

class Page {
 public:
  // The report has to outlive this.
  Page(Path folder, const SavedReport& report);

  // The gravest first. They are to be added in this order.
  const std::vector<const SavedScenario*>& order() const { return order_; }

  void add(const SavedScenario& scenario, const std::vector<SavedRun>& runs);
  std::string finish() const;

 private:
  Markup overview() const;
  Markup run_section(const SavedScenario& scenario, const std::vector<SavedRun>& runs, const SavedRun& run);

  Path folder_;
  const SavedReport& report_;
  std::vector<const SavedScenario*> order_;
  Markup sections_;
  int scenarios_ = 0;
  int runs_ = 0;
};

}  // namespace derail
