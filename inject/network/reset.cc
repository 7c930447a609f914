#include "derail/inject/kinds.h"
#include "derail/inject/network/peers.h"

namespace derail {
namespace {

FaultResult fire_reset(const Fault& fault, const FaultContext& context) {
  context.add_network_fault({.direction = fault.direction, .resets_connections = true});
  return {0, "of its connections" + describe_peers(fault)};
}

}  // namespace

FaultKind reset_kind() {
  return {.name = "reset",
          .summary =
              "Both ends of each TCP connection between the target and its `peers` get a reset. With `for`, "
              "new connections are refused for that long.",
          .effect = Effect::severance,
          .options = {"peers", "for"},
          .fire = fire_reset,
          .needs_own_network = true,
          .needs_one_machine = true,
          .type = FaultType::reset,
          .chaos = {.family = "network", .ending_weight = 6}};
}

}  // namespace derail
