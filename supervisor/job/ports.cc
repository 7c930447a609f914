#include "derail/supervisor/job/ports.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <random>

#include "derail/core/error.h"
#include "derail/core/local_socket.h"

namespace derail {
namespace {

constexpr int first_port = 10000;
constexpr int port_count = 19000;  // Up to just below the ports that frameworks use by default.

bool is_free(int port) {
  const ScopedFd fd(checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket"));
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_ANY)}, {}};
  return bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
}

}  // namespace

ReservedPort::ReservedPort() {
  static unsigned next = std::random_device()();
  for (int tries = 0; tries < port_count; ++tries) {
    number_ = first_port + static_cast<int>(next++ % port_count);
    claim_ = claim_name(fmt::format("port-{}", number_));
    if (claim_ && is_free(number_)) return;
  }
  throw Error("there is no free port");
}

}  // namespace derail
