#include "derail/supervisor/local/worker_links.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "derail/core/bytes.h"
#include "derail/core/error.h"
#include "derail/core/local_socket.h"
#include "derail/core/text.h"

namespace derail {
namespace {

constexpr int messages_per_turn = 64;
constexpr int messages_per_drain = 10000;  // More than a socket holds.

}  // namespace

WorkerLinks::WorkerLinks(EventLoop& loop, const Path& socket, Listener listener)
    : loop_(loop), listener_(std::move(listener)) {
  remove_tree(socket);
  socket_ = listen_at(socket, SOCK_SEQPACKET);
  watch_ = loop_.on_readable(socket_.get(), [this] { accept_links(); });
}

void WorkerLinks::accept_links() {
  while (true) {
    ScopedFd socket(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket && (errno == EAGAIN || errno == ECONNABORTED)) return;
    checked(socket.get(), "accept a worker's connection");
    const auto link = links_.insert(links_.end(), {std::move(socket)});
    link->process = peer_process(link->socket.get());
    link->watch = loop_.on_readable(link->socket.get(), [this, link] { serve(link, messages_per_turn); });
  }
}

void WorkerLinks::serve(Links::iterator link, int most_messages) {
  std::array<char, protocol::max_message_bytes> buffer;
  for (int count = 0; count < most_messages; ++count) {
    const ssize_t size = receive_message(link->socket.get(), buffer);
    if (size < 0 && errno == EAGAIN) return;
    if (size < 0 && errno == ECONNRESET) continue;  // It died with an answer unread. Its messages follow.
    if (size > 0 && handle(*link, {buffer.data(), static_cast<size_t>(size)})) continue;
    links_.erase(link);
    return;
  }
}

bool WorkerLinks::handle(Link& link, std::string_view packet) const {
  protocol::Message message;
  if (packet.size() < sizeof(message)) return false;
  std::memcpy(&message, packet.data(), sizeof(message));
  const std::string_view text = packet.substr(sizeof(message));
  if (message.protocol_version != protocol::version) return false;
  if (link.tree != Tracer::no_tree) {
    const protocol::Answer answer = listener_.on_message(link.tree, link.process, message, text);
    if (message.awaits_answer != 0) send_message(link.socket.get(), bytes_of(answer));
    return true;
  }
  if (message.topic >= protocol::Topic::watched_step) {
    std::string_view rest = text;
    const auto take_word = [&rest] {
      const std::string_view word = rest.substr(0, rest.find(' '));
      rest.remove_prefix(std::min(rest.size(), word.size() + 1));
      return word;
    };
    const auto attempt = static_cast<int>(parse_integer(take_word()).value_or(-1));
    const Attempt who{std::string(take_word()), attempt};
    return send_message(link.socket.get(),
                        bytes_of(listener_.on_lone_message(who, link.process, message, rest)));
  }
  if (message.topic != protocol::Topic::hello) return false;
  const auto welcome = listener_.on_hello({std::string(text), static_cast<int>(message.number)}, link.process,
                                          message.awaits_answer == protocol::accepts_a_rank);
  if (!welcome) return false;
  link.tree = welcome->tree;
  const int64_t argument = welcome->losses | (int64_t{welcome->own_rank.value_or(-1) + 1} << 32);
  return send_message(link.socket.get(), bytes_of(protocol::Answer{.argument = argument}), welcome->segment);
}

void WorkerLinks::drain(ProcessTreeId tree) {
  for (auto link = links_.begin(); link != links_.end();) {
    if (const auto current = link++; current->tree == tree) serve(current, messages_per_drain);
  }
}

}  // namespace derail
