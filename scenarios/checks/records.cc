// What a job writes about itself, and never trains from.
#include <fmt/format.h>

#include <algorithm>

#include "derail/core/ranges.h"
#include "derail/core/text.h"
#include "derail/scenarios/checks/check.h"

namespace derail::checks {

void same_records(const Evidence& evidence, Judgement& judgement) {
  if (!evidence.runs.second_baseline || evidence.history.outcome() != Outcome::completed) return;
  if (evidence.scenario.job.entropy && may_have_started_over(evidence.analysis)) return;
  const auto clean = evidence.runs.second_baseline->all<Compared>();
  for (const auto output : evidence.history.all<Compared>()) {
    const bool differs_anyway = std::ranges::any_of(
        clean, [&](const auto& other) { return other->path == output->path && !other->records.empty(); });
    if (!output->detail.empty() && contains(evidence.runs.possible_products, output->path)) {
      judgement.doubt(
          FindingKind::not_checked,
          fmt::format("{0} {1}, and nothing shows whether it is a part of the job's product or only a "
                      "summary. Say --compare {0}, or --ignore {0}",
                      output->path, output->detail));
      judgement.findings.back().subjects = {output->path};
      continue;
    }
    if (output->records.empty() || differs_anyway || is_save_of_another_step(evidence, *output)) continue;
    judgement.warn(FindingKind::records_differ, fmt::format("{}: {}", output->path, output->records));
    judgement.findings.back().subjects = {output->path};
  }
}

}  // namespace derail::checks
