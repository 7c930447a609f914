#include "derail/inject/disk/disk_fault.h"
#include "derail/inject/kinds.h"

namespace derail {
namespace {

bool loses_its_reply(const DiskFault& active, const FileCall& call) {
  const bool is_such_a_call = call.request.empty() ? call.op == FileOp::rename : call.op != FileOp::read;
  return is_such_a_call && !active.was_felt && is_on_path(call, active.fault.path);
}

// An NFS client sends the rename again, and the server no longer finds the old name.
FaultResult fire_lost_reply(const Fault& fault, const FaultContext& context) {
  context.add_disk_fault({DiskFault::Action::lose_reply, loses_its_reply, fault, ENOENT});
  return {0, "the call takes effect, and seems to fail"};
}

}  // namespace

FaultKind lost_reply_kind() {
  return {
      .name = "lost-reply",
      .summary =
          "The call of a `file` trigger takes effect and seems to fail, or else the next rename or request "
          "that changes a bucket does. A request loses its connection, and a rename gives `ENOENT`, as on "
          "NFS. `path` narrows it to some files.",
      .effect = Effect::refusal,
      .options = {"path"},
      .fire = fire_lost_reply,
      .needs_file_watch = true,
      .needs_one_machine = true,
      .type = FaultType::lost_reply};
}

}  // namespace derail
