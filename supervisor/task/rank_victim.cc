#include "derail/supervisor/task/rank_victim.h"

#include <algorithm>
#include <csignal>

#include "derail/core/ranges.h"
#include "derail/supervisor/process/workload.h"

namespace derail {

pid_t RankVictim::find(Tracer& tracer, ProcessTreeId tree, int rank) {
  std::vector<pid_t> members = tracer.members(tree);
  std::erase_if(members, [&](pid_t pid) { return tracer.own_rank(pid) != rank; });
  return find_workload(tracer, members);
}

bool RankVictim::is_there() const {
  const std::vector<pid_t> members = tracer_.members(run_.tree);
  return contains(members, process_) && tracer_.birth_of(process_) == birth_;
}

void RankVictim::signal_workload(int signal) {
  if (is_there()) kill(process_, signal);
}

void RankVictim::signal_all(int signal) {
  if (!is_there()) return;
  std::set<pid_t> line = {process_};
  for (const pid_t pid : tracer_.members(run_.tree)) {
    // The first rank may have started the others.
    const std::optional<int> rank = tracer_.own_rank(pid);
    if (line.contains(tracer_.parent_of(pid)) && (!rank || rank == tracer_.own_rank(process_)))
      line.insert(pid);
  }
  for (const pid_t pid : line) kill(pid, signal);
}

}  // namespace derail
