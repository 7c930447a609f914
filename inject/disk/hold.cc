#include "derail/inject/disk/disk_fault.h"
#include "derail/inject/kinds.h"

namespace derail {
namespace {

bool is_held(const DiskFault& /*active*/, const FileCall& call) { return call.op != FileOp::read; }

FaultResult fire_hold(const Fault& fault, const FaultContext& context) {
  context.add_disk_fault({DiskFault::Action::hold, is_held, fault});
  return {0, "its calls on the checkpoints wait until the rest of the job is stuck"};
}

}  // namespace

// The requests of one process are told apart by their keys, since they arrive in any order.
HoldOrder hold_order(const Fault& hold, const FileCall& call, int64_t process_birth) {
  const int sign = hold.reverse ? -1 : 1;
  std::vector<int> key;
  for (const char letter : call.request.empty() ? "" : call.path) key.push_back(sign * letter);
  const bool is_last = hold.last == call.rank() || (!hold.path.empty() && is_on_path(call, hold.path));
  return {is_last, sign * call.rank(), sign * process_birth, std::move(key)};
}

FaultKind hold_kind() {
  return {.name = "hold",
          .summary =
              "Each call on the checkpoints waits until nothing else in the job can move. Waiting calls then "
              "go on one at a time: by rank and then by key, with rank `last` or the files of `path` at the "
              "end, or in `reverse`. A thread that "
              "runs or sleeps can still move, but one that does so for `patience` (`1s`) with no step and no "
              "call is taken to be polling. It ends after `for`, if that is given.",
          .effect = Effect::delay,
          .options = {"patience", "last", "reverse", "for", "path"},
          .fire = fire_hold,
          .needs_file_watch = true,
          .needs_one_machine = true,
          .type = FaultType::hold};
}

}  // namespace derail
