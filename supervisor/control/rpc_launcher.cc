#include "derail/supervisor/control/rpc_launcher.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "derail/core/local_socket.h"
#include "derail/supervisor/job/sockets.h"
#include "derail/supervisor/sandbox/cleanup_process.h"

namespace derail {

Path control_program() {
  const Path beside = programs_folder() / "derail-control";
  return is_present(beside) ? beside : beside.filename();
}

RpcLauncher::RpcLauncher(const Path& root) : root_(root) {
  remove_tree(control_socket(root));
  socket_ = listen_at(control_socket(root), SOCK_STREAM);
}

// The server ends by itself, within a second of losing the supervisor.
RpcLauncher::~RpcLauncher() {
  if (server_ > 0) TEMP_FAILURE_RETRY(waitpid(server_, nullptr, 0));
}

void RpcLauncher::serve_until_readable(int other) {
  if (!socket_) return;
  std::array<pollfd, 2> watched = {{{other, POLLIN, 0}, {socket_.get(), POLLIN, 0}}};
  TEMP_FAILURE_RETRY(poll(watched.data(), watched.size(), -1));
  if (watched[1].revents == 0) return;
  const Path program = control_program();
  server_ = fork();
  if (server_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(dup(socket_.get()), gateway_descriptor);
    detach_helper("control", std::array{gateway_descriptor});
    execlp(program.c_str(), program.c_str(), "serve", supervisor_socket(root_).c_str(), nullptr);
    _exit(127);
  }
  socket_.reset();
}

}  // namespace derail
