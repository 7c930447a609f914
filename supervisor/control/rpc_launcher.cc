#include "derail/supervisor/control/rpc_launcher.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "derail/core/local_socket.h"
#include "derail/supervisor/job/sockets.h"
#include "derail/supervisor/process/spawn.h"

namespace derail {

void execute_control_program(std::vector<std::string> arguments, int socket, int lifeline) {
  const Path beside = programs_folder() / "derail-control";
  arguments.insert(arguments.begin(), is_present(beside) ? beside : beside.filename());
  fcntl(lifeline, F_DUPFD, helper_socket_descriptor + 1);
  dup2(fcntl(socket, F_DUPFD_CLOEXEC, helper_socket_descriptor + 1), helper_socket_descriptor);
  execvp(arguments[0].c_str(), pointers_to(arguments).data());
  _exit(127);
}

RpcLauncher::RpcLauncher(const Path& root) : root_(root) {
  remove_tree(control_socket(root));
  socket_ = listen_at(control_socket(root), SOCK_STREAM);
}

void RpcLauncher::serve_until_readable(int other) {
  if (!socket_) return;
  std::array<pollfd, 2> watched = {{{other, POLLIN, 0}, {socket_.get(), POLLIN, 0}}};
  TEMP_FAILURE_RETRY(poll(watched.data(), watched.size(), -1));
  if (watched[1].revents == 0) return;
  server_ = ChildProcess({"control", {socket_.get()}}, [this, parent = getpid()] {
    die_with_parent(parent);
    execute_control_program({"serve", supervisor_socket(root_)}, socket_.get());
  });
  socket_.reset();
}

}  // namespace derail
