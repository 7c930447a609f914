#include "derail/supervisor/task/process_victim.h"

#include <algorithm>
#include <csignal>

#include "derail/supervisor/process/proc.h"
#include "derail/supervisor/process/workload.h"

namespace derail {
namespace {

// The first rank may have started the others, so it is the parent of the last.
std::vector<pid_t> find_launcher(Tracer& tracer, std::vector<pid_t> members) {
  std::erase_if(members, [&](pid_t pid) { return !tracer.is_first_of_its_rank(pid); });
  const pid_t parent = members.empty() ? 0 : tracer.parent_of(members.back());
  return tracer.tree_of(parent) != Tracer::no_tree ? std::vector{parent} : std::vector<pid_t>();
}

bool is_srun(pid_t process) { return proc::status(process).value_or(proc::Status{}).name == "srun"; }

}  // namespace

pid_t find_rank(Tracer& tracer, ProcessTreeId tree, int rank) {
  std::vector<pid_t> members = tracer.members(tree);
  std::erase_if(members, [&](pid_t pid) { return tracer.own_rank(pid) != rank; });
  return find_workload(tracer, members);
}

pid_t find_trainer(Tracer& tracer, const TaskRun& run, std::optional<int> rank) {
  if (rank) return find_rank(tracer, run.tree, *rank);
  std::vector<pid_t> members = tracer.members(run.tree);
  if (std::ranges::any_of(members, [&](pid_t pid) { return tracer.own_rank(pid) == 0; })) return 0;
  return std::erase_if(members, is_srun) > 0 ? find_workload(tracer, members) : run.workload();
}

std::vector<pid_t> find_processes(Tracer& tracer, const TaskRun& run, ProcessChoice choice,
                                  std::optional<int> rank) {
  std::vector<pid_t> members = tracer.members(run.tree);
  if (choice == ProcessChoice::first) return {run.pid};
  if (choice == ProcessChoice::launcher) return find_launcher(tracer, members);
  std::erase_if(members, [&](pid_t pid) {
    if (choice == ProcessChoice::srun) return !is_srun(pid);
    return (rank && tracer.own_rank(pid) != rank) ||
           (choice == ProcessChoice::loader && !tracer.is_a_loader(pid));
  });
  if (choice == ProcessChoice::loader && !members.empty()) return {members.back()};
  return members;
}

ProcessVictim::ProcessVictim(TaskRun& run, Tracer& tracer, const std::vector<pid_t>& processes,
                             bool is_a_rank)
    : run_(run), tracer_(tracer), is_a_rank_(is_a_rank) {
  for (const pid_t pid : processes) births_[pid] = tracer.birth_of(pid);
}

std::vector<pid_t> ProcessVictim::living() const {
  std::vector<pid_t> members = tracer_.members(run_.tree);
  std::erase_if(
      members, [&](pid_t pid) { return !births_.contains(pid) || births_.at(pid) != tracer_.birth_of(pid); });
  return members;
}

pid_t ProcessVictim::process() const {
  const std::vector<pid_t> processes = living();
  return processes.empty() ? 0 : processes[0];
}

void ProcessVictim::signal_workload(int signal) {
  for (const pid_t pid : living()) kill(pid, signal);
}

void ProcessVictim::signal_all(int signal) {
  const pid_t first = process();
  if (!is_a_rank_ || first == 0) return signal_workload(signal);
  std::set<pid_t> line = {first};
  for (const pid_t pid : tracer_.members(run_.tree)) {
    // The first rank may have started the others.
    const std::optional<int> rank = tracer_.own_rank(pid);
    if (line.contains(tracer_.parent_of(pid)) && (!rank || rank == tracer_.own_rank(first))) line.insert(pid);
  }
  for (const pid_t pid : line) kill(pid, signal);
}

}  // namespace derail
