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
struct FaultResult {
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
  std::string summary;  // What it does, in Markdown for the reference page, with its options' defaults.
  Effect effect;
  std::vector<std::string> options;  // Its own keys in a scenario file.

  // Throws an Error if there was nothing to harm.
  FaultResult (*fire)(const Fault&, const FaultContext&);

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

FaultResult segfault(const Fault& fault, const FaultContext& site);
FaultResult abort(const Fault& fault, const FaultContext& site);
FaultResult stack_overflow(const Fault& fault, const FaultContext& site);
FaultResult kill(const Fault& fault, const FaultContext& site);
FaultResult exit(const Fault& fault, const FaultContext& site);
FaultResult signal(const Fault& fault, const FaultContext& site);
FaultResult out_of_memory(const Fault& fault, const FaultContext& site);
FaultResult preempt(const Fault& fault, const FaultContext& site);
FaultResult interrupt(const Fault& fault, const FaultContext& site);
FaultResult hang(const Fault& fault, const FaultContext& site);
FaultResult freeze(const Fault& fault, const FaultContext& site);
FaultResult slow(const Fault& fault, const FaultContext& site);
FaultResult corrupt(const Fault& fault, const FaultContext& site);
FaultResult io_error(const Fault& fault, const FaultContext& site);
FaultResult disk_full(const Fault& fault, const FaultContext& site);
FaultResult slow_disk(const Fault& fault, const FaultContext& site);
FaultResult hold(const Fault& fault, const FaultContext& site);
FaultResult power_loss(const Fault& fault, const FaultContext& site);
FaultResult partition(const Fault& fault, const FaultContext& site);
FaultResult delay(const Fault& fault, const FaultContext& site);
FaultResult reset(const Fault& fault, const FaultContext& site);
FaultResult node_loss(const Fault& fault, const FaultContext& site);
FaultResult nan(const Fault& fault, const FaultContext& site);
FaultResult bit_flip(const Fault& fault, const FaultContext& site);

}  // namespace faults
}  // namespace derail
