// Whether the pod that replaces a preempted one would find what the job has resumed from.
#include <fmt/core.h>

#include <algorithm>

#include "derail/core/paths.h"
#include "derail/inject/kinds.h"
#include "derail/scenarios/checks/check.h"

namespace derail::checks {
namespace {

// The length of the longest place that holds the file, or -1.
int depth_of_place(const std::string& path, const std::vector<std::string>& places) {
  int depth = -1;
  for (const std::string& place : places) {
    if (place == "." ? !path.starts_with('/') : is_within(path, place))
      depth = std::max(depth, place == "." ? 0 : static_cast<int>(place.size()));
  }
  return depth;
}

}  // namespace

void lasting_volumes(const Evidence& evidence, Judgement& judgement) {
  const std::optional<Deployment>& deployment = evidence.scenario.job.deployment;
  const auto faults = evidence.history.all<FaultFired>();
  const auto warning = std::ranges::find_if(
      faults, [](const auto& fault) { return type_of(fault->kind) == FaultType::preempt; });
  if (!deployment || warning == faults.end()) return;
  const AttemptRecord* victim = evidence.exits.find((*warning)->who);
  if (victim == nullptr || !victim->replaced) return;
  for (const auto& [index, save] : evidence.analysis.saves.read) {
    const Event& event = evidence.history.events[index];
    if (event.time < victim->replaced->time) continue;
    const std::string& path = std::get<FileCalled>(event.data).path;
    const int ephemeral = depth_of_place(path, deployment->ephemeral);
    const int lasting = depth_of_place(path, deployment->lasting);
    if (ephemeral > lasting)
      return judgement.findings.push_back(
          {.kind = FindingKind::lost_progress,
           .severity = Severity::error,
           .message = fmt::format("the job resumed from {}, but that is on no volume that outlasts a pod, "
                                  "so after a preemption it would start over",
                                  path),
           .reason = Reason::lost_with_the_pod});
    if (ephemeral == lasting && lasting >= 0)
      return judgement.doubt(
          FindingKind::not_checked,
          fmt::format("the job resumed from {}, and the manifest does not show whether that outlasts a pod. "
                      "Give the container a `workingDir`, or leave the place in only one of the deployment's "
                      "`lasting` and `ephemeral`",
                      path));
    if (!deployment->has_volumes)
      return judgement.warn(FindingKind::lost_progress,
                            "the manifest mounts no volume; the verdict assumes that the checkpoints outlast "
                            "a pod all the same");
  }
}

}  // namespace derail::checks
