#include "derail/inject/kinds.h"

namespace derail {
namespace {

// The lowest bit of the exponent halves or doubles a float, so no rounding makes up for it.
constexpr int usual_bit = 23;

FaultResult fire_bit_flip(const Fault& fault, const FaultContext& context) {
  context.add_buffer_fault({fault.buffer, protocol::Action::flip_bit, fault.index.value_or(context.seed),
                            fault.bit.value_or(usual_bit)});
  return {0, fault.buffer};
}

}  // namespace

FaultKind bit_flip_kind() {
  return {.name = "bit-flip",
          .summary =
              "Flips `bit` (23) of one float in the next buffer that the worker offers at a point, or in the "
              "next one that is named `buffer`. By default `index` follows from the job's `seed`. It needs "
              "the worker library.",
          .effect = Effect::numbers,
          .options = {"buffer", "index", "bit"},
          .fire = fire_bit_flip,
          .type = FaultType::bit_flip,
          .chaos = {.family = "numbers", .passing_weight = 6}};
}

}  // namespace derail
