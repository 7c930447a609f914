#include "derail/supervisor/policy/shutdown.h"

#include <algorithm>

namespace derail {
namespace {

constexpr Duration longest_wait_after_kill = std::chrono::seconds(30);

}  // namespace

void Shutdown::begin(Goal goal) {
  if (goal == Goal::interrupt && (goal_ == goal || phase_ > Phase::stopping)) return kill_now();
  goal_ = std::max(goal_, goal);
  if (phase_ != Phase::idle) return;
  phase_ = Phase::stopping;
  for (TaskState* run : executor_.runs()) {
    if (run->is_running()) {
      executor_.stop(*run);
    } else if (must_lose_its_processes(*run)) {
      executor_.kill(*run);
    }
  }
  deadline_ = loop_.after(grace_, [this] {
    for (TaskState* run : executor_.runs()) {
      if (run->was_stopped()) executor_.kill(*run);
    }
    deadline_ = loop_.after(longest_wait_after_kill, [this] { kill_now(); });
  });
}

void Shutdown::await_leftovers() {
  phase_ = Phase::awaiting_leftovers;
  deadline_ = loop_.after(grace_, [this] {
    executor_.record_leaked_processes();
    kill_now();
  });
}

void Shutdown::kill_now() {
  if (phase_ >= Phase::killing) return;
  phase_ = Phase::killing;
  goal_ = std::max(goal_, Goal::end);
  for (TaskState* run : executor_.runs()) executor_.kill(*run);
  deadline_ = loop_.after(longest_wait_after_kill, [this] {
    recorder_.record(Limitation{
        "some processes did not die of SIGKILL; the kernel may be stuck on a device or a mount", true});
    finish();
  });
}

void Shutdown::finish() {
  phase_ = Phase::done;
  deadline_ = {};
}

bool Shutdown::advance() {
  const auto is_awaited = [this](const TaskState* run) {
    return run->is_running() || (must_lose_its_processes(*run) && executor_.has_processes(*run));
  };
  if (phase_ == Phase::stopping && std::ranges::none_of(executor_.runs(), is_awaited)) {
    if (goal_ == Goal::restart) finish();
    if (goal_ == Goal::end) await_leftovers();
    if (goal_ == Goal::interrupt) kill_now();
  }
  if ((phase_ == Phase::awaiting_leftovers || phase_ == Phase::killing) && !executor_.has_any_process())
    finish();
  if (phase_ == Phase::killing) executor_.kill_all();
  return phase_ == Phase::done;
}

}  // namespace derail
