// The TCP sockets of a traced process.
#pragma once

#include <sys/types.h>

#include <optional>

namespace derail {

struct TcpSocket {
  int port = 0;  // Its own. 0 if it has none, or if that could not be read.
  bool is_listening = false;
  bool is_closed = false;  // As after a refused connect. False if that could not be read.
};

// Nothing if the file descriptor is not a TCP socket.
std::optional<TcpSocket> tcp_socket_of(pid_t process, int fd);

}  // namespace derail
