#include "derail/supervisor/intercept/call_sequencer.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>

#include "derail/supervisor/process/proc.h"
#include "derail/supervisor/process/tracee.h"

namespace derail {
namespace {

constexpr Duration sample_interval = std::chrono::milliseconds(1);
// A sample reads two files for each thread, and the job's traced calls wait meanwhile.
constexpr int pause_per_sample = 3;
// S3 clients give up on a request, s3fs after 15 s.
constexpr Duration most_patience_with_requests = std::chrono::seconds(10);
// A wait for a lock or an event that wakes as seldom as this only looks for signals, as fsspec's does.
constexpr Duration longest_nap_on_a_lock = std::chrono::milliseconds(500);

std::optional<Duration> time_at(pid_t thread, uint64_t address, int64_t nanoseconds_per_unit = 1) {
  timespec time{};
  if (address == 0 || !read_memory(thread, address, &time, sizeof(time)) || time.tv_sec > INT32_MAX)
    return std::nullopt;
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec * nanoseconds_per_unit);
}

std::optional<Duration> futex_limit(pid_t thread, const SystemCall& call) {
  const std::optional<Duration> time = time_at(thread, call.arguments[3]);
  if (!time || (call.arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT) return time;
  return *time - ((call.arguments[1] & FUTEX_CLOCK_REALTIME) != 0
                      ? std::chrono::system_clock::now().time_since_epoch()
                      : Clock::now().time_since_epoch());
}

// How soon a call that waits for an event returns without one.
std::optional<Duration> limit_of(pid_t thread, const SystemCall& call) {
  const auto milliseconds = [&](int index) {
    const int count = static_cast<int>(call.arguments[index]);
    return count >= 0 ? std::optional<Duration>(std::chrono::milliseconds(count)) : std::nullopt;
  };
  switch (call.number) {
    case SYS_futex:
      return futex_limit(thread, call);
    case SYS_poll:
      return milliseconds(2);
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
      return milliseconds(3);
    case SYS_ppoll:
      return time_at(thread, call.arguments[2]);
    case SYS_select:
    case SYS_pselect6:
      return time_at(thread, call.arguments[4], call.number == SYS_select ? 1000 : 1);
    default:
      return std::nullopt;
  }
}

}  // namespace

void CallSequencer::hold(pid_t thread, HoldOrder order, Duration patience) {
  const bool is_a_request = thread < 0;
  // A client that has given up on a held request sends it again, which is no progress.
  if (!is_a_request || held_.empty()) note_call(thread);
  held_[thread] = std::move(order);
  patience_ = is_a_request ? std::min(patience, most_patience_with_requests) : patience;
  switches_.clear();
  timer_ = loop_.after(Duration::zero(), [this] { sample(); });
}

void CallSequencer::forget(pid_t thread) {
  held_.erase(thread);
  polling_.erase(thread);
  writers_.erase(thread);
}

void CallSequencer::note_step() {
  last_progress_ = Clock::now();
  seen_moving_.clear();
  std::erase_if(polling_, [&](pid_t thread) { return tracer_.process_of(thread) == thread; });
}

void CallSequencer::note_call(pid_t thread) {
  last_progress_ = Clock::now();
  seen_moving_.clear();
  polling_.erase(thread);
  writers_.insert(thread);
}

bool CallSequencer::is_waiting_for_others(pid_t thread, pid_t process) const {
  const std::optional<SystemCall> call = proc::blocking_call(thread);
  if (!call || call->number == SYS_nanosleep || call->number == SYS_clock_nanosleep) return false;
  // Libraries keep threads that wake now and then for nothing. One that does the job's work may be napping.
  if (thread != process && !writers_.contains(thread)) return true;
  const std::optional<Duration> limit = limit_of(thread, *call);
  return !limit ||
         *limit > (call->number == SYS_futex ? std::min(patience_, longest_nap_on_a_lock) : patience_);
}

bool CallSequencer::is_server_busy() {
  bool is_busy = false;
  for (const Path& entry :
       server_ != 0 ? expand_glob(proc::path(server_, "task"), "*") : std::vector<Path>()) {
    const pid_t thread = std::stoi(entry.filename());
    const proc::Status status = proc::status(thread).value_or(proc::Status{});
    const bool has_woken = std::exchange(switches_[thread], status.switches) != status.switches;
    is_busy = is_busy || has_woken || status.state != 'S';
  }
  return is_busy;
}

void CallSequencer::sample() {
  if (held_.empty()) return;
  const auto start = Clock::now();
  // Two samples in which no thread has been woken show that no message was on its way during the first.
  bool is_stuck = true;
  for (const auto& [thread, process] : tracer_.threads()) {
    const auto status =
        held_.contains(thread) || polling_.contains(thread) ? std::nullopt : proc::status(thread);
    if (!status || status->state == 'Z') continue;
    const auto [before, is_first] = switches_.try_emplace(thread, status->switches);
    const bool has_woken = std::exchange(before->second, status->switches) != status->switches;
    const bool is_moving = has_woken || status->state != 'S' || !is_waiting_for_others(thread, process);
    if (is_moving) seen_moving_.insert(thread);
    is_stuck = is_stuck && !is_first && !is_moving;
  }
  if (!is_stuck && Clock::now() > last_progress_ + patience_) {
    polling_.merge(seen_moving_);
    is_stuck = true;
  }
  const Duration pause = std::max<Duration>(sample_interval, pause_per_sample * (Clock::now() - start));
  timer_ = loop_.after(pause, [this] { sample(); });
  // A job that polls the bucket keeps the server busy for ever.
  if (is_server_busy() && Clock::now() < last_progress_ + patience_) return;
  if (!is_stuck) return;
  // Of equals it takes the first, which has the lowest thread id.
  const pid_t next = std::min_element(held_.begin(), held_.end(), [](const auto& left, const auto& right) {
                       return left.second < right.second;
                     })->first;
  held_.erase(next);
  note_call(next);
  switches_.clear();
  release_(next);
}

}  // namespace derail
