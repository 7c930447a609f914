// The list of all kinds of fault, in the order of the reference page. What a chaos seed draws depends on the
// order too.
#include "derail/inject/kinds.h"

#include <algorithm>

#include "derail/core/text.h"

// Declares and calls `FaultKind NAME_kind()`, which the kind's own file defines.
#define DERAIL_FAULT_KIND(name)     \
  [] {                              \
    extern FaultKind name##_kind(); \
    return name##_kind();           \
  }()

namespace derail {

const std::vector<FaultKind>& fault_kinds() {
  // clang-format off
  static const std::vector<FaultKind> kinds = {
      DERAIL_FAULT_KIND(kill),
      DERAIL_FAULT_KIND(segfault),
      DERAIL_FAULT_KIND(abort),
      DERAIL_FAULT_KIND(exit),
      DERAIL_FAULT_KIND(signal),
      DERAIL_FAULT_KIND(preempt),
      DERAIL_FAULT_KIND(interrupt),
      DERAIL_FAULT_KIND(stack_overflow),
      DERAIL_FAULT_KIND(out_of_memory),
      DERAIL_FAULT_KIND(hang),
      DERAIL_FAULT_KIND(freeze),
      DERAIL_FAULT_KIND(slow),
      DERAIL_FAULT_KIND(power_loss),
      DERAIL_FAULT_KIND(disk_full),
      DERAIL_FAULT_KIND(io_error),
      DERAIL_FAULT_KIND(slow_disk),
      DERAIL_FAULT_KIND(hold),
      DERAIL_FAULT_KIND(corrupt),
      DERAIL_FAULT_KIND(partition),
      DERAIL_FAULT_KIND(delay),
      DERAIL_FAULT_KIND(reset),
      DERAIL_FAULT_KIND(node_loss),
      DERAIL_FAULT_KIND(nan),
      DERAIL_FAULT_KIND(bit_flip),
      DERAIL_FAULT_KIND(raise),
      DERAIL_FAULT_KIND(overlap),
      DERAIL_FAULT_KIND(s3_error),
      DERAIL_FAULT_KIND(lost_reply),
      DERAIL_FAULT_KIND(short_pages),
      DERAIL_FAULT_KIND(swap_nodes),
      DERAIL_FAULT_KIND(replace_node),
  };
  // clang-format on
  return kinds;
}

const FaultKind* find_fault_kind(std::string_view name) {
  const std::string wanted = lowercase(name);
  for (const FaultKind& kind : fault_kinds()) {
    if (kind.name == wanted) return &kind;
  }
  return nullptr;
}

const FaultKind& kind_named(std::string_view name) {
  static const FaultKind unknown{};
  const FaultKind* kind = find_fault_kind(name);
  return kind != nullptr ? *kind : unknown;
}

FaultType type_of(std::string_view name) { return kind_named(name).type; }

const std::string& name_of(FaultType type) {
  const std::vector<FaultKind>& kinds = fault_kinds();
  return std::find_if(kinds.begin(), kinds.end(), [&](const FaultKind& kind) { return kind.type == type; })
      ->name;
}

bool is_network_fault(const Fault& fault) { return kind_named(fault.kind).needs_own_network; }

bool is_an_io_error(std::string_view kind) {
  const FaultType type = type_of(kind);
  return type == FaultType::io_error || type == FaultType::s3_error || type == FaultType::lost_reply;
}

bool changes_nodes(std::string_view kind) {
  return type_of(kind) == FaultType::swap_nodes || type_of(kind) == FaultType::replace_node;
}

std::string for_how_long(const Fault& fault, std::string_view otherwise) {
  return fault.lasts ? "for " + format_duration(*fault.lasts) : std::string(otherwise);
}

}  // namespace derail
