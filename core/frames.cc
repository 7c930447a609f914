#include "derail/core/frames.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "derail/core/bytes.h"
#include "derail/core/error.h"
#include "derail/core/local_socket.h"
#include "derail/core/system.h"

namespace derail {

std::string frame_of(std::string_view payload) {
  if (payload.size() > UINT32_MAX) throw Error("a message between derail's processes is larger than 4 GiB");
  return bytes_of(static_cast<uint32_t>(payload.size())).append(payload);
}

bool send_frame(int socket, std::string_view payload) {
  try {
    send_all(socket, frame_of(payload));
    return true;
  } catch (const SystemError&) {
    return false;
  }
}

bool FrameReader::fill() {
  buffer_.erase(0, std::exchange(taken_, 0));
  std::array<char, 65536> bytes;
  const ssize_t count = TEMP_FAILURE_RETRY(read(stream_.get(), bytes.data(), bytes.size()));
  has_ended_ = count == 0 || (count < 0 && errno != EAGAIN);
  if (count > 0) buffer_.append(bytes.data(), count);
  return !has_ended_;
}

std::optional<std::string_view> FrameReader::take() {
  uint32_t size = 0;
  if (buffered_bytes() < sizeof(size)) return std::nullopt;
  std::memcpy(&size, &buffer_[taken_], sizeof(size));
  if (buffered_bytes() - sizeof(size) < size) return std::nullopt;
  taken_ += sizeof(size) + size;
  return std::string_view(buffer_).substr(taken_ - size, size);
}

std::optional<std::string> FrameReader::next(std::optional<Clock::time_point> deadline) {
  while (true) {
    if (const auto payload = take()) return std::string(*payload);
    if ((deadline && !is_readable_by(stream_.get(), *deadline)) || !fill()) return std::nullopt;
  }
}

}  // namespace derail
