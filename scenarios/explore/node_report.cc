#include "derail/scenarios/explore/node_report.h"

#include <fmt/core.h>

#include "derail/core/text.h"

namespace derail {

void report_node_changes(const std::deque<Trial>& trials, Judgement& judgement) {
  for (const Trial& trial : trials) {
    if (!trial.changes_nodes() || !trial.is_known() || trial.result->error() != nullptr) continue;
    const Fault& change = trial.live->back();
    const std::string subject = change.index
                                    ? fmt::format("with node {} replaced by an empty one", *change.index)
                                    : "with the ranks on each other's nodes";
    const std::optional<int64_t> lost =
        trial.result->costs.empty() ? std::nullopt : trial.result->costs[0].steps_lost;
    const std::string cost = lost ? ", which loses " + counted(*lost, "step") : "";
    trial.result->resume.position > 0
        ? judgement.confirm(fmt::format("{}, the job resumes from a save{}", subject, lost > 0 ? cost : ""))
        : judgement.warn(FindingKind::lost_progress,
                         fmt::format("{}, the job starts over{}. A copy of each save on another node or on "
                                     "shared storage would prevent that",
                                     subject, cost));
  }
}

}  // namespace derail
