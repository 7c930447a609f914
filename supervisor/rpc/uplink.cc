#include <arpa/inet.h>
#include <fmt/core.h>
#include <grpcpp/create_channel.h>
#include <unistd.h>

#include <thread>

#include "derail/core/frames.h"
#include "derail/supervisor/control/rpc_launcher.h"
#include "derail/supervisor/rpc/agent_credentials.h"
#include "derail/supervisor/rpc/agents.grpc.pb.h"
#include "derail/supervisor/rpc/transport.h"

namespace derail::rpc {
namespace {

// Nothing is sent. Empty if there is no route.
std::string own_address_towards(const std::string& host) {
  const ScopedFd probe(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{AF_INET, htons(1), {inet_addr(host.c_str())}, {}};
  socklen_t size = sizeof(address);
  auto* plain = reinterpret_cast<sockaddr*>(&address);
  if (connect(probe.get(), plain, size) < 0 || getsockname(probe.get(), plain, &size) < 0) return "";
  std::array<char, INET_ADDRSTRLEN> text{};
  return inet_ntop(AF_INET, &address.sin_addr, text.data(), text.size());
}

std::shared_ptr<grpc::Channel> try_host(const AgentCredentials& credentials, const std::string& host,
                                        Duration patience) {
  grpc::ChannelArguments arguments;
  arguments.SetSslTargetNameOverride(AgentCredentials::certified_name);
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, in_milliseconds(between_keepalives));
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, in_milliseconds(agent_keepalive_timeout));
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  auto channel = grpc::CreateCustomChannel(
      fmt::format("ipv4:{}:{}", host, credentials.port),
      grpc::SslCredentials({credentials.certificate, credentials.key, credentials.certificate}), arguments);
  const auto deadline = std::chrono::system_clock::now() + patience;
  for (auto state = channel->GetState(true); state != GRPC_CHANNEL_READY; state = channel->GetState(true)) {
    if (state == GRPC_CHANNEL_TRANSIENT_FAILURE || !channel->WaitForStateChange(state, deadline))
      return nullptr;
  }
  return channel;
}

[[noreturn]] void relay_frames(const std::shared_ptr<grpc::Channel>& channel,
                               const std::string& own_address) {
  FrameReader agent{ScopedFd(helper_socket_descriptor)};
  grpc::ClientContext context;
  const auto stub = agents::Hub::NewStub(channel);
  const auto stream = stub->Join(&context);
  send_frame(helper_socket_descriptor, own_address);
  std::thread([&] {
    while (auto payload = agent.next()) {
      agents::Parcel parcel;
      parcel.set_frame(std::move(*payload));
      stream->Write(parcel);
    }
    stream->WritesDone();
  }).detach();
  for (agents::Parcel parcel; stream->Read(&parcel);) send_frame(helper_socket_descriptor, parcel.frame());
  _exit(0);  // The other thread may be waiting for the agent, which learns of the end in this way.
}

}  // namespace

void serve_as_uplink(const Path& credentials_folder) {
  const AgentCredentials credentials = read_credentials(credentials_folder);
  // A busy hub gets longer in the second round.
  for (const int seconds : {5, 30}) {
    for (const std::string& host : credentials.hosts) {
      const std::string own = own_address_towards(host);
      if (const auto channel =
              own.empty() ? nullptr : try_host(credentials, host, std::chrono::seconds(seconds)))
        relay_frames(channel, own);
    }
  }
}

}  // namespace derail::rpc
