// A stream of frames as it comes from another node, and each frame as a batch of messages and as a packet
// between tasks.

#include <array>

#include "derail/core/error.h"
#include "derail/core/frames.h"
#include "derail/core/local_socket.h"
#include "derail/inject/kinds.h"
#include "derail/inject/network/switch.h"
#include "derail/supervisor/remote/messages.h"
#include "harness.h"

namespace derail::fuzz {
namespace {

// The first byte says which fault begins or ends before it.
void pass(Switch& network, std::string_view frame) {
  if (frame.empty()) return;
  const int fault = frame[0] & 3;
  if (fault < 3 && (frame[0] & 4) != 0) network.remove(fault, 0);
  if (fault < 3 && (frame[0] & 8) != 0) {
    FaultContext context;
    context.add_network_fault = [&](const NetworkFault& effect) { network.add({fault, 0, {1, 2}, effect}); };
    constexpr std::array kinds = {"partition", "delay", "reset"};
    find_fault_kind(kinds[fault])->fire({.by = Duration(1)}, context);
  }
  network.take(std::string(frame.substr(1)));
  network.send_due();
}

}  // namespace

void try_input(std::string_view input) {
  auto ends = make_socket_pair();
  // No more than a socket holds, since nothing reads yet.
  write_all(ends.second.get(), input.substr(0, 65536), "a socket");
  ends.second.reset();

  const auto send = [](int rank, std::string_view frame) {
    const auto packet = read_packet(frame);
    require(packet && packet->flow.to == rank, "a packet goes to the task that it is addressed to");
  };
  Switch network({send, [](const Switch::Rule&, const Flow&) {}}, 0);
  FrameReader reader(std::move(ends.first));
  while (const auto frame = reader.next()) {
    pass(network, *frame);
    try {
      decode_message<std::vector<from_agent::Message>>(*frame);
    } catch (const Error&) {
      continue;
    }
  }
}

}  // namespace derail::fuzz
