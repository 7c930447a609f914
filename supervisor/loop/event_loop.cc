#include "derail/supervisor/loop/event_loop.h"

#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <climits>

#include "derail/core/error.h"

namespace derail {

EventLoop::Handle& EventLoop::Handle::operator=(Handle&& other) noexcept {
  const Handle previous(std::exchange(cancel_, std::exchange(other.cancel_, nullptr)));
  return *this;
}

EventLoop::Handle::~Handle() {
  if (cancel_) cancel_();
}

EventLoop::EventLoop() : epoll_(checked(epoll_create1(EPOLL_CLOEXEC), "make an event loop")) {}

EventLoop::Handle EventLoop::watch(int fd, uint32_t events, Callback callback) {
  const uint64_t id = next_id_++;
  epoll_event event{events, {.u64 = id}};
  checked(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event), "watch a descriptor");
  watches_[id] = std::make_shared<Callback>(std::move(callback));
  return Handle([this, fd, id] {
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
    watches_.erase(id);
  });
}

EventLoop::Handle EventLoop::on_readable(int fd, Callback callback) {
  return watch(fd, EPOLLIN, std::move(callback));
}

EventLoop::Handle EventLoop::on_writable(int fd, Callback callback) {
  return watch(fd, EPOLLOUT, std::move(callback));
}

EventLoop::Handle EventLoop::at(Clock::time_point time, Callback callback) {
  const std::pair key(time, next_id_++);
  timers_[key] = std::move(callback);
  return Handle([this, key] { timers_.erase(key); });
}

void EventLoop::run(const std::function<bool()>& after_each_turn) {
  std::array<epoll_event, 256> ready{};
  while (after_each_turn()) {
    int64_t milliseconds = -1;
    if (!timers_.empty()) {
      const Duration wait = timers_.begin()->first.first - Clock::now();
      milliseconds =
          std::clamp<int64_t>(std::chrono::floor<std::chrono::milliseconds>(wait).count(), 0, INT_MAX);
      // A fault that is aimed into a short step needs more than whole milliseconds.
      if (pollfd any{epoll_.get(), POLLIN, 0}; milliseconds == 0 && wait > Duration::zero()) {
        const timespec rest = to_timespec(wait);
        ppoll(&any, 1, &rest, nullptr);
      }
    }
    const int count = epoll_wait(epoll_.get(), ready.data(), ready.size(), static_cast<int>(milliseconds));
    if (count < 0 && errno == EINTR) continue;
    checked(count, "wait for events");
    // Only timers that were due when the descriptors were looked at may run. Otherwise a slow callback
    // would let a deadline pass although what it waits for has long been ready.
    const Clock::time_point looked = Clock::now();
    for (int index = 0; index < count; ++index) {
      const uint64_t key = ready[index].data.u64;  // A copy, since epoll's events are packed.
      const auto found = watches_.find(key);
      if (found == watches_.end()) continue;
      const std::shared_ptr<Callback> callback = found->second;
      (*callback)();
    }
    while (!timers_.empty() && timers_.begin()->first.first <= looked)
      timers_.extract(timers_.begin()).mapped()();
  }
}

}  // namespace derail
