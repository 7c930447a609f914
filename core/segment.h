// The shared memory that holds the barrier of a job's tasks, and the buffers of their collectives.
//
// Invariants:
// - It holds no lock, because a worker may die or freeze at any instruction. One atomic word decides each
//   round of the barrier.
// - It has no name in the file system, so it goes away with its last user, however that one ends.
// - Only the supervisor declares a task gone or back. It reads nothing here that it would have to trust.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "derail/core/clock.h"
#include "derail/core/collective.h"
#include "derail/core/descriptor.h"

namespace derail {

struct BarrierState {
  uint64_t arrived : 16;
  uint64_t round : 24;      // Counts completed rounds, and wraps.
  uint64_t losses : 22;     // Counts lost tasks. A loss voids the arrivals so far.
  uint64_t broken : 1;      // A task is gone and has not been replaced.
  uint64_t mismatched : 1;  // In the previous round, the tasks came for different operations.
};
static_assert(std::atomic<BarrierState>::is_always_lock_free);

struct alignas(64) TaskSlot {
  static constexpr uint32_t no_round = UINT32_MAX;

  std::atomic<uint32_t> last_round = no_round;  // The latest round that it came to,
  std::atomic<bool> gave_up = false;            // and whether it left that one with an error.
  alignas(64)
      std::array<Operation, 2> operations;  // By the round's parity, so that a fast task overwrites nothing.

  // The rest is written by the supervisor.
  alignas(64) std::atomic<bool> must_ask = false;  // Wait for an answer at each point: a fault may be due.
  std::atomic<bool> gone = false;
  std::array<char, 62> name{};
  std::array<char, 64> fate{};  // How it last ended.
};

struct SegmentHeader {
  uint32_t tasks = 0;
  uint32_t members = 0;  // The first `members` tasks use the barrier. The others are services.
  std::atomic<uint32_t> last_lost = 0;
  alignas(64) std::atomic<BarrierState> state{};
  std::atomic<uint32_t> sleepers = 0;
  std::atomic<uint32_t> wakeups = 0;  // The futex.
};

class Segment {
 public:
  static constexpr size_t buffer_bytes = size_t{256} << 10;

  static Segment create(const std::vector<std::string>& tasks, size_t members);
  explicit Segment(ScopedFd descriptor);
  Segment(Segment&& other) noexcept;
  Segment& operator=(Segment&& other) noexcept;
  ~Segment();

  int descriptor() const { return descriptor_.get(); }
  SegmentHeader& header() const { return *reinterpret_cast<SegmentHeader*>(base_); }
  TaskSlot& slot(size_t rank) const {
    return reinterpret_cast<TaskSlot*>(base_ + sizeof(SegmentHeader))[rank];
  }
  size_t tasks() const { return tasks_; }
  size_t members() const { return members_; }

  // Where a member puts its data for a round. Others read it between that round and the next.
  std::byte* buffer(size_t rank, uint32_t round) const;

  // Sleeps until woken, unless `wakeups` has moved on from `seen`. May return early.
  void sleep(uint32_t seen, std::optional<Duration> limit) const;
  void wake_sleepers() const;

  // For the supervisor. `fate` completes "worker-1 ...".
  void declare_gone(size_t rank, std::string_view fate) const;
  void declare_back(size_t rank) const;

 private:
  struct Mapping;

  ScopedFd descriptor_;
  std::unique_ptr<Mapping> mapping_;
  std::byte* base_ = nullptr;
  size_t tasks_ = 0;
  size_t members_ = 0;
};

}  // namespace derail
