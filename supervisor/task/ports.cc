#include "derail/supervisor/task/ports.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <random>

#include "derail/core/error.h"

namespace derail {
namespace {

constexpr int first_port = 10000;
constexpr int port_count = 19000;  // Up to just below the ports that frameworks use by default.

template <typename Address>
ScopedFd try_bind(int family, const Address& address) {
  ScopedFd fd(checked(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket"));
  return bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0 ? std::move(fd)
                                                                                           : ScopedFd();
}

}  // namespace

ReservedPort::ReservedPort() {
  static unsigned next = std::random_device()();
  for (int tries = 0; tries < port_count; ++tries) {
    number_ = first_port + static_cast<int>(next++ % port_count);
    // The claim is a name in the abstract namespace: nothing listens there, and it goes with its owner.
    sockaddr_un name{AF_UNIX, {}};
    fmt::format_to(name.sun_path + 1, "derail-port-{}", number_);
    claim_ = try_bind(AF_UNIX, name);
    if (claim_ && try_bind(AF_INET, sockaddr_in{AF_INET, htons(number_), {htonl(INADDR_ANY)}, {}})) return;
  }
  throw Error("there is no free port");
}

}  // namespace derail
