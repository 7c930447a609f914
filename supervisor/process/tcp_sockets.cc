#include "derail/supervisor/process/tcp_sockets.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <fstream>

#include "derail/supervisor/process/proc.h"
#include "derail/supervisor/process/tracee.h"

namespace derail {
namespace {

TcpSocket ask_socket(int socket) {
  sockaddr_in6 address{};  // An IPv4 address has its port at the same place.
  socklen_t size = sizeof(address);
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  tcp_info info{};  // Asking for SO_ERROR would take the error from the job.
  size = sizeof(info);
  getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
  return {ntohs(address.sin6_port), info.tcpi_state == TCP_LISTEN, info.tcpi_state == TCP_CLOSE};
}

// The table has the sockets that listen or are connected.
TcpSocket find_in_table(const Path& table, ino_t wanted) {
  std::ifstream rows(table);
  for (std::string row; std::getline(rows, row);) {
    unsigned port = 0;
    unsigned state = 0;
    uint64_t inode = 0;
    const int count =
        std::sscanf(row.c_str(), "%*s %*[^:]:%x %*s %x %*s %*s %*s %*s %*s %" SCNu64, &port, &state, &inode);
    if (count == 3 && inode == wanted) return {static_cast<int>(port), state == TCP_LISTEN};
  }
  return {};
}

}  // namespace

std::optional<TcpSocket> tcp_socket_of(pid_t process, int fd) {
  const Path link = descriptor_link(process, fd);
  std::array<char, 32> name{};
  getxattr(link.c_str(), "system.sockprotoname", name.data(), name.size() - 1);
  const std::string_view protocol = name.data();
  if (protocol != "TCP" && protocol != "TCPv6") return std::nullopt;
  if (const ScopedFd copy = proc::borrow_descriptor(process, fd)) return ask_socket(copy.get());
  // Containers deny that, and Linux before 5.6 lacks it. This way takes milliseconds.
  struct stat status {};
  if (stat(link.c_str(), &status) != 0) return std::nullopt;
  return find_in_table(proc::path(process, protocol == "TCP" ? "net/tcp" : "net/tcp6"), status.st_ino);
}

}  // namespace derail
