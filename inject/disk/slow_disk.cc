#include <fmt/core.h>

#include "derail/inject/disk/disk_fault.h"
#include "derail/inject/kinds.h"

namespace derail {
namespace {

bool waits_for_slow_disk(const DiskFault& active, const FileCall& call) {
  return call.op != FileOp::read && is_on_path(call, active.fault.path);
}

FaultResult fire_slow_disk(const Fault& fault, const FaultContext& context) {
  context.add_disk_fault({DiskFault::Action::delay, waits_for_slow_disk, fault});
  return {0, fmt::format("{} more per call, {}", format_duration(fault.by),
                         for_how_long(fault, "until the task ends"))};
}

}  // namespace

FaultKind slow_disk_kind() {
  return {.name = "slow-disk",
          .summary =
              "Each call that changes or syncs a file first waits for `by` (`100ms`), until `for` is over or "
              "the task ends. `path` narrows it to some files.",
          .effect = Effect::delay,
          .options = {"by", "path", "for"},
          .fire = fire_slow_disk,
          .needs_file_watch = true,
          .only_slows = true,
          .type = FaultType::slow_disk,
          .chaos = {.family = "disk", .passing_weight = 6}};
}

}  // namespace derail
