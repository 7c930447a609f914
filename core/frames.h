// Messages on a pipe or a stream socket. A frame is the size of its payload, as four bytes in the machine's
// order, and then the payload. That is usually a message (core/message.h).
#pragma once

#include "derail/core/descriptor.h"
#include "derail/core/message.h"

namespace derail {

// Both return the bytes to be written.
std::string frame_of(std::string_view payload);

template <typename Message>
std::string message_frame(const Message& message) {
  return frame_of(encode_message(message));
}

// Waits for room, and raises no SIGPIPE. False if the peer is gone.
bool send_frame(int socket, std::string_view payload);

// Owns the file descriptor. For one thread at a time; others may write to the descriptor meanwhile.
class FrameReader {
 public:
  explicit FrameReader(ScopedFd stream) : stream_(std::move(stream)) {}

  int descriptor() const { return stream_.get(); }

  // Waits for a frame's payload. Nothing at the deadline or at the end of the stream, where a frame that was
  // cut short is dropped.
  std::optional<std::string> next(std::optional<Clock::time_point> deadline = {});

  template <typename Message>
  std::optional<Message> next_message(std::optional<Clock::time_point> deadline = {}) {
    const std::optional<std::string> payload = next(deadline);
    if (!payload) return std::nullopt;
    return decode_message<Message>(*payload);
  }

  // For a caller that does its own waiting: `fill` reads once, and is false at the end of the stream. `take`
  // then returns the payloads that are complete, each valid until the next `fill`.
  bool fill();
  std::optional<std::string_view> take();

  bool has_ended() const { return has_ended_; }
  size_t buffered_bytes() const { return buffer_.size() - taken_; }

 private:
  ScopedFd stream_;
  std::string buffer_;
  size_t taken_ = 0;
  bool has_ended_ = false;
};

}  // namespace derail
