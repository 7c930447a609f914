#include "derail/scenarios/result/campaign_coverage.h"

#include <fmt/core.h>

#include "derail/core/text.h"
#include "derail/inject/kinds.h"

namespace derail {

std::optional<Finding> judge_coverage(const Campaign& campaign) {
  std::vector<std::string> unfired;
  bool restarts = false;
  for (const auto& [name, kind] : campaign.kinds) {
    if (kind.fired == 0) unfired.push_back(name);
    const FaultKind* known = find_fault_kind(name);
    restarts = restarts ||
               (known != nullptr && (known->effect <= Effect::notice || known->effect == Effect::refusal));
  }
  const std::string runs = counted(campaign.runs, "run");
  if (unfired.size() == campaign.kinds.size())
    return Finding{FindingKind::fault_not_fired, Severity::inconclusive, "no fault took place in " + runs};
  if (2 * campaign.inconclusive > campaign.runs)
    return Finding{FindingKind::not_checked, Severity::inconclusive,
                   fmt::format("{} of {} could not be judged", campaign.inconclusive, runs)};
  if (restarts && campaign.resumed == 0)
    return Finding{FindingKind::not_checked, Severity::inconclusive,
                   "no run resumed from a checkpoint, so no restore was tested"};
  if (unfired.empty()) return std::nullopt;
  return Finding{FindingKind::not_checked, Severity::warning,
                 "these did not take place in any run: " + join(unfired)};
}

}  // namespace derail
