#include <fmt/core.h>

#include "derail/inject/kinds.h"
#include "derail/inject/network/peers.h"
#include "derail/inject/network/switch.h"

namespace derail {
namespace {

FaultResult fire_delay(const Fault& fault, const FaultContext& context) {
  const auto fate = [by = fault.by, most = fault.jitter.count()](const Packet&, Rng& random) {
    const Duration offset(std::uniform_int_distribution(-most, most)(random));
    return PacketFate{.delay = std::max(Duration::zero(), by + offset)};
  };
  context.add_network_fault({.direction = fault.direction, .fate = fate});
  const std::string jitter =
      fault.jitter > Duration::zero() ? fmt::format(", give or take {},", format_duration(fault.jitter)) : "";
  return {0, fmt::format("{} more{} on traffic{}", format_duration(fault.by), jitter, describe_peers(fault))};
}

}  // namespace

FaultKind delay_kind() {
  return {.name = "delay",
          .summary =
              "Each packet takes `by` (`100ms`) longer, give or take `jitter`. None overtakes another. "
              "`peers`, `direction` and `for` are as for `partition`.",
          .effect = Effect::delay,
          .options = {"by", "jitter", "peers", "direction", "for"},
          .fire = fire_delay,
          .needs_own_network = true,
          .needs_one_machine = true,
          .only_slows = true,
          .type = FaultType::delay,
          .chaos = {.family = "network", .passing_weight = 6}};
}

}  // namespace derail
