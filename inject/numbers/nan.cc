#include "derail/inject/kinds.h"

namespace derail {
namespace {

FaultResult fire_nan(const Fault& fault, const FaultContext& context) {
  context.add_buffer_fault({fault.buffer, protocol::Action::set_nan, fault.index.value_or(context.seed)});
  return {0, fault.buffer};
}

}  // namespace

FaultKind nan_kind() {
  return {
      .name = "nan",
      .summary =
          "Puts NaN into the next buffer that the worker offers at a point, or into the next one that is "
          "named `buffer`. By default `index` follows from the job's `seed`. It needs the worker library.",
      .effect = Effect::numbers,
      .options = {"buffer", "index"},
      .fire = fire_nan,
      .type = FaultType::nan,
      .chaos = {.family = "numbers", .passing_weight = 6}};
}

}  // namespace derail
