#include "derail/supervisor/remote/frames.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <vector>

#include "derail/core/bytes.h"
#include "derail/core/error.h"
#include "derail/core/local_socket.h"

namespace derail {
namespace {

struct Header {
  int32_t node;
  uint32_t size;
};

}  // namespace

bool FrameSocket::send(int node, std::string_view bytes) const {
  const Header header{node, static_cast<uint32_t>(bytes.size())};
  try {
    send_all(socket_, bytes_of(header).append(bytes));
    return true;
  } catch (const SystemError&) {
    return false;
  }
}

bool FrameSocket::receive(const std::function<void(NodeFrame)>& on_frame) {
  std::array<char, 131072> buffer;
  const ssize_t count = TEMP_FAILURE_RETRY(read(socket_, buffer.data(), buffer.size()));
  if (count <= 0) return false;
  std::string_view rest = received_.append(buffer.data(), count);
  // First all, since `on_frame` may itself wait for more.
  std::vector<NodeFrame> frames;
  for (Header header{}; rest.size() >= sizeof(header); rest.remove_prefix(sizeof(header) + header.size)) {
    std::memcpy(&header, rest.data(), sizeof(header));
    if (rest.size() < sizeof(header) + header.size) break;
    frames.push_back({header.node, std::string(rest.substr(sizeof(header), header.size))});
  }
  received_.erase(0, received_.size() - rest.size());
  for (NodeFrame& frame : frames) on_frame(std::move(frame));
  return true;
}

std::string FrameSocket::receive_one() const {
  const auto fill = [&](void* place, size_t size) {
    return std::cmp_equal(TEMP_FAILURE_RETRY(recv(socket_, place, size, MSG_WAITALL)), size);
  };
  Header header{};
  if (!fill(&header, sizeof(header))) return "";
  std::string bytes(header.size, '\0');
  return fill(bytes.data(), bytes.size()) ? bytes : "";
}

}  // namespace derail
