#include "derail/scenarios/engine/job_processes.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "derail/core/signals.h"
#include "derail/core/text.h"

namespace derail {

JobProcesses processes_in(const History& clean_run) {
  using By = HandlerInstalled::By;
  JobProcesses processes;
  std::map<int, int> ranks;  // With the process that was the last to have each.
  for (const auto start : clean_run.all<RankStarted>()) ranks[start->rank] = start->pid;
  std::set<int> pids;
  for (const auto& [rank, pid] : ranks) {
    processes.ranks.push_back(rank);
    pids.insert(pid);
  }
  for (const auto loader : clean_run.all<LoaderSeen>()) {
    const std::string target = loader->rank ? fmt::format("rank-{}", *loader->rank) : loader->who.task;
    processes.with_loader = std::max(processes.with_loader.value_or(""), target);
  }
  // Without a rank 0, the process that starts the others trains too.
  const bool has_a_launcher = ranks.contains(0);
  for (const auto handler : clean_run.all<HandlerInstalled>()) {
    processes.runs_python = processes.runs_python || handler->by == By::python_itself;
    // A shell catches the others for purposes of its own.
    if (handler->by == By::shell && (handler->signal == SIGUSR1 || handler->signal == SIGUSR2))
      processes.script_signals.insert(handler->signal);
    if (handler->by == By::shell || handler->by == By::python_itself) continue;
    if (handler->rank || pids.contains(handler->pid) || (handler->by == By::workload && !has_a_launcher))
      processes.signals.insert(handler->signal);
  }
  return processes;
}

void add_facts_of_processes(const JobProcesses& processes, JobProfile& profile) {
  std::vector<std::string> names;
  for (const int rank : processes.ranks) names.push_back(fmt::format("rank-{}", rank));
  if (processes.with_loader) names.emplace_back("forked workers, such as a loader's");
  if (!names.empty())
    profile.facts.push_back({"processes", join_ranges(names), "the job starts them itself"});
  std::set<std::string> signals;
  for (const auto* list : {&processes.signals, &processes.script_signals}) {
    for (const int signal : *list) signals.insert(signal_name(signal));
  }
  if (!signals.empty())
    profile.facts.push_back(
        {"signals", join({signals.begin(), signals.end()}), "the job sets handlers for them"});
}

std::vector<JobProcesses::Lines> lines_in(const History& run, const JobProcesses& processes) {
  std::map<int, JobProcesses::Lines> by_rank;
  for (const auto result : run.all<LinesRun>()) {
    const bool is_launched = std::ranges::count(processes.ranks, result->rank) > 0;
    JobProcesses::Lines& known = by_rank[result->rank];
    if (result->lines.size() > known.lines.size())
      known = {is_launched ? fmt::format("rank-{}", result->rank) : result->who.task, result->lines};
  }
  std::vector<JobProcesses::Lines> found;
  if (!by_rank.empty()) found.push_back(by_rank.begin()->second);
  if (by_rank.size() > 1) found.push_back(by_rank.rbegin()->second);
  return found;
}

}  // namespace derail
