// Whether a job whose writes failed claimed success all the same.
#include <fmt/core.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/scenarios/checks/checks.h"

namespace derail::checks {
namespace {

// Whether every task that was in the attempt at `time` exited with 0 of its own accord.
bool claimed_success(const Endings& endings, Duration time) {
  return std::all_of(endings.all().begin(), endings.all().end(), [&](const Ending& ending) {
    if (ending.task->service || ending.started > time || (ending.replaced && ending.replaced->time < time))
      return true;
    return ending.exit && ending.exit->time <= time && !ending.has_failed() && !ending.stop_requested;
  });
}

}  // namespace

// It comes after the checks whose findings it may explain.
void swallowed_errors(const Evidence& evidence, Judgement& judgement) {
  const auto restarts = evidence.history.all<Restarted>();
  const auto felt = evidence.history.all<FaultFelt>();
  const auto failed = std::find_if(felt.begin(), felt.end(), [](const auto& one) { return one->error != 0; });
  for (const auto left : evidence.history.all<LeftUnwritten>()) {
    if (failed == felt.end() || !claimed_success(evidence.endings, left.time)) continue;
    const bool was_started_again = !restarts.empty() && restarts.back().time >= left.time;
    std::vector<std::string> harm = left->outputs;
    const auto compared = evidence.history.all<Compared>();
    const auto is_right = [](const auto& output) { return output->likeness <= Likeness::close; };
    if (!was_started_again && !compared.empty() && std::all_of(compared.begin(), compared.end(), is_right))
      harm.clear();
    // An incomplete checkpoint does no harm if the job knows to pass over it.
    if (!was_started_again) harm.insert(harm.end(), left->checkpoints.begin(), left->checkpoints.end());
    std::erase_if(judgement.findings, [&](const Finding& finding) {
      if (finding.kind == "resume-failed") harm.push_back(finding.message);
      return finding.kind == "resume-failed" ||
             (finding.kind == "diverged" && !was_started_again && !left->outputs.empty());
    });
    if (harm.empty()) continue;
    return judgement.fail("swallowed-error", fmt::format("the job exited with 0 although a {} had failed; {}",
                                                         (*failed)->call, join(harm, "; ")));
  }
}

}  // namespace derail::checks
