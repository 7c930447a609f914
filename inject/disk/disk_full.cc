#include <cerrno>

#include "derail/inject/disk/disk_fault.h"
#include "derail/inject/kinds.h"

namespace derail {
namespace {

bool needs_disk_space(const DiskFault& active, const FileCall& call) {
  return call.request.empty() && (call.op == FileOp::write || call.op == FileOp::mkdir) &&
         is_on_path(call, active.fault.path);
}

FaultResult fire_disk_full(const Fault& fault, const FaultContext& context) {
  context.add_disk_fault({DiskFault::Action::fail, needs_disk_space, fault, ENOSPC});
  return {0, for_how_long(fault, "until the task ends")};
}

}  // namespace

FaultKind disk_full_kind() {
  return {.name = "disk-full",
          .summary =
              "Writes and new folders fail with `ENOSPC`, until `for` is over or the job ends. Then the job "
              "is started again, also if it exited with 0. `path` narrows it to some files.",
          .effect = Effect::refusal,
          .options = {"path", "for"},
          .fire = fire_disk_full,
          .relaunches = true,
          .needs_file_watch = true,
          .type = FaultType::disk_full,
          .chaos = {.family = "disk", .ending_weight = 6}};
}

}  // namespace derail
