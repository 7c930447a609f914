// What can be done to a job, and when. None of it depends on timing, so that a seed means the same schedules
// in every campaign.
#pragma once

#include "derail/scenarios/chaos/chaos.h"
#include "derail/scenarios/engine/job_processes.h"
#include "derail/scenarios/engine/timeline.h"

namespace derail {

struct FaultSpace {
  struct WeightedFault {
    std::string kind;
    std::string family;
    bool ends_attempt = false;  // Otherwise it heals by itself, and soon.
    int weight = 0;
  };
  struct Call {
    FileTrigger trigger;
    int count = 0;  // In a clean run.
  };

  std::vector<WeightedFault> faults;
  std::map<std::string, std::string> left_out;
  std::vector<TaskInfo> tasks;
  std::vector<int64_t> steps;
  std::vector<Call> calls;  // On the checkpoints.
  std::vector<std::string> checkpoints;
  std::vector<Fault>
      own;  // The scenario's own corrupt, nan and bit-flip faults, which are not drawn otherwise.
  std::optional<int64_t> after_two_saves;
  bool has_library = false;
  bool announces_saves = false;
  JobProcesses processes;
  std::optional<Deployment> deployment;

  void leave_out(const std::string& family_or_kind, const std::string& reason);
};

FaultSpace make_fault_space(const Scenario& file, const Timeline& clean_run, const PathNormalizer& normalizer,
                            const ChaosOptions& options, const JobProcesses& processes = {});

}  // namespace derail
