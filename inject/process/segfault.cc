// The two faults that end in SIGSEGV.
#include <csignal>

#include "derail/inject/kinds.h"

namespace derail {
namespace {

// A SIGSEGV that is merely sent can be blocked, or shrugged off by a handler that returns. So the
// processor is made to fault for real wherever that is possible.
FaultResult cause_memory_fault(Victim& victim, protocol::Action action, ForcedAction::Kind forced) {
  if (victim.is_in_call()) {
    victim.act({action});
  } else if (!victim.divert_workload({forced})) {
    victim.signal_workload(SIGSEGV);
    return {SIGSEGV, "sent as a signal, because the task is not traced"};
  }
  return {SIGSEGV};
}

FaultResult fire_segfault(const Fault& /*fault*/, const FaultContext& context) {
  return cause_memory_fault(*context.victim, protocol::Action::segfault, ForcedAction::Kind::segfault);
}

FaultResult fire_stack_overflow(const Fault& /*fault*/, const FaultContext& context) {
  return cause_memory_fault(*context.victim, protocol::Action::overflow_stack,
                            ForcedAction::Kind::overflow_stack);
}

}  // namespace

FaultKind segfault_kind() {
  return {.name = "segfault",
          .summary =
              "Inside a call of the worker library, writes through a null pointer. Otherwise the main thread "
              "jumps to address 0.",
          .effect = Effect::fatal,
          .fire = fire_segfault,
          .chaos = {.family = "process", .ending_weight = 6}};
}

FaultKind stack_overflow_kind() {
  return {.name = "stack-overflow",
          .summary =
              "Inside a call of the worker library, recurses until the stack ends. Otherwise the main "
              "thread's stack pointer moves past the end of the stack.",
          .effect = Effect::fatal,
          .fire = fire_stack_overflow,
          .chaos = {.family = "process", .ending_weight = 2}};
}

}  // namespace derail
