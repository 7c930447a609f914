#include <fmt/core.h>

#include <cstring>

#include "derail/core/ranges.h"
#include "derail/inject/disk/disk_fault.h"
#include "derail/inject/kinds.h"

namespace derail {
namespace {

bool fails_with_io_error(const DiskFault& active, const FileCall& call) {
  const std::vector<FileOp>& calls = active.fault.calls;
  const bool is_such_a_call = calls.empty() ? call.op == FileOp::write || call.op == FileOp::sync
                                            : contains(calls, call.is_open ? FileOp::create : call.op) ||
                                                  (!call.request.empty() && contains(calls, call.op));
  return is_such_a_call && is_on_path(call, active.fault.path) && (active.fault.lasts || !active.was_felt);
}

FaultResult fire_io_error(const Fault& fault, const FaultContext& context) {
  context.add_disk_fault({DiskFault::Action::fail, fails_with_io_error, fault, fault.error});
  const std::string name = strerrorname_np(fault.error);
  return {0, fault.lasts ? fmt::format("{} for {}", name, format_duration(*fault.lasts)) : name};
}

}  // namespace

FaultKind io_error_kind() {
  return {.name = "io-error",
          .summary =
              "The call of a `file` trigger fails with `error` (`EIO`), or else the next of `calls` does. "
              "With `for`, all do for that long. `path` narrows it to some files. With `drop_data`, a "
              "failed sync or close loses data too.",
          .effect = Effect::refusal,
          .options = {"error", "path", "for", "calls", "drop_data"},
          .fire = fire_io_error,
          .needs_file_watch = true,
          .type = FaultType::io_error,
          .chaos = {.family = "disk", .ending_weight = 6}};
}

}  // namespace derail
