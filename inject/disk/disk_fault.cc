#include "derail/inject/disk/disk_fault.h"

namespace derail {

DiskFault* find_disk_fault(std::vector<DiskFault>& faults, DiskFault::Action action, const FileCall& call,
                           bool is_trigger) {
  for (DiskFault& active : faults) {
    const Fault& fault = active.fault;
    if (active.action != action || !is_made_by(call, fault.target) ||
        (fault.lasts && Clock::now() > active.since + *fault.lasts))
      continue;
    // The call of a `file` trigger meets its fault, whatever kind of call it is.
    const bool is_for_any_call = action != DiskFault::Action::shorten;
    if ((is_trigger && is_for_any_call && !active.was_felt && fault.when.file) ||
        active.applies_to(active, call))
      return &active;
  }
  return nullptr;
}

bool is_on_path(const FileCall& call, const std::string& glob) {
  if (glob == all_checkpoints) return call.is_on_checkpoints;
  return path_matches(glob, call.path) || (!call.destination.empty() && path_matches(glob, call.destination));
}

}  // namespace derail
