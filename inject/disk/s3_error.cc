#include <array>

#include "derail/core/ranges.h"
#include "derail/inject/disk/disk_fault.h"
#include "derail/inject/kinds.h"

namespace derail {
namespace {

bool fails_with_s3_error(const DiskFault& active, const FileCall& call) {
  const Fault& fault = active.fault;
  const bool is_such_a_call = fault.calls.empty() ? call.op != FileOp::read : contains(fault.calls, call.op);
  return !call.request.empty() && is_such_a_call && is_on_path(call, fault.path) &&
         (fault.lasts || !active.was_felt);
}

FaultResult fire_s3_error(const Fault& fault, const FaultContext& context) {
  constexpr std::array nearest_errors = {EACCES, EIO, EAGAIN, ETIMEDOUT, EIO};
  const auto which = static_cast<size_t>(fault.s3_error);
  context.add_disk_fault({DiskFault::Action::fail, fails_with_s3_error, fault, nearest_errors.at(which)});
  return {0, s3_errors()[which].first + " " + for_how_long(fault, "once")};
}

}  // namespace

FaultKind s3_error_kind() {
  return {
      .name = "s3-error",
      .summary =
          "The request of a `file` trigger fails, or else the next one that changes a bucket, or the next "
          "of `calls`. With `for`, all do for that long. `error` is `internal-error` (500, the default), "
          "`access-denied` (403), `slow-down` (503), `stall` (no answer for `by`, and then the connection "
          "breaks) or `error-in-200` (for a copy or the end of a multipart upload; others get a 500). "
          "`path` narrows it to some objects.",
      .effect = Effect::refusal,
      .options = {"error", "path", "for", "calls", "by"},
      .fire = fire_s3_error,
      .needs_file_watch = true,
      .needs_one_machine = true,
      .type = FaultType::s3_error,
      .chaos = {.family = "disk", .ending_weight = 6}};
}

}  // namespace derail
