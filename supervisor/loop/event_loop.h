// One thread's wait for descriptors and timers. It sleeps until one of them is due and never polls.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <unordered_map>

#include "derail/core/clock.h"
#include "derail/core/descriptor.h"

namespace derail {

class EventLoop {
 public:
  using Callback = std::function<void()>;

  // Cancels its watch or timer when it is destroyed or assigned to, which the callback itself may do.
  // It must not outlive the loop.
  class Handle {
   public:
    Handle() = default;
    explicit Handle(Callback cancel) : cancel_(std::move(cancel)) {}
    Handle(Handle&& other) noexcept : cancel_(std::exchange(other.cancel_, nullptr)) {}
    Handle& operator=(Handle&& other) noexcept;
    ~Handle();

    explicit operator bool() const { return static_cast<bool>(cancel_); }

   private:
    Callback cancel_;
  };

  EventLoop();

  // A descriptor takes one watch at a time, and has to stay open for as long as that lasts.
  [[nodiscard]] Handle on_readable(int fd, Callback callback);
  [[nodiscard]] Handle on_writable(int fd, Callback callback);
  [[nodiscard]] Handle at(Clock::time_point time, Callback callback);
  [[nodiscard]] Handle after(Duration delay, Callback callback) {
    return at(Clock::now() + delay, std::move(callback));
  }

  // Calls `after_each_turn` when the callbacks that were due have run. Returns once that returns false.
  void run(const std::function<bool()>& after_each_turn);

 private:
  Handle watch(int fd, uint32_t events, Callback callback);

  ScopedFd epoll_;
  uint64_t next_id_ = 0;
  std::unordered_map<uint64_t, std::shared_ptr<Callback>> watches_;
  std::map<std::pair<Clock::time_point, uint64_t>, Callback> timers_;
};

}  // namespace derail
