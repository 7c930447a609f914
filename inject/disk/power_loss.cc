#include <csignal>

#include "derail/inject/kinds.h"

namespace derail {
namespace {

// The files change once the tasks are gone, as the storage model says (checkpoint/storage/).
FaultResult fire_power_loss(const Fault& fault, const FaultContext& context) {
  context.cut_power(fault);
  context.victim->signal_all(SIGKILL);
  return {SIGKILL, describe_loss(fault.lose, fault.path)};
}

}  // namespace

FaultKind power_loss_kind() {
  return {.name = "power-loss",
          .summary =
              "Kills every task, and takes unsynced changes back. `lose` says which: `all` (the default), "
              "`data` (truncations and names stay), `tail` (the second half of each file's data), `zeros` "
              "(the data, while files keep their new sizes), `names` (changes to folders) or `nothing`. "
              "`path` says which files lose data.",
          .effect = Effect::fatal,
          .options = {"lose", "path"},
          .fire = fire_power_loss,
          .needs_file_watch = true,
          .hits_every_task = true,
          .needs_one_machine = true,
          .type = FaultType::power_loss,
          .chaos = {.family = "disk", .ending_weight = 10}};
}

}  // namespace derail
