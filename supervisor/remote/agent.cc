#include "derail/supervisor/remote/agent.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <unistd.h>

#include <array>

#include "derail/core/text.h"
#include "derail/supervisor/control/outer.h"
#include "derail/supervisor/loop/supervisor_process.h"
#include "derail/supervisor/remote/job_spec.h"
#include "derail/supervisor/remote/node_agent.h"
#include "derail/supervisor/remote/transport_process.h"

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

void run_on_this_node(const JobSpec& spec, FrameReader& coordinator) {
  checked(chdir(spec.folder.c_str()), "enter", spec.folder.native());
  Workspace workspace(spec.job, spec.workspace);
  take_environment(spec.environment);
  SupervisorProcess process{{workspace.lifeline(), coordinator.descriptor()}};
  process.body = [&](EventLoop& loop, Recorder& recorder) {
    const RunOptions options = spec.options();
    LocalExecutor executor(spec.job, workspace, options, loop, recorder, find_outer_supervisor());
    NodeAgent(spec.job, workspace.root(), coordinator, executor, loop, recorder).run();
  };
  process.run();
}

}  // namespace

void serve_as_agent(const Path& credentials) {
  TransportProcess uplink({"uplink", credentials});
  FrameReader& coordinator = uplink.socket();
  const auto tell = [&](const from_agent::Message& message) {
    send_frame(coordinator.descriptor(), encode_message(std::vector<from_agent::Message>{message}));
  };
  const std::optional<std::string> address = coordinator.next();
  if (!address) throw Error("cannot reach the coordinator with what is in " + credentials.native());
  const auto order = parse_integer(first_variable_of({"OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}));
  tell(from_agent::Hello{DERAIL_VERSION, node_name(), *address, interface_with(*address), order.value_or(0)});
  const std::optional<std::string> spec = coordinator.next();
  if (!spec) throw Error("the coordinator has turned this agent away, or has gone");
  try {
    run_on_this_node(decode_message<JobSpec>(*spec), coordinator);
  } catch (const std::exception& error) {
    tell(from_agent::Failure{error.what()});
    throw;
  }
}

}  // namespace derail
