// A stream of frames as it comes from another node, and each frame as a packet between tasks.
#include <sys/socket.h>

#include <array>

#include "derail/core/error.h"
#include "derail/inject/kinds.h"
#include "derail/inject/network/switch.h"
#include "derail/supervisor/remote/frames.h"
#include "harness.h"

namespace derail::fuzz {
namespace {

// The frame's node says which fault begins or ends before it.
void pass(Switch& network, const NodeFrame& frame) {
  const int fault = frame.node & 3;
  if (fault < 3 && (frame.node & 4) != 0) network.remove(fault, 0);
  if (fault < 3 && (frame.node & 8) != 0) {
    FaultContext context;
    context.trouble_network = [&](const NetworkFault& effect) { network.add({fault, 0, {1, 2}, effect}); };
    constexpr std::array kinds = {"partition", "delay", "reset"};
    find_fault_kind(kinds[fault])->fire({.by = Duration(1)}, context);
  }
  network.take(frame.bytes);
  network.send_due();
}

}  // namespace

void try_input(std::string_view input) {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), "make a socket");
  const ScopedFd reader(ends[0]);
  // No more than a socket holds, since nothing reads yet.
  write_all(ScopedFd(ends[1]).get(), input.substr(0, 65536), "a socket");

  const auto send = [](int rank, std::string_view frame) {
    const auto packet = read_packet(frame);
    require(packet && packet->flow.to == rank, "a packet goes to the task that it is addressed to");
  };
  Switch network({send, [](const Switch::Rule&, const Flow&) {}}, 0);
  FrameSocket socket(reader.get());
  for (bool is_open = true; is_open;)
    is_open = socket.receive([&](const NodeFrame& frame) { pass(network, frame); });
}

}  // namespace derail::fuzz
