#include "derail/supervisor/task/conventions.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "derail/core/text.h"

namespace derail {
namespace {

constexpr const char* host = "127.0.0.1";

std::string address(int port) { return fmt::format("{}:{}", host, port); }

void torch(const ClusterLayout& cluster, const TaskInfo& task, Environment& environment) {
  environment["WORLD_SIZE"] = environment["LOCAL_WORLD_SIZE"] = std::to_string(cluster.world_size);
  environment["RANK"] = environment["LOCAL_RANK"] = std::to_string(task.rank);
  environment["MASTER_ADDR"] = host;
  environment["MASTER_PORT"] = std::to_string(cluster.master_port);
  environment.erase("TORCHELASTIC_USE_AGENT_STORE");  // Rank 0 has to host the store.
  // As under torchrun: otherwise every rank starts a thread per core.
  if (cluster.world_size > 1) environment.try_emplace("OMP_NUM_THREADS", "1");
}

void tensorflow(const ClusterLayout& cluster, const TaskInfo& task, Environment& environment) {
  const auto type_of = [](const TaskInfo& one) -> std::string {
    if (one.role == "evaluator" || one.role == "ps") return one.role;
    return one.chief ? "chief" : one.service ? "ps" : "worker";
  };
  std::map<std::string, std::vector<std::string>> jobs;
  size_t index = 0;
  for (const TaskInfo& other : cluster.tasks) {
    std::vector<std::string>& addresses = jobs[type_of(other)];
    if (other.rank == task.rank) index = addresses.size();
    addresses.push_back(fmt::format("\"{}\"", address(cluster.ports[other.rank])));
  }
  std::vector<std::string> entries;
  entries.reserve(jobs.size());
  for (const auto& [type, addresses] : jobs)
    entries.push_back(fmt::format("\"{}\": [{}]", type, join(addresses)));
  environment["TF_CONFIG"] =
      fmt::format(R"({{"cluster": {{{}}}, "task": {{"type": "{}", "index": {}}}, "rpc_layer": "grpc"}})",
                  join(entries), type_of(task), index);
}

// With services it is a parameter-server job, and otherwise a collective one.
void paddle(const ClusterLayout& cluster, const TaskInfo& task, Environment& environment) {
  std::vector<std::string> trainers;
  std::vector<std::string> servers;
  for (const TaskInfo& other : cluster.tasks)
    (other.service ? servers : trainers).push_back(address(cluster.ports[other.rank]));
  environment["PADDLE_TRAINERS_NUM"] = std::to_string(trainers.size());
  environment["PADDLE_TRAINER_ENDPOINTS"] = join(trainers, ",");
  environment["PADDLE_CURRENT_ENDPOINT"] = address(cluster.ports[task.rank]);
  environment["POD_IP"] = host;
  if (!task.service)
    environment["PADDLE_TRAINER_ID"] = environment["PADDLE_RANK_IN_NODE"] = std::to_string(task.rank);
  if (servers.empty()) {
    environment["PADDLE_MASTER"] = address(cluster.master_port);
    // As under Paddle's launcher. Left to choose on a machine without a GPU, it makes no process group.
    if (access("/dev/nvidiactl", F_OK) != 0 && access("/dev/kfd", F_OK) != 0)
      environment.try_emplace("PADDLE_DISTRI_BACKEND", "gloo");

    return;
  }
  environment["TRAINING_ROLE"] = environment["PADDLE_ROLE"] = task.service ? "PSERVER" : "TRAINER";
  environment["PADDLE_PSERVERS_IP_PORT_LIST"] = join(servers, ",");
  // As under Paddle's launcher. Without these its barriers do nothing, and a trainer may start from zeros.
  environment["PADDLE_WITH_GLOO"] = "1";
  environment["PADDLE_GLOO_RENDEZVOUS"] = "3";
  environment["PADDLE_GLOO_HTTP_ENDPOINT"] = address(cluster.master_port);
  environment["PADDLE_PORT"] = std::to_string(cluster.ports[task.rank]);
}

// JAX has no variable of its own for the rank, and takes it from a scheduler that it recognises.
void jax(const ClusterLayout& cluster, const TaskInfo& task, Environment& environment) {
  environment["JAX_COORDINATOR_ADDRESS"] = environment["JAX_COORDINATOR_BIND_ADDRESS"] =
      address(cluster.master_port);
  environment["SLURM_JOB_ID"] = "0";
  environment["SLURM_STEP_NODELIST"] = "localhost";
  environment["SLURM_NTASKS"] = std::to_string(cluster.world_size);
  environment["SLURM_PROCID"] = environment["SLURM_LOCALID"] = std::to_string(task.rank);
}

}  // namespace

void apply_convention(Convention convention, const ClusterLayout& cluster, const TaskInfo& task,
                      Environment& environment) {
  constexpr std::array functions = {torch, tensorflow, paddle, jax};
  functions.at(static_cast<size_t>(convention))(cluster, task, environment);
}

}  // namespace derail
