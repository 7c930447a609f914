// Talks to a running supervisor. Each call is a connection of its own, so any thread may make one.
#pragma once

#include "derail/core/error.h"
#include "derail/core/frames.h"
#include "derail/supervisor/control/requests.h"

namespace derail {

// The job has ended, or has not begun.
class NoSupervisor : public Error {
 public:
  using Error::Error;
};

// Calls throw NoSupervisor, or an InputError with the supervisor's reason for refusing.
class ControlClient {
 public:
  explicit ControlClient(Path socket) : socket_(std::move(socket)) {}

  // Returns the connection, on which the answer or the stream will come.
  FrameReader send(const requests::Request& request) const;

  // Waits for the answer, and returns its reply if it has one.
  template <typename Request>
  auto ask(const Request& request) const {
    if constexpr (requires { typename Request::Reply; }) {
      return await_answer<typename Request::Reply>(send(request));
    } else {
      await_answer<std::monostate>(send(request));
    }
  }

  // Those that the gRPC server passes on.
  std::vector<TaskStatus> status() const;
  Stalled stacks() const;
  void inject(const Fault& fault) const;
  std::vector<std::string> heal(const std::string& target) const;
  FrameReader events() const { return send(requests::Events{}); }
  FrameReader changes() const { return send(requests::Changes{}); }
  FrameReader when_thawed(const std::string& task) const { return send(requests::WhenThawed{task}); }

 private:
  template <typename Reply>
  static Reply await_answer(FrameReader connection) {
    auto answer = connection.next_message<requests::Answer<Reply>>();
    if (!answer) throw NoSupervisor("the job has ended");
    if (const auto* refusal = std::get_if<requests::Refusal>(&*answer)) throw InputError(refusal->reason);
    return std::get<0>(std::move(*answer));
  }

  Path socket_;
};

}  // namespace derail
