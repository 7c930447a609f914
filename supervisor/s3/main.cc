// derail-s3 BUCKETS STAGING SOCKET serves a job's buckets, with a thread for each connection (protocol.h).
#include <arpa/inet.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "derail/core/local_socket.h"
#include "derail/core/paths.h"
#include "derail/supervisor/s3/operations.h"

namespace derail::s3 {
namespace {

void serve_client(ScopedFd socket, int client_port, const BucketStore& store, const Path& supervisor_socket) {
  try {
    HttpConnection client(std::move(socket));
    std::optional<Request> request = client.next_request();
    FrameReader supervisor(connect_to(supervisor_socket, SOCK_STREAM));
    if (!request || !send_frame(supervisor.descriptor(), encode_message(Hello{client_port})) ||
        supervisor.next_message<bool>() != true)
      return;
    for (; request; request = client.next_request()) {
      Exchange exchange{store, client, supervisor, std::move(*request)};
      Response response = answer(exchange);
      response.headers["Date"] = http_date(wall_time());
      if (!client.send(response)) return;
    }
  } catch (const std::exception&) {
    // The client has gone, or is to lose its connection.
  }
}

[[noreturn]] void serve(const BucketStore& store, const Path& supervisor_socket) {
  ScopedFd listener;
  std::array<char, 1> ignored{};
  receive_message(STDIN_FILENO, ignored, &listener);
  std::array<pollfd, 2> watched = {{{STDIN_FILENO, POLLIN, 0}, {listener.get(), POLLIN, 0}}};
  while (listener && TEMP_FAILURE_RETRY(poll(watched.data(), watched.size(), -1)) > 0 &&
         watched[0].revents == 0) {
    sockaddr_in peer{};
    socklen_t size = sizeof(peer);
    ScopedFd socket(accept4(listener.get(), reinterpret_cast<sockaddr*>(&peer), &size, SOCK_CLOEXEC));
    if (socket && peer.sin_addr.s_addr == htonl(INADDR_LOOPBACK))
      std::thread(serve_client, std::move(socket), ntohs(peer.sin_port), std::cref(store), supervisor_socket)
          .detach();
  }
  _exit(0);
}

}  // namespace
}  // namespace derail::s3

int main(int count, char** arguments) {
  if (count != 4) {
    fmt::print(stderr, "derail-s3 is run by derail, to serve a job's buckets\n");
    return 2;
  }
  // It ends after the job, which may save when it is interrupted.
  setsid();
  for (const int signal : {SIGPIPE, SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_IGN);
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
  derail::s3::serve({arguments[1], arguments[2]}, arguments[3]);
}
