// The kinds of fault. To add one, define `FaultKind NAME_kind()` in a new file of process/, disk/, network/
// or numbers/, and give it a line in kinds.cc. process/kill.cc is the shortest example.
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
  Duration grace{};          // Until the kill that follows.
};

// The kinds that code elsewhere treats specially. A new kind needs no entry.
enum class FaultType {
  kill,
  exit,
  signal,
  out_of_memory,
  preempt,
  freeze,
  slow,
  corrupt,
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
  other,
  io_error,
  raise,
  overlap,
  s3_error,
  lost_reply,
  short_pages,
  swap_nodes,
  replace_node
};

struct FaultKind {
  std::string name;
  std::string summary;  // What it does, in Markdown for the reference page, with its options' defaults.
  Effect effect;
  std::vector<std::string> options;  // Its own keys in a scenario file.

  // Throws an Error if it cannot fire, which makes the run inconclusive.
  FaultResult (*fire)(const Fault&, const FaultContext&);

  // The victim may answer it by exiting with 0, and is then expected to be started again.
  bool relaunches = false;

  bool needs_file_watch = false;   // The job's file calls have to be intercepted.
  bool hits_every_task = false;    // On the target's machine.
  bool needs_own_network = false;  // Each task needs a network namespace.
  bool needs_one_machine = false;  // It does not go with --nodes.
  bool only_slows = false;         // A stall while it lasts proves no hang.
  FaultType type = FaultType::other;

  // How often `derail chaos` draws it: as a fault that ends the attempt, and as one that passes within 300
  // ms. One that ends in a hang costs the time-out, so it should be rare.
  struct Chaos {
    std::string family;  // One of `chaos_families()`.
    int ending_weight = 0;
    int passing_weight = 0;
  } chaos;
};

const std::vector<FaultKind>& fault_kinds();

// Ignores letter case. Null if there is none.
const FaultKind* find_fault_kind(std::string_view name);

// The same, with a kind that has no traits for an unknown name, as an edited history may hold.
const FaultKind& kind_named(std::string_view name);

// Files, histories and the public API hold a kind by its name.
FaultType type_of(std::string_view name);
const std::string& name_of(FaultType type);  // Not for `other`.

bool is_network_fault(const Fault& fault);

// A file call or a request fails, for another reason than a full disk.
bool is_an_io_error(std::string_view kind);

// It moves or empties the nodes' own disks.
bool changes_nodes(std::string_view kind);

// "for 2s", or `otherwise` if the fault has no `for`.
std::string for_how_long(const Fault& fault, std::string_view otherwise);

}  // namespace derail
