// The kinds of fault. To add one, write its function and give it a line in kinds.cc.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "derail/core/history.h"
#include "derail/inject/fault.h"
#include "derail/inject/victim.h"

namespace derail {

// What a fault did.
struct Injury {
  int signal = 0;  // The signal that the victim may die of.
  std::string detail;
  bool inescapable = false;  // Fatal faults always are.
  std::string file;          // If it damaged one.
};

// In the order of `fault_kinds`.
enum class FaultType {
  segfault,
  abort,
  stack_overflow,
  kill,
  exit,
  signal,
  out_of_memory,
  preempt,
  interrupt,
  hang,
  freeze,
  slow,
  corrupt,
  io_error,
  disk_full,
  slow_disk,
  hold,
  power_loss,
  nan,
  bit_flip,
  partition,
  delay,
  reset,
  node_loss,
  unknown
};

struct FaultKind {
  std::string name;
  Effect effect;
  std::vector<std::string> options;  // Its own keys in a scenario file.

  // Throws an Error if there was nothing to harm.
  Injury (*fire)(const Fault&, const FaultSite&);

  // The victim may answer it by exiting with 0, and is then expected to be started again.
  bool relaunches = false;

  bool needs_file_watch = false;
  bool strikes_every_task = false;  // On its machine.
  bool needs_own_network = false;
};

const std::vector<FaultKind>& fault_kinds();

// Ignores letter case. Null if there is none.
const FaultKind* find_fault_kind(std::string_view name);

// Files, histories and the public API hold a kind by its name.
FaultType type_of(std::string_view name);
const std::string& name_of(FaultType type);

bool is_network_fault(const Fault& fault);

namespace faults {

Injury segfault(const Fault& fault, const FaultSite& site);
Injury abort(const Fault& fault, const FaultSite& site);
Injury stack_overflow(const Fault& fault, const FaultSite& site);
Injury kill(const Fault& fault, const FaultSite& site);
Injury exit(const Fault& fault, const FaultSite& site);
Injury signal(const Fault& fault, const FaultSite& site);
Injury out_of_memory(const Fault& fault, const FaultSite& site);
Injury preempt(const Fault& fault, const FaultSite& site);
Injury interrupt(const Fault& fault, const FaultSite& site);
Injury hang(const Fault& fault, const FaultSite& site);
Injury freeze(const Fault& fault, const FaultSite& site);
Injury slow(const Fault& fault, const FaultSite& site);
Injury corrupt(const Fault& fault, const FaultSite& site);
Injury io_error(const Fault& fault, const FaultSite& site);
Injury disk_full(const Fault& fault, const FaultSite& site);
Injury slow_disk(const Fault& fault, const FaultSite& site);
Injury hold(const Fault& fault, const FaultSite& site);
Injury power_loss(const Fault& fault, const FaultSite& site);
Injury partition(const Fault& fault, const FaultSite& site);
Injury delay(const Fault& fault, const FaultSite& site);
Injury reset(const Fault& fault, const FaultSite& site);
Injury node_loss(const Fault& fault, const FaultSite& site);
Injury nan(const Fault& fault, const FaultSite& site);
Injury bit_flip(const Fault& fault, const FaultSite& site);

}  // namespace faults
}  // namespace derail
