#include "derail/supervisor/remote/agent.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <unistd.h>

#include <array>

#include "derail/core/text.h"
#include "derail/supervisor/remote/frames.h"
#include "derail/supervisor/remote/messages.h"
#include "derail/supervisor/remote/transport_process.h"
#include "derail/supervisor/run_job.h"

namespace derail {
namespace {

std::string first_variable_of(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name)) return value;
  }
  return "";
}

std::string node_name() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const std::string name = first_variable_of({"SLURMD_NODENAME"});
  return name.empty() ? host.data() : name;
}

std::string interface_with(const std::string& address) {
  ifaddrs* all = nullptr;
  checked(getifaddrs(&all), "list the network interfaces");
  std::string name;
  for (const ifaddrs* one = all; one != nullptr; one = one->ifa_next) {
    const auto* own = reinterpret_cast<const sockaddr_in*>(one->ifa_addr);
    if (own != nullptr && own->sin_family == AF_INET && own->sin_addr.s_addr == inet_addr(address.c_str()))
      name = one->ifa_name;
  }
  freeifaddrs(all);
  return name;
}

// The launcher's variables describe the agents, and a framework would take them for the job's.
void take_environment(const Environment& environment) {
  Environment wanted = environment;
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HOSTNAME"}) {
    if (const char* own = std::getenv(name)) wanted[name] = own;
  }
  clearenv();
  for (const auto& [name, value] : wanted) setenv(name.c_str(), value.c_str(), 1);
}

}  // namespace

void serve_as_agent(const Path& invitation) {
  const TransportProcess uplink({"uplink", invitation});
  const FrameSocket coordinator(uplink.socket());
  const std::string address = coordinator.receive_one();
  if (address.empty()) throw Error("cannot reach the coordinator with what is in " + invitation.native());
  const auto order = parse_integer(first_variable_of({"OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}));
  const auto say = [&](const Json& message) { coordinator.send(0, pack(Json::array({message}))); };
  say({{"is", "hello"},
       {"version", DERAIL_VERSION},
       {"name", node_name()},
       {"order", order.value_or(0)},
       {"address", address},
       {"interface", interface_with(address)}});
  const std::string bytes = coordinator.receive_one();
  if (bytes.empty()) throw Error("the coordinator has turned this agent away, or has gone");
  try {
    const Json brief = unpack(bytes).at(0);
    const auto job = brief.at("job").get<Job>();
    const std::string folder = brief.at("folder");
    checked(chdir(folder.c_str()), "enter", folder);
    Workspace workspace(job, brief.at("workspace").get<Workspace::Share>());
    take_environment(brief.at("environment"));
    RunOptions options{
        .trace = brief.at("trace"),
        .watched_output = brief.at("watched_output"),
        .stepping_tasks = brief.at("stepping_tasks").get<std::optional<std::set<std::string>>>(),
        .initial_tasks = std::set<std::string>(),
        .watch_reads = brief.at("watch_reads"),
        .coordinator = uplink.socket()};
    run_job(job, workspace, options, {});
  } catch (const std::exception& error) {
    say({{"is", "failure"}, {"text", error.what()}});
    throw;
  }
}

}  // namespace derail
