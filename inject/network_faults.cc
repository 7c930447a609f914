// Faults of the network between tasks, and of the machine under them. Like those of the disk, they only say
// what is wrong.
#include <fmt/core.h>

#include <csignal>

#include "derail/core/text.h"
#include "derail/inject/kinds.h"

namespace derail::faults {
namespace {

FaultResult trouble(const Fault& fault, const FaultContext& site, NetworkFault::Kind kind, std::string text) {
  site.trouble_network({kind, fault.direction, fault.by, fault.jitter});
  text += fault.direction == Direction::in ? " from " : fault.direction == Direction::out ? " to " : " with ";
  text += fault.peers.empty() ? "the others" : join(fault.peers);
  return {0, fault.lasts ? fmt::format("{}, for {}", text, format_duration(*fault.lasts)) : text};
}

}  // namespace

FaultResult partition(const Fault& fault, const FaultContext& site) {
  return trouble(fault, site, NetworkFault::Kind::partition, "no traffic");
}

FaultResult delay(const Fault& fault, const FaultContext& site) {
  const std::string jitter =
      fault.jitter > Duration::zero() ? fmt::format(", give or take {},", format_duration(fault.jitter)) : "";
  return trouble(fault, site, NetworkFault::Kind::delay,
                 fmt::format("{} more{} on traffic", format_duration(fault.by), jitter));
}

FaultResult reset(const Fault& fault, const FaultContext& site) {
  return trouble(fault, site, NetworkFault::Kind::reset, "of its connections");
}

FaultResult node_loss(const Fault& /*fault*/, const FaultContext& site) {
  site.lose_node();
  site.victim->signal_all(SIGKILL);
  return {SIGKILL};
}

}  // namespace derail::faults
