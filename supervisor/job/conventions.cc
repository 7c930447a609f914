#include "derail/supervisor/job/conventions.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "derail/core/text.h"

namespace derail {
namespace {

std::string master_of(const ClusterLayout& cluster) {
  return fmt::format("{}:{}", cluster.host_of(0), cluster.master_port);
}

// How many of the ranks below `end` are on the task's node.
std::string ranks_on_its_node(const ClusterLayout& cluster, const TaskInfo& task, int64_t end) {
  if (cluster.has_separate_gpus) return end > task.rank ? "1" : "0";
  const std::vector<std::string>& nodes = cluster.nodes;
  return std::to_string(nodes.empty() ? end
                                      : std::count(nodes.begin(), nodes.begin() + end, nodes.at(task.rank)));
}

// The nodes count in the order of their first ranks.
std::pair<int64_t, int64_t> node_rank_and_count(const ClusterLayout& cluster, const TaskInfo& task) {
  if (cluster.has_separate_gpus) return {task.rank, cluster.world_size};
  if (cluster.nodes.empty()) return {0, 1};
  std::map<std::string, int64_t> ranks;
  for (int64_t rank = 0; rank < cluster.world_size; ++rank)
    ranks.try_emplace(cluster.nodes.at(rank), ranks.size());
  return {ranks.contains(cluster.nodes.at(task.rank)) ? ranks.at(cluster.nodes.at(task.rank)) : 0,
          ranks.size()};
}

void torch(const ClusterLayout& cluster, const TaskInfo& task, Environment& environment) {
  environment["WORLD_SIZE"] = std::to_string(cluster.world_size);
  environment["LOCAL_WORLD_SIZE"] = ranks_on_its_node(cluster, task, cluster.world_size);
  environment["RANK"] = std::to_string(task.rank);
  environment["LOCAL_RANK"] = ranks_on_its_node(cluster, task, task.rank);
  const auto [node_rank, nodes] = node_rank_and_count(cluster, task);
  environment["GROUP_RANK"] = environment["NODE_RANK"] = std::to_string(node_rank);
  environment["GROUP_WORLD_SIZE"] = std::to_string(nodes);
  environment["MASTER_ADDR"] = cluster.host_of(0);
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
    addresses.push_back(fmt::format("\"{}\"", cluster.address_of(other.rank)));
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
    (other.service ? servers : trainers).push_back(cluster.address_of(other.rank));
  environment["PADDLE_TRAINERS_NUM"] = std::to_string(trainers.size());
  environment["PADDLE_TRAINER_ENDPOINTS"] = join(trainers, ",");
  environment["PADDLE_CURRENT_ENDPOINT"] = cluster.address_of(task.rank);
  environment["POD_IP"] = cluster.host_of(task.rank);
  if (!task.service) {
    environment["PADDLE_TRAINER_ID"] = std::to_string(task.rank);
    environment["PADDLE_RANK_IN_NODE"] = ranks_on_its_node(cluster, task, task.rank);
  }
  if (servers.empty()) {
    environment["PADDLE_MASTER"] = master_of(cluster);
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
  environment["PADDLE_GLOO_HTTP_ENDPOINT"] = master_of(cluster);
  environment["PADDLE_PORT"] = std::to_string(cluster.ports[task.rank]);
}

// JAX has no variable of its own for the rank, and takes it from a scheduler that it recognises.
void jax(const ClusterLayout& cluster, const TaskInfo& task, Environment& environment) {
  environment["JAX_COORDINATOR_ADDRESS"] = environment["JAX_COORDINATOR_BIND_ADDRESS"] = master_of(cluster);
  environment["SLURM_JOB_ID"] = "0";
  environment["SLURM_JOB_NAME"] = "interactive";  // Lightning then does not take this for a real Slurm job.
  environment["SLURM_STEP_NODELIST"] = "localhost";
  environment["SLURM_NTASKS"] = std::to_string(cluster.world_size);
  environment["SLURM_PROCID"] = std::to_string(task.rank);
  environment["SLURM_LOCALID"] = ranks_on_its_node(cluster, task, task.rank);
}

// Each task is a node, and torchrun takes its flags from these.
void kubeflow(const ClusterLayout& cluster, const TaskInfo& task, Environment& environment) {
  environment["PET_NNODES"] = std::to_string(cluster.world_size);
  environment["PET_NODE_RANK"] = std::to_string(task.rank);
  environment["PET_MASTER_ADDR"] = cluster.host_of(0);
  environment["PET_MASTER_PORT"] = std::to_string(cluster.master_port);
}

}  // namespace

std::string ClusterLayout::host_of(int rank) const {
  return rank < std::ssize(hosts) ? hosts[rank] : "127.0.0.1";
}

std::string ClusterLayout::address_of(int rank) const {
  return fmt::format("{}:{}", host_of(rank), ports.at(rank));
}

void apply_convention(Convention convention, const ClusterLayout& cluster, const TaskInfo& task,
                      Environment& environment) {
  constexpr std::array functions = {torch, tensorflow, paddle, jax, kubeflow};
  functions.at(static_cast<size_t>(convention))(cluster, task, environment);
}

}  // namespace derail
