#include "derail/supervisor/rpc/health.h"

#include <map>
#include <mutex>

#include "derail/core/error.h"
#include "derail/supervisor/job/sockets.h"
#include "derail/supervisor/rpc/channel.h"

namespace derail {

const char* name_of(Health health) {
  constexpr std::array names = {"up", "unavailable", "restarted", "deadline exceeded", "invalid name"};
  return names.at(static_cast<size_t>(health));
}

struct PeerHealth::State {
  std::unique_ptr<v1::Control::Stub> stub;
  std::mutex mutex;
  std::map<std::string, int> attempts;
};

PeerHealth::PeerHealth(const Path& socket) : state_(std::make_unique<State>()) {
  const char* own = std::getenv(control_variable);
  if (socket.empty() && own == nullptr) throw Error("peers can be checked only under derail");
  state_->stub = v1::Control::NewStub(rpc::connect(socket.empty() ? own : socket));
  // The server starts with its first client. That time must not count against a peer.
  grpc::ClientContext context;
  v1::CheckPeerReply reply;
  state_->stub->CheckPeer(&context, {}, &reply);
}

PeerHealth::~PeerHealth() = default;

Health PeerHealth::check(const std::string& task, std::optional<Duration> timeout) {
  v1::CheckPeerRequest request;
  request.set_task(task);
  std::unique_lock lock(state_->mutex);
  if (state_->attempts.contains(task)) request.set_known_attempt(state_->attempts[task]);
  lock.unlock();

  grpc::ClientContext context;
  if (timeout > Duration::zero()) context.set_deadline(std::chrono::system_clock::now() + *timeout);
  v1::CheckPeerReply reply;
  const grpc::StatusCode code = state_->stub->CheckPeer(&context, request, &reply).error_code();
  lock.lock();
  switch (code) {
    case grpc::StatusCode::OK:
      state_->attempts[task] = reply.attempt();
      return Health::up;
    case grpc::StatusCode::FAILED_PRECONDITION:
      state_->attempts.erase(task);
      return Health::restarted;
    case grpc::StatusCode::DEADLINE_EXCEEDED:
      return Health::deadline_exceeded;
    case grpc::StatusCode::INVALID_ARGUMENT:
      return Health::invalid_name;
    default:
      return Health::unavailable;
  }
}

}  // namespace derail
