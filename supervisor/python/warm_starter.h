// Lets a fork of a warm interpreter run in place of a Python that the job has just executed. It does not
// matter who started that one: the supervisor, a script or a launcher.
//
// Invariant: within a run, an interpreter serves one attempt, and each rank of it once. So a wrapper's own
// retry starts cold, and never gets the hash seed of the process that it takes over from.
#pragma once

#include "derail/supervisor/process/filter.h"
#include "derail/supervisor/process/tracer.h"
#include "derail/supervisor/python/programs.h"

namespace derail {

struct WarmPlan {
  struct Offer {
    const PythonProgram* program = nullptr;
    int attempt = 0;
    std::vector<Path> sockets;  // Of interpreters, which take turns.
  };
  std::vector<Offer> offers;
};

class WarmStarter {
 public:
  // A fork starts the hook in that folder by itself. It is empty if there is none, or if it watches the
  // state.
  WarmStarter(const WarmPlan& plan, Tracer& tracer, Path hook_for_faults)
      : plan_(plan), tracer_(tracer), hook_for_faults_(std::move(hook_for_faults)) {}

  // For a process that is stopped at the end of its exec. False if it is to go on by itself.
  bool on_exec(pid_t process, int attempt, const std::vector<const Filter*>& filters);

 private:
  const WarmPlan& plan_;
  Tracer& tracer_;
  Path hook_for_faults_;
  std::map<const WarmPlan::Offer*, std::set<std::pair<ProcessTreeId, std::optional<int>>>> served_;
};

}  // namespace derail
