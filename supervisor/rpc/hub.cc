#include <fcntl.h>
#include <grpcpp/server_builder.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <deque>
#include <thread>

#include "derail/core/error.h"
#include "derail/core/frames.h"
#include "derail/core/text.h"
#include "derail/supervisor/control/rpc_launcher.h"
#include "derail/supervisor/job/environment.h"
#include "derail/supervisor/process/spawn.h"
#include "derail/supervisor/remote/messages.h"
#include "derail/supervisor/rpc/agent_credentials.h"
#include "derail/supervisor/rpc/agents.grpc.pb.h"
#include "derail/supervisor/rpc/transport.h"

namespace derail::rpc {
namespace {

constexpr Duration time_to_leave = std::chrono::seconds(10);

// Without a bound, so that the coordinator never waits for an agent that is waiting for it.
class Queue {
 public:
  void push(std::shared_ptr<const agents::Parcel> parcel) {
    const std::lock_guard lock(mutex_);
    if (is_open_) parcels_.push_back(std::move(parcel));
    changed_.notify_one();
  }

  // Null once it has been told to stop.
  std::shared_ptr<const agents::Parcel> pop(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    is_open_ = changed_.wait(lock, stop, [&] { return !parcels_.empty(); });
    if (!is_open_) return nullptr;
    auto parcel = std::move(parcels_.front());
    parcels_.pop_front();
    return parcel;
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::shared_ptr<const agents::Parcel>> parcels_;
  bool is_open_ = true;
};

class HubService final : public agents::Hub::Service {
 public:
  HubService(Path folder, int count) : credentials_folder_(std::move(folder)), queues_(count) {}

  grpc::Status Join(grpc::ServerContext* /*context*/,
                    grpc::ServerReaderWriter<agents::Parcel, agents::Parcel>* stream) override {
    const int node = joined_++;
    if (node >= std::ssize(queues_))
      return {grpc::StatusCode::RESOURCE_EXHAUSTED, "the run has all its agents"};
    if (is_complete()) unlink((credentials_folder_ / "key.pem").c_str());
    {
      const std::jthread writer([&](const std::stop_token& stop) {
        while (const auto parcel = queues_[node].pop(stop)) stream->Write(*parcel);
      });
      for (agents::Parcel parcel; stream->Read(&parcel);) pass_up(hub::FromAgent{node, parcel.frame()});
      pass_up(hub::AgentGone{node});
    }
    return grpc::Status::OK;
  }

  bool is_complete() const { return joined_ >= std::ssize(queues_); }

  void pass_up(const hub::Report& report) {
    const std::lock_guard lock(mutex_);
    send_frame(helper_socket_descriptor, encode_message(report));
  }

  void pass_down(hub::ForAgents message) {
    auto parcel = std::make_shared<agents::Parcel>();
    parcel->set_frame(std::move(message.bytes));
    if (message.node) return queues_.at(*message.node).push(parcel);
    for (Queue& queue : queues_) queue.push(parcel);
  }

 private:
  Path credentials_folder_;
  std::vector<Queue> queues_;
  std::atomic<int> joined_ = 0;
  std::mutex mutex_;
};

std::unique_ptr<grpc::Server> start_server(HubService& service, AgentCredentials& credentials) {
  grpc::SslServerCredentialsOptions options(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = credentials.certificate;
  options.pem_key_cert_pairs = {{credentials.key, credentials.certificate}};
  const std::string host = credentials.hosts.size() == 1 ? credentials.hosts[0] : "0.0.0.0";
  auto server = grpc::ServerBuilder()
                    .AddListeningPort(host + ":0", grpc::SslServerCredentials(options), &credentials.port)
                    .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, in_milliseconds(between_keepalives))
                    .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, in_milliseconds(hub_keepalive_timeout))
                    .AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0)
                    .AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0)
                    .SetMaxReceiveMessageSize(-1)
                    .RegisterService(&service)
                    .BuildAndStart();
  if (!server) throw Error("cannot listen for agents on " + host);
  return server;
}

// The launcher is forked while this process still has one thread, and waits until the credentials are there.
class Launcher {
 public:
  Launcher(const Command& command, Path log) : log_(std::move(log)) {
    Pipe gate = make_pipe();
    const ScopedFd output = open_file(log_, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    Launch launch{command, own_environment(), ".", output.get()};
    getrlimit(RLIMIT_NOFILE, &launch.descriptor_limit);
    launch.confine = [&](bool) {
      close_other_descriptors(std::array{gate.reader.get()});
      if (char sign = 0; read(gate.reader.get(), &sign, 1) != 1) _exit(127);
    };
    pid_ = spawn(launch, [](pid_t) { return false; });
    handle_.reset(static_cast<int>(checked(syscall(SYS_pidfd_open, pid_, 0), "watch the launcher")));
    gate_ = std::move(gate.writer);
  }

  // It may be waiting for a node that is gone.
  ~Launcher() {
    gate_.reset();
    for (const int signal : {0, SIGTERM, SIGKILL}) {
      kill(pid_, signal);
      if (pollfd ended{handle_.get(), POLLIN, 0}; poll(&ended, 1, in_milliseconds(time_to_leave)) > 0) break;
    }
    waitpid(pid_, nullptr, WNOHANG);
  }

  void start() const { write_all(gate_.get(), "!", "a pipe"); }
  int descriptor() const { return handle_.get(); }  // Readable once it has ended.

  std::string last_output() const {
    const std::string text = try_read_file(log_).value_or("");
    return std::string(trim(std::string_view(text).substr(text.size() - std::min<size_t>(text.size(), 600))));
  }

 private:
  Path log_;
  pid_t pid_ = 0;
  ScopedFd handle_;
  ScopedFd gate_;
};

}  // namespace

void serve_as_hub(const Path& credentials_folder, int count, std::vector<std::string> launcher_command) {
  FrameReader coordinator{ScopedFd(helper_socket_descriptor)};
  HubService service(credentials_folder, count);
  try {
    launcher_command.insert(launcher_command.end(),
                            {programs_folder() / "derail", "agent", credentials_folder});
    const Launcher launcher(launcher_command, credentials_folder.native() + ".log");
    raise_descriptor_limit();
    AgentCredentials credentials = make_credentials();
    const std::unique_ptr<grpc::Server> server = start_server(service, credentials);
    write_credentials(credentials, credentials_folder);
    launcher.start();

    std::array<pollfd, 2> watched = {
        {{helper_socket_descriptor, POLLIN, 0}, {launcher.descriptor(), POLLIN, 0}}};
    while (TEMP_FAILURE_RETRY(poll(watched.data(), watched.size(), -1)) > 0) {
      if (watched[1].revents != 0 && !service.is_complete()) {
        std::string words = launcher.last_output();
        std::replace(words.begin(), words.end(), '\n', ' ');
        service.pass_up(hub::Failure{"the launcher ended before all agents had joined: " + words});
      }
      if (watched[1].revents != 0) watched[1].fd = -1;
      if (watched[0].revents != 0 && !coordinator.fill()) break;
      while (const auto payload = coordinator.take())
        service.pass_down(decode_message<hub::ForAgents>(*payload));
    }
    server->Shutdown(std::chrono::system_clock::now());
  } catch (const Error& error) {
    service.pass_up(hub::Failure{error.what()});
  }
  remove_tree(credentials_folder);
}

}  // namespace derail::rpc
