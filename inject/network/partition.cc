#include "derail/inject/kinds.h"
#include "derail/inject/network/peers.h"

namespace derail {
namespace {

FaultResult fire_partition(const Fault& fault, const FaultContext& context) {
  context.add_network_fault({.direction = fault.direction,
                             .fate = [](const Packet&, Rng&) { return PacketFate{.is_lost = true}; },
                             .stalls_job = true});
  return {0, "no traffic" + describe_peers(fault)};
}

}  // namespace

FaultKind partition_kind() {
  return {.name = "partition",
          .summary =
              "Packets between the target and its `peers` vanish, and nobody is told. `peers` are tasks or "
              "roles, by default all that `target` does not name. `direction` is `both`, `in` or `out`, as "
              "the target sees it. It lasts until `for` is over, until `derail ctl heal`, or until the "
              "target is restarted.",
          .effect = Effect::severance,
          .options = {"peers", "direction", "for"},
          .fire = fire_partition,
          .needs_own_network = true,
          .needs_one_machine = true,
          .type = FaultType::partition,
          .chaos = {.family = "network", .ending_weight = 1, .passing_weight = 6}};
}

}  // namespace derail
