#include "derail/supervisor/intercept/bucket_endpoint.h"

#include <algorithm>

#include <arpa/inet.h>
#include <fmt/core.h>
#include <unistd.h>

#include "derail/core/error.h"
#include "derail/core/local_socket.h"
#include "derail/supervisor/job/sockets.h"
#include "derail/supervisor/process/tcp_sockets.h"
#include "derail/supervisor/stack/python_frames.h"

namespace derail {
namespace {

// The port is at the same place in an IPv6 address, as Java uses one for IPv4 too.
int port_of(const sockaddr_in6& address) {
  return address.sin6_family == AF_INET || address.sin6_family == AF_INET6 ? ntohs(address.sin6_port) : 0;
}

int own_port_of(pid_t process, int fd) { return tcp_socket_of(process, fd).value_or(TcpSocket()).port; }

}  // namespace

BucketEndpoint::BucketEndpoint(const Workspace& workspace, int server, EventLoop& loop, Listener listener)
    : loop_(loop), listener_(std::move(listener)) {
  remove_tree(bucket_socket(workspace.root()));
  socket_ = listen_at(bucket_socket(workspace.root()), SOCK_STREAM);
  watch_ = loop.on_readable(socket_.get(), [this] { accept_connections(); });

  const ScopedFd port(
      checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket"));
  const sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  checked(bind(port.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)),
          "open the S3 endpoint");
  checked(listen(port.get(), SOMAXCONN), "open the S3 endpoint");
  port_ = own_port_of(getpid(), port.get());
  if (!send_message(server, "p", port.get())) throw Error("derail-s3 has ended");
}

void BucketEndpoint::add_variables(Environment& environment) const {
  std::erase_if(environment, [](const auto& variable) {
    const std::string& name = variable.first;
    const auto is_for_access = [&](const char* word) { return name.find(word) != std::string::npos; };
    return name.starts_with("FSSPEC_S3") ||
           (name.starts_with("AWS_") &&
            std::ranges::any_of(std::array{"KEY", "TOKEN", "PROFILE", "CREDENTIAL", "ROLE", "ENDPOINT"},
                                is_for_access));
  });
  const std::string url = fmt::format("http://127.0.0.1:{}", port_);
  for (const char* name : {"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "S3_ENDPOINT_URL"})
    environment[name] = url;
  environment["AWS_ACCESS_KEY_ID"] = "derail";
  environment["AWS_SECRET_ACCESS_KEY"] = "derail-dummy-key";
  environment["AWS_EC2_METADATA_DISABLED"] = "true";
  environment["AWS_CONFIG_FILE"] = environment["AWS_SHARED_CREDENTIALS_FILE"] = "/dev/null";
  for (const char* name : {"AWS_REGION", "AWS_DEFAULT_REGION"}) environment.try_emplace(name, "us-east-1");
  if (!environment.contains("http_proxy") && !environment.contains("HTTP_PROXY") &&
      !environment.contains("all_proxy") && !environment.contains("ALL_PROXY"))
    return;
  const std::string others =
      environment.contains("no_proxy") ? environment["no_proxy"] : environment["NO_PROXY"];
  environment["no_proxy"] = environment["NO_PROXY"] = others.empty()  ? "127.0.0.1"
                                                      : others == "*" ? others
                                                                      : "127.0.0.1," + others;
}

bool BucketEndpoint::note_connect(const DecodedCall& call, pid_t process) {
  ports_.erase({process, call.fd});
  sockaddr_in6 address{};
  read_memory(call.thread, call.address, &address, std::min<size_t>(call.length, sizeof(address)));
  if (port_of(address) != port_) return false;
  const int client_port = ports_[{process, call.fd}] = own_port_of(process, call.fd);
  has_lost_a_client_ =
      has_lost_a_client_ || (client_port == 0 && is_present(descriptor_link(call.thread, call.fd)));
  descriptors_.insert(call.fd);
  senders_[client_port] = {process, call.thread, call.fd, thread_pointer_of(call.thread)};
  return true;
}

// A fork may go on with its parent's connection, under the same file descriptor.
void BucketEndpoint::note_send(const DecodedCall& call, pid_t process) {
  if (!descriptors_.contains(call.fd)) return;
  const auto [port, is_new] = ports_.try_emplace({process, call.fd});
  auto sender = senders_.find(port->second);
  if (is_new || (port->second != 0 && sender->second.process != process)) {
    sender = senders_.find(own_port_of(process, call.fd));
    port->second = sender != senders_.end() ? sender->first : 0;
  }
  if (port->second != 0 && sender->second.thread != call.thread)
    sender->second = {process, call.thread, call.fd, thread_pointer_of(call.thread)};
}

// Someone else may have got the port since.
bool BucketEndpoint::is_the_jobs(int client_port) const {
  const auto sender = senders_.find(client_port);
  return sender != senders_.end() && own_port_of(sender->second.process, sender->second.fd) == client_port;
}

void BucketEndpoint::accept_connections() {
  while (ScopedFd stream{accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
    const int number = ++count_;
    server_ = peer_process(stream.get());
    Connection& connection =
        connections_.emplace(number, Connection{FrameReader(std::move(stream))}).first->second;
    connection.watch =
        loop_.on_readable(connection.stream.descriptor(), [this, number] { read_from(number); });
  }
}

void BucketEndpoint::read_from(int number) {
  Connection& connection = connections_.at(number);
  if (!connection.stream.fill()) return static_cast<void>(connections_.erase(number));
  const std::optional<std::string_view> message = connection.stream.take();
  if (!message) return;
  if (connection.client_port != 0)
    return listener_(number, senders_.at(connection.client_port), decode_message<s3::Intent>(*message));
  const int port = decode_message<s3::Hello>(*message).client_port;
  if (is_the_jobs(port)) connection.client_port = port;
  send_frame(connection.stream.descriptor(), encode_message(connection.client_port != 0));
}

s3::Effect BucketEndpoint::carry_out(int connection, const s3::Decision& decision) {
  reply(connection, decision);
  const auto open = connections_.find(connection);
  auto effect = open != connections_.end() ? open->second.stream.next_message<s3::Effect>() : std::nullopt;
  if (!effect) throw Error("derail-s3 has ended amid a request");
  return std::move(*effect);
}

void BucketEndpoint::reply(int connection, const s3::Decision& decision) {
  if (const auto open = connections_.find(connection); open != connections_.end())
    send_frame(open->second.stream.descriptor(), encode_message(decision));
}

}  // namespace derail
