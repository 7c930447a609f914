#include "derail/supervisor/job/outer_launcher.h"

#include <algorithm>

#include "derail/core/glob.h"
#include "derail/core/text.h"

namespace derail {
namespace {

constexpr std::string_view of_schedulers =
    "SLURM_PROCID SLURM_LOCALID SLURM_NODEID SLURM_GTIDS SLURM_TASK_PID SLURM_NTASKS SLURM_NTASKS_PER_NODE "
    "SLURM_NPROCS SLURM_STEP_NODELIST SLURM_STEP_NUM_* SLURM_STEP_TASKS_PER_NODE "
    "OMPI_COMM_WORLD_* OMPI_UNIVERSE_SIZE OMPI_MCA_orte_*_uri OMPI_MCA_ess* "
    "PMI_* PMIX_RANK PMIX_NAMESPACE PMIX_ID PMIX_SERVER_* MPI_LOCALRANKID MPI_LOCALNRANKS MV2_COMM_WORLD_* "
    "JSM_NAMESPACE_* PALS_RANKID PALS_LOCAL_RANKID FLUX_TASK_* TORCHELASTIC_*";

// A user may also set these by hand, for a job of one process or one that starts its own ranks.
constexpr std::string_view of_pytorch =
    "RANK LOCAL_RANK GROUP_RANK NODE_RANK ROLE_RANK ROLE_NAME WORLD_SIZE LOCAL_WORLD_SIZE GROUP_WORLD_SIZE "
    "ROLE_WORLD_SIZE MASTER_ADDR MASTER_PORT";
constexpr std::string_view of_paddle =
    "PADDLE_TRAINER_* PADDLE_TRAINERS_NUM PADDLE_CURRENT_ENDPOINT PADDLE_RANK_IN_NODE PADDLE_MASTER "
    "PADDLE_GLOBAL_* PADDLE_LOCAL_*";

}  // namespace

void forget_outer_rank(Environment& environment, const Job& job) {
  std::vector<std::string> kept = job.inherited.value_or(std::vector<std::string>());
  for (const Role& role : job.roles) {
    // It takes its count of tasks from these.
    if (join(role.command, " ").find("srun ") != std::string::npos)
      kept.insert(kept.end(), {"SLURM_NTASKS", "SLURM_NTASKS_PER_NODE", "SLURM_NPROCS"});
  }
  const auto is_several = [&](const char* name) {
    return environment.contains(name) && environment.at(name) != "1";
  };
  std::vector<std::string_view> lists = {of_schedulers};
  const bool has_rank = environment.contains("RANK") || environment.contains("LOCAL_RANK");
  if (environment.contains("TORCHELASTIC_RUN_ID") || (has_rank && is_several("WORLD_SIZE")))
    lists.push_back(of_pytorch);
  if (is_several("PADDLE_TRAINERS_NUM")) lists.push_back(of_paddle);
  if (environment.contains("TF_CONFIG") &&
      environment.at("TF_CONFIG").find("\"cluster\"") != std::string::npos)
    lists.emplace_back("TF_CONFIG");
  for (const std::string_view list : lists) {
    for (const std::string_view glob : split(list, ' ')) {
      std::erase_if(environment, [&, pattern = std::string(glob)](const auto& variable) {
        return glob_matches(pattern, variable.first) && std::ranges::count(kept, variable.first) == 0;
      });
    }
  }
}

}  // namespace derail
