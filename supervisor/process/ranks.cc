// The part of the Tracer that knows which rank a process is, under a launcher within a task.
#include <sys/socket.h>

#include <algorithm>

#include "derail/supervisor/process/proc.h"
#include "derail/supervisor/process/tracer.h"

namespace derail {
namespace {

// As every member of a process group does, and no worker of a data loader.
bool listens_on_a_port(pid_t process) {
  const std::vector<int> descriptors = proc::descriptors(process);
  return std::ranges::any_of(descriptors, [&](int fd) {
    std::error_code error;
    if (!std::filesystem::is_socket(proc::path(process, "fd/" + std::to_string(fd)), error)) return false;
    const ScopedFd socket = proc::borrow_descriptor(process, fd);
    const auto option = [&](int name) {
      int value = 0;
      socklen_t size = sizeof(value);
      return getsockopt(socket.get(), SOL_SOCKET, name, &value, &size) == 0 ? value : 0;
    };
    return option(SO_ACCEPTCONN) != 0 && option(SO_DOMAIN) != AF_UNIX;
  });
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

void Tracer::find_ranks_at_exec(pid_t pid) {
  Process& process = processes_.at(pid);
  process.own_rank.reset();
  process.is_spawned = false;
  const pid_t parent = process.parent;
  if (!processes_.contains(parent) || proc::program(parent) != proc::program(pid) || own_rank(parent)) return;
  const std::optional<int> rank = own_rank(pid);
  if (!rank) {
    process.is_spawned =
        proc::command_line(pid).find("from multiprocessing.spawn import") != std::string::npos &&
        proc::variable(pid, "DERAIL_WORLD_SIZE") == "1";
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
