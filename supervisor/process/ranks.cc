// The part of the Tracer that knows which rank a process is, under a launcher within a task.
#include <algorithm>

#include "derail/supervisor/process/proc.h"
#include "derail/supervisor/process/tcp_sockets.h"
#include "derail/supervisor/process/tracer.h"
#include "derail/supervisor/process/workload.h"

namespace derail {
namespace {

// As every member of a process group does, and no worker of a data loader.
bool listens_on_a_port(pid_t process) {
  const std::vector<int> descriptors = proc::descriptors(process);
  return std::ranges::any_of(
      descriptors, [&](int fd) { return tcp_socket_of(process, fd).value_or(TcpSocket()).is_listening; });
}

bool is_spawned_by_multiprocessing(pid_t process) {
  return proc::command_line(process).find("from multiprocessing.spawn import") != std::string::npos;
}

}  // namespace

std::optional<int> Tracer::own_rank(pid_t thread) {
  const auto found = processes_.find(process_of(thread));
  if (found == processes_.end()) return std::nullopt;
  Process& process = found->second;
  if (!process.own_rank) process.own_rank.emplace(proc::own_rank(thread));
  if (!*process.own_rank && process.is_spawned && listens_on_a_port(found->first)) {
    // torch.multiprocessing.spawn starts its ranks in order, and tells each its rank through a pipe.
    for (int rank = 0; const auto& [birth, pid] : trees_.at(process.tree)) {
      Process& sibling = processes_.at(pid);
      if (sibling.parent == process.parent && sibling.is_spawned && listens_on_a_port(pid))
        sibling.own_rank.emplace(rank++);
    }
  }
  return process.own_rank.value_or(std::nullopt);
}

bool Tracer::is_first_of_its_rank(pid_t process) {
  const std::optional<int> rank = own_rank(process);
  return rank && rank != own_rank(parent_of(process));
}

bool Tracer::may_become_a_rank(pid_t process) const {
  return processes_.contains(process) && processes_.at(process).is_spawned;
}

bool Tracer::is_a_loader(pid_t process) {
  const pid_t parent = parent_of(process);
  if (!tracing_ || !processes_.contains(parent) || placeholders_.contains(process)) return false;
  const std::string program = proc::program(process);
  return (!processes_.at(process).has_run_a_program || is_spawned_by_multiprocessing(process)) &&
         program == proc::program(parent) && !is_a_shell(program) && !is_first_of_its_rank(process);
}

void Tracer::find_ranks_at_exec(pid_t pid) {
  Process& process = processes_.at(pid);
  process.own_rank.reset();
  process.is_spawned = false;
  const pid_t parent = process.parent;
  // srun or mpirun has started a launcher on each node, and those start the ranks.
  if (proc::variable(pid, "LOCAL_WORLD_SIZE") && own_rank(pid) && own_rank(parent) &&
      !proc::variable(parent, "LOCAL_RANK") && proc::program(parent) == proc::program(pid)) {
    for (pid_t launcher = parent; own_rank(launcher); launcher = parent_of(launcher))
      processes_.at(launcher).own_rank.emplace(std::nullopt);
  }
  if (!processes_.contains(parent) || proc::program(parent) != proc::program(pid) || own_rank(parent)) return;
  const std::optional<int> rank = own_rank(pid);
  if (!rank) {
    process.is_spawned =
        is_spawned_by_multiprocessing(pid) && proc::variable(pid, "DERAIL_WORLD_SIZE") == "1";
    return;
  }
  // Lightning's first process starts the others from 1 on, and only then sets its own variables.
  const std::vector<pid_t> tree = members(process.tree);
  if (proc::variable(pid, "LOCAL_RANK") == "1" && !proc::variable(pid, "RANK") &&
      std::ranges::none_of(
          tree, [&](pid_t other) { return other != pid && parent_of(other) == parent && own_rank(other); }))
    processes_.at(parent).own_rank.emplace(*rank - 1);
}

}  // namespace derail
