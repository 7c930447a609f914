// The barrier under every collective: one member's side of it, in a Segment.
#pragma once

#include <optional>

#include "derail/core/segment.h"

namespace derail {

// As the CollectiveError of its kind.
[[noreturn]] void throw_failure(const CollectiveFailure& failure);

class Barrier {
 public:
  using Deadline = std::optional<Clock::time_point>;

  // `losses` is the count that the segment had when this task was started. The segment must outlive this.
  Barrier(const Segment& segment, size_t rank, uint32_t losses);

  const Segment& segment() const { return segment_; }
  size_t rank() const { return rank_; }

  // The round that `wait` will take part in. It cannot move on without this member.
  uint32_t round() const { return segment_.header().state.load().round; }

  // Returns once all members have come for the same operation. Throws a CollectiveError, and then this
  // member's arrival is withdrawn.
  void wait(const Operation& operation, Deadline deadline);

 private:
  BarrierState arrive(const Operation& operation);
  BarrierState await_end(BarrierState arrival, const Operation& operation, Deadline deadline);
  bool operations_differ(uint32_t round) const;
  [[noreturn]] void throw_loss(BarrierState state, const Operation& operation);
  [[noreturn]] void throw_mismatch(uint32_t round) const;
  std::vector<std::string> absent_from(uint32_t round) const;

  const Segment& segment_;
  size_t rank_;
  uint32_t known_losses_;  // Each loss is reported once, also if the task is back by the next round.
  bool may_spin_;
};

}  // namespace derail
