#include "derail/inject/kinds.h"

#include "derail/core/text.h"

namespace derail {

const std::vector<FaultKind>& fault_kinds() {
  const auto on_network = [](FaultKind kind) {
    kind.needs_own_network = true;
    return kind;
  };
  static const std::vector<FaultKind> kinds = {
      {"segfault", Effect::fatal, {}, faults::segfault},
      {"abort", Effect::fatal, {}, faults::abort},
      {"stack-overflow", Effect::fatal, {}, faults::stack_overflow},
      {"kill", Effect::fatal, {}, faults::kill},
      {"exit", Effect::fatal, {"code"}, faults::exit},
      {"signal", Effect::notice, {"signal"}, faults::signal},
      {"out-of-memory", Effect::notice, {"headroom", "grace"}, faults::out_of_memory},
      {"preempt", Effect::notice, {"grace"}, faults::preempt, true},
      {"interrupt", Effect::notice, {}, faults::interrupt},
      {"hang", Effect::stall, {}, faults::hang},
      {"freeze", Effect::stall, {"for"}, faults::freeze},
      {"slow", Effect::stall, {"by", "for"}, faults::slow},
      {"corrupt", Effect::damage, {"path", "how"}, faults::corrupt},
      {"io-error", Effect::refusal, {"error", "path", "for"}, faults::io_error, false, true},
      {"disk-full", Effect::refusal, {"path", "for"}, faults::disk_full, true, true},
      {"slow-disk", Effect::delay, {"by", "path", "for"}, faults::slow_disk, false, true},
      {"hold", Effect::delay, {"patience", "last", "reverse", "for"}, faults::hold, false, true},
      {"power-loss", Effect::fatal, {"lose", "path"}, faults::power_loss, false, true, true},
      {"nan", Effect::numbers, {"buffer", "index"}, faults::nan},
      {"bit-flip", Effect::numbers, {"buffer", "index", "bit"}, faults::bit_flip},
      on_network({"partition", Effect::severance, {"peers", "direction", "for"}, faults::partition}),
      on_network({"delay", Effect::delay, {"by", "jitter", "peers", "direction", "for"}, faults::delay}),
      on_network({"reset", Effect::severance, {"peers", "for"}, faults::reset}),
      {.name = "node-loss", .effect = Effect::fatal, .fire = faults::node_loss, .strikes_every_task = true},
  };
  return kinds;
}

const FaultKind* find_fault_kind(std::string_view name) {
  const std::string wanted = lowercase(name);
  for (const FaultKind& kind : fault_kinds()) {
    if (kind.name == wanted) return &kind;
  }
  return nullptr;
}

FaultType type_of(std::string_view name) {
  const FaultKind* kind = find_fault_kind(name);
  return kind != nullptr ? static_cast<FaultType>(kind - fault_kinds().data()) : FaultType::unknown;
}

const std::string& name_of(FaultType type) { return fault_kinds().at(static_cast<size_t>(type)).name; }

bool is_network_fault(const Fault& fault) {
  const FaultKind* kind = find_fault_kind(fault.kind);
  return kind != nullptr && kind->needs_own_network;
}

}  // namespace derail
