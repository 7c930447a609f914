#include "derail/inject/network/peers.h"

#include <algorithm>

#include "derail/core/text.h"

namespace derail {

std::set<int> peers_of(const Fault& fault, const TaskInfo& target, const std::vector<TaskInfo>& tasks) {
  const auto is_target = [&](const TaskInfo& task) { return is_named_by(task, fault.target); };
  const bool names_all = std::all_of(tasks.begin(), tasks.end(), is_target);
  std::set<int> peers;
  for (const TaskInfo& task : tasks) {
    const bool is_peer = fault.peers.empty()
                             ? names_all || !is_target(task)
                             : std::any_of(fault.peers.begin(), fault.peers.end(),
                                           [&](const auto& name) { return is_named_by(task, name); });
    if (is_peer && task.rank != target.rank) peers.insert(task.rank);
  }
  return peers;
}

std::string describe_peers(const Fault& fault) {
  std::string text = fault.direction == Direction::in    ? " from "
                     : fault.direction == Direction::out ? " to "
                                                         : " with ";
  text += fault.peers.empty() ? "the others" : join(fault.peers);
  return fault.lasts ? text + ", for " + format_duration(*fault.lasts) : text;
}

}  // namespace derail
