// Messages on a stream socket, each to or from one node. The programs that carry them across the network
// look no further.
#pragma once

#include <functional>

#include "derail/core/descriptor.h"

namespace derail {

inline constexpr int transport_descriptor = 3;  // Where such a program finds its socket.
inline constexpr int every_node = -1;

// From the hub, a frame without bytes says that the node is gone, and one from `every_node` is an error's
// text.
struct NodeFrame {
  int node = 0;
  std::string bytes;
};

class FrameSocket {
 public:
  explicit FrameSocket(int socket) : socket_(socket) {}

  int descriptor() const { return socket_; }

  // Waits for room. False if the peer is gone.
  bool send(int node, std::string_view bytes) const;

  // Waits for bytes, and passes on the frames that they complete. False at the end of the stream.
  bool receive(const std::function<void(NodeFrame)>& on_frame);

  // Reads no byte beyond it. Empty at the end of the stream.
  std::string receive_one() const;

 private:
  int socket_;
  std::string received_;
};

}  // namespace derail
