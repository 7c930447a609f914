#include "derail/inject/kinds.h"

namespace derail {
namespace {

FaultResult fire_raise(const Fault& fault, const FaultContext& context) {
  context.raise_exception();
  return {0, fault.exception};
}

}  // namespace

FaultKind raise_kind() {
  return {.name = "raise",
          .summary =
              "Raises `error` (`RuntimeError`) in a Python job, at the next line of its own code. The job is "
              "then started again, also if it exited with 0.",
          .effect = Effect::notice,
          .options = {"error"},
          .fire = fire_raise,
          .relaunches = true,
          .needs_one_machine = true,
          .type = FaultType::raise,
          .chaos = {.family = "process", .ending_weight = 6}};
}

}  // namespace derail
