#include "derail/supervisor/rpc/channel.h"

#include <grpcpp/create_channel_posix.h>
#include <sys/socket.h>

#include <algorithm>

#include "derail/core/local_socket.h"
#include "derail/core/text.h"

namespace derail::rpc {

// By file descriptor, so that gRPC neither resolves a name nor looks for a proxy.
std::shared_ptr<grpc::Channel> connect(const Path& socket) {
  ScopedFd connection = connect_to(socket, SOCK_STREAM);
  set_nonblocking(connection.get());
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  return grpc::CreateCustomInsecureChannelFromFd("derail", connection.release(), arguments);
}

Job job_of(const v1::StatusReply& status) {
  Job job;
  for (const auto& task : status.tasks()) {
    auto role = std::ranges::find_if(job.roles, [&](const Role& one) { return one.name == task.role(); });
    if (role == job.roles.end()) role = job.roles.insert(role, {task.role(), 0});
    // A test may have added a task, and left a gap before its number.
    const int64_t index = parse_integer(task.name().substr(task.role().size() + 1)).value_or(0);
    role->count = std::max(role->count, static_cast<int>(index) + 1);
  }
  return job;
}

}  // namespace derail::rpc
