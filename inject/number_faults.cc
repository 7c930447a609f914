// Faults in a buffer of numbers that a worker offers at a point. They wait for the next one that it offers.
#include "derail/inject/kinds.h"

namespace derail::faults {
namespace {

// The lowest bit of the exponent halves or doubles a float, so no rounding makes up for it.
constexpr int usual_bit = 23;

}  // namespace

FaultResult nan(const Fault& fault, const FaultContext& site) {
  site.spoil_buffer({fault.buffer, protocol::Action::set_nan, fault.index.value_or(site.seed)});
  return {0, fault.buffer};
}

FaultResult bit_flip(const Fault& fault, const FaultContext& site) {
  site.spoil_buffer({fault.buffer, protocol::Action::flip_bit, fault.index.value_or(site.seed),
                     fault.bit.value_or(usual_bit)});
  return {0, fault.buffer};
}

}  // namespace derail::faults
