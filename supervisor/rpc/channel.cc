#include "derail/supervisor/rpc/channel.h"

#include <grpcpp/create_channel_posix.h>
#include <sys/socket.h>

#include <csignal>

#include "derail/core/error.h"
#include "derail/core/local_socket.h"

namespace derail::rpc {
namespace {

Duration duration(double seconds) {
  if (!(seconds >= 0 && seconds < 1e8)) throw InputError("a time is out of range");
  return from_seconds(seconds);
}

// The first key that the message has no field for. Without it the fault would be another one: with no `file`,
// it would fire at once.
const char* key_without_field(const Fault& fault) {
  const Fault usual;
  if (fault.when.file) return "file";
  if (fault.error != usual.error) return "error";
  if (fault.lose != usual.lose) return "lose";
  if (fault.patience != usual.patience) return "patience";
  if (fault.last) return "last";
  if (fault.reverse) return "reverse";
  if (!fault.buffer.empty()) return "buffer";
  if (fault.index) return "index";
  return fault.bit ? "bit" : nullptr;
}

}  // namespace

// By descriptor, so that gRPC neither resolves a name nor looks for a proxy.
std::shared_ptr<grpc::Channel> connect(const Path& socket) {
  ScopedFd connection = connect_to(socket, SOCK_STREAM);
  set_nonblocking(connection.get());
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  return grpc::CreateCustomInsecureChannelFromFd("derail", connection.release(), arguments);
}

v1::Fault to_message(const Fault& fault) {
  if (const char* key = key_without_field(fault))
    throw InputError(std::string("a fault with `") + key +
                     "` cannot be added to a running job; put it in a scenario file");
  v1::Fault message;
  const Trigger& when = fault.when;
  message.set_kind(fault.kind);
  message.set_target(fault.target);
  if (when.step) message.set_step(*when.step);
  if (when.epoch) message.set_epoch(*when.epoch);
  if (when.point) message.set_point(*when.point);
  if (when.output) message.set_output(*when.output);
  if (when.after) message.set_after(seconds_in(*when.after));
  if (when.attempt) message.set_attempt(*when.attempt);
  message.set_nth(when.nth);
  message.set_delay(seconds_in(when.delay));
  message.set_times(fault.times);
  message.set_signal(fault.signal);
  message.set_code(fault.code);
  if (fault.lasts) message.set_lasts(seconds_in(*fault.lasts));
  if (fault.grace) message.set_grace(seconds_in(*fault.grace));
  message.set_by(seconds_in(fault.by));
  message.set_headroom(fault.headroom);
  message.set_path(fault.path);
  message.set_how(static_cast<v1::Fault::How>(fault.how));
  for (const std::string& peer : fault.peers) message.add_peers(peer);
  message.set_direction(static_cast<v1::Fault::Direction>(fault.direction));
  message.set_jitter(seconds_in(fault.jitter));
  return message;
}

Fault from_message(const v1::Fault& message) {
  if (message.signal() < 0 || message.signal() >= NSIG || !v1::Fault::How_IsValid(message.how()) ||
      !v1::Fault::Direction_IsValid(message.direction()))
    throw InputError("a value is out of range");
  Fault fault{.kind = message.kind(),
              .target = message.target(),
              .signal = message.signal(),
              .headroom = message.headroom(),
              .path = message.path(),
              .how = static_cast<Corruption>(message.how()),
              .peers = {message.peers().begin(), message.peers().end()},
              .direction = static_cast<Direction>(message.direction()),
              .jitter = duration(message.jitter())};
  Trigger& when = fault.when;
  if (message.has_step()) when.step = message.step();
  if (message.has_epoch()) when.epoch = message.epoch();
  if (message.has_point()) when.point = message.point();
  if (message.has_output()) when.output = message.output();
  if (message.has_after()) when.after = duration(message.after());
  if (message.has_attempt()) when.attempt = message.attempt();
  if (message.has_nth()) when.nth = message.nth();
  when.delay = duration(message.delay());
  if (message.has_times()) fault.times = message.times();
  if (message.has_code()) fault.code = message.code();
  if (message.has_lasts()) fault.lasts = duration(message.lasts());
  if (message.has_grace()) fault.grace = duration(message.grace());
  if (message.has_by()) fault.by = duration(message.by());
  return fault;
}

}  // namespace derail::rpc
