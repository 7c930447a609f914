// Faults of the disk under a task. They only say what is wrong with it; the supervisor applies that to each
// file call.
#include <fmt/core.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "derail/inject/kinds.h"

namespace derail {

bool DiskFault::afflicts(const FileCall& call, bool is_trigger) const {
  if (kind == Kind::held || Clock::now() > until) return false;
  if (is_trigger && !was_felt && fault.when.file) return true;
  if (call.op == FileOp::read || (!path_matches(fault.path, call.path) &&
                                  (call.destination.empty() || !path_matches(fault.path, call.destination))))
    return false;
  if (kind == Kind::slow) return true;
  if (kind == Kind::full) return call.op == FileOp::write || call.op == FileOp::mkdir;
  return (call.op == FileOp::write || call.op == FileOp::sync) && (fault.lasts || !was_felt);
}

namespace faults {
namespace {

DiskFault trouble(const Fault& fault, DiskFault::Kind kind, int error = 0) {
  return {kind, fault, error, fault.lasts ? Clock::now() + *fault.lasts : Clock::time_point::max()};
}

std::string for_how_long(const Fault& fault) {
  return fault.lasts ? "for " + format_duration(*fault.lasts) : "until the task ends";
}

}  // namespace

FaultResult io_error(const Fault& fault, const FaultContext& site) {
  site.trouble_disk(trouble(fault, DiskFault::Kind::error, fault.error));
  const std::string name = strerrorname_np(fault.error);
  return {0, fault.lasts ? fmt::format("{} {}", name, for_how_long(fault)) : name};
}

FaultResult disk_full(const Fault& fault, const FaultContext& site) {
  site.trouble_disk(trouble(fault, DiskFault::Kind::full, ENOSPC));
  return {0, for_how_long(fault)};
}

FaultResult slow_disk(const Fault& fault, const FaultContext& site) {
  site.trouble_disk(trouble(fault, DiskFault::Kind::slow));
  return {0, fmt::format("{} more per call, {}", format_duration(fault.by), for_how_long(fault))};
}

FaultResult hold(const Fault& fault, const FaultContext& site) {
  site.trouble_disk(trouble(fault, DiskFault::Kind::held));
  return {0, "its calls on the checkpoints wait until the rest of the job is stuck"};
}

FaultResult power_loss(const Fault& fault, const FaultContext& site) {
  site.cut_power(fault);
  site.victim->signal_all(SIGKILL);
  return {SIGKILL, describe_loss(fault.lose, fault.path)};
}

}  // namespace faults
}  // namespace derail
