#include "derail/supervisor/remote/transport_process.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "derail/core/error.h"
#include "derail/supervisor/control/rpc_launcher.h"
#include "derail/supervisor/process/spawn.h"
#include "derail/supervisor/remote/frames.h"
#include "derail/supervisor/sandbox/cleanup_process.h"

namespace derail {

TransportProcess::TransportProcess(const Command& arguments, int lifeline) {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket");
  socket_.reset(ends[0]);
  const ScopedFd far_end(ends[1]);
  Command command = {control_program()};
  command.insert(command.end(), arguments.begin(), arguments.end());
  const std::vector<char*> words = pointers_to(command);
  pid_ = checked(fork(), "start a process");
  if (pid_ != 0) return;
  const int kept = fcntl(lifeline, F_DUPFD, transport_descriptor + 1);
  dup2(dup(far_end.get()), transport_descriptor);
  detach_helper("carrier", std::array{transport_descriptor, kept});
  execvp(words[0], words.data());
  _exit(127);
}

TransportProcess::~TransportProcess() {
  shutdown(socket_.get(), SHUT_RDWR);  // Also for the copies that forks of this process hold.
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

}  // namespace derail
