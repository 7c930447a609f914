#include "derail/supervisor/intercept/outside_watch.h"

#include <fmt/core.h>
#include <netdb.h>
#include <sys/un.h>

#include <array>

#include "derail/inject/scratch.h"
#include "derail/supervisor/process/tcp_sockets.h"

namespace derail {
namespace {

constexpr size_t most_endpoints = 1000;

// The host and the port of an internet address.
std::optional<std::pair<std::string, int>> endpoint_of(const sockaddr_storage& address) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if ((address.ss_family != AF_INET && address.ss_family != AF_INET6) ||
      getnameinfo(reinterpret_cast<const sockaddr*>(&address), sizeof(address), host.data(), host.size(),
                  port.data(), port.size(), NI_NUMERICHOST | NI_NUMERICSERV) != 0)
    return std::nullopt;
  return std::pair(std::string(host.data()), std::stoi(port.data()));
}

sockaddr_storage address_of(const DecodedCall& call) {
  sockaddr_storage address{};
  read_memory(call.thread, call.address, &address, std::min<size_t>(call.length, sizeof(address) - 1));
  return address;
}

}  // namespace

Path socket_file_of(const DecodedCall& bind) {
  const sockaddr_storage address = address_of(bind);
  return address.ss_family == AF_UNIX ? &reinterpret_cast<const sockaddr_un&>(address).sun_path[0] : "";
}

void OutsideWatch::on_result(const DecodedCall& call, pid_t process, int64_t result) {
  if ((result < 0 && result != -EINPROGRESS) || claimed_.size() + contacted_.size() > most_endpoints) return;
  const std::optional<TcpSocket> socket = tcp_socket_of(process, call.fd);
  if (call.kind == CallKind::listen) {
    if (socket) own_ports_.insert(socket->port);
    return;
  }
  const sockaddr_storage address = address_of(call);
  const auto endpoint = endpoint_of(address);
  if (const auto& local = reinterpret_cast<const sockaddr_un&>(address);
      call.kind == CallKind::bind && address.ss_family == AF_UNIX && local.sun_path[0] == '\0' &&
      local.sun_path[1] != '\0')
    claimed_.insert(fmt::format("the socket @{}", &local.sun_path[1]));
  if (!endpoint || endpoint->second == 0) return;
  if (call.kind == CallKind::bind) {
    own_ports_.insert(endpoint->second);
    claimed_.insert(fmt::format("port {}", endpoint->second));
  } else if (socket && !socket->is_closed) {  // A connect that does not block reports a refusal only later.
    contacted_.insert(*endpoint);
  }
}

OutsideUsed OutsideWatch::summary(const std::set<Path>& written_files) const {
  OutsideUsed used{{claimed_.begin(), claimed_.end()}};
  for (const Path& file : written_files) {
    if (!is_within(file, "/proc") && !is_within(file, "/sys") && !is_bytecode_cache(file.native()))
      used.files.push_back(file);
  }
  for (const auto& [host, port] : contacted_) {
    if (!own_ports_.contains(port)) used.servers.push_back(fmt::format("{} port {}", host, port));
  }
  return used;
}

}  // namespace derail
