#include "derail/worker/barrier.h"

#include <sched.h>

#include <utility>

#include "derail/core/processor.h"
#include "derail/core/system.h"
#include "derail/worker/errors.h"

namespace derail {
namespace {

// About as long as falling asleep and being woken would take.
constexpr int spins = 1000;
constexpr int yields = 4;

bool has_ended(BarrierState now, BarrierState arrival) {
  return now.round != arrival.round || now.losses != arrival.losses;
}

}  // namespace

void throw_failure(const CollectiveFailure& failure) {
  using Kind = protocol::Departure::Kind;
  if (failure.kind == Kind::peer_lost) throw PeerLost(failure.message, failure.tasks);
  if (failure.kind == Kind::timed_out) throw CollectiveTimeout(failure.message, failure.tasks);
  throw CollectiveMismatch(failure.message, failure.tasks);
}

Barrier::Barrier(const Segment& segment, size_t rank, uint32_t losses)
    : segment_(segment),
      rank_(rank),
      known_losses_(losses),
      may_spin_(std::cmp_less_equal(segment.members(), core_count())) {}

void Barrier::wait(const Operation& operation, Deadline deadline) {
  const BarrierState arrival = arrive(operation);
  const BarrierState end = await_end(arrival, operation, deadline);
  // A peer that leaves right after a completed round has not broken that round.
  if (end.round == arrival.round) throw_loss(end, operation);
  if (end.mismatched) throw_mismatch(arrival.round);
}

// Returns the state that this member found.
BarrierState Barrier::arrive(const Operation& operation) {
  std::atomic<BarrierState>& state = segment_.header().state;
  TaskSlot& slot = segment_.slot(rank_);
  BarrierState seen = state.load();
  // Leaving an equal value alone keeps the cache line shared with the peer that checks it.
  if (Operation& announced = slot.operations[seen.round % 2]; announced != operation) announced = operation;
  slot.last_round.store(seen.round, std::memory_order_relaxed);
  slot.gave_up.store(false, std::memory_order_relaxed);
  while (true) {
    if (seen.broken || seen.losses != known_losses_) throw_loss(seen, operation);
    BarrierState next = seen;
    const bool is_last = ++next.arrived == segment_.members();
    if (is_last) {
      next.arrived = 0;
      ++next.round;
      next.mismatched = operations_differ(seen.round);
    }
    if (!state.compare_exchange_weak(seen, next)) continue;
    if (is_last) segment_.wake_sleepers();
    return seen;
  }
}

BarrierState Barrier::await_end(BarrierState arrival, const Operation& operation, Deadline deadline) {
  SegmentHeader& header = segment_.header();
  for (int turn = may_spin_ ? 0 : spins; turn < spins + yields; ++turn) {
    if (const BarrierState now = header.state.load(); has_ended(now, arrival)) return now;
    turn < spins ? relax_processor() : static_cast<void>(sched_yield());
  }
  while (true) {
    // In this order: whoever ends the round either sees a sleeper, or has its change seen below.
    header.sleepers.fetch_add(1);
    const uint32_t wakeups = header.wakeups.load();
    if (!has_ended(header.state.load(), arrival)) {
      segment_.sleep(wakeups, deadline ? std::optional(*deadline - Clock::now()) : std::nullopt);
    }
    header.sleepers.fetch_sub(1);

    BarrierState now = header.state.load();
    if (has_ended(now, arrival)) return now;
    if (!deadline || Clock::now() < *deadline) continue;
    std::vector<std::string> absent = absent_from(arrival.round);
    BarrierState withdrawn = now;
    --withdrawn.arrived;
    if (!header.state.compare_exchange_strong(now, withdrawn)) continue;
    segment_.slot(rank_).gave_up = true;
    throw_failure(absence_of(std::move(absent), operation));
  }
}

bool Barrier::operations_differ(uint32_t round) const {
  const Operation& own = segment_.slot(rank_).operations[round % 2];
  for (size_t rank = 0; rank < segment_.members(); ++rank) {
    if (segment_.slot(rank).operations[round % 2] != own) return true;
  }
  return false;
}

std::vector<std::string> Barrier::absent_from(uint32_t round) const {
  std::vector<std::string> absent;
  for (size_t rank = 0; rank < segment_.members(); ++rank) {
    const TaskSlot& slot = segment_.slot(rank);
    if (slot.last_round != round) absent.emplace_back(slot.name.data());
  }
  return absent;
}

void Barrier::throw_loss(BarrierState state, const Operation& operation) {
  known_losses_ = state.losses;
  segment_.slot(rank_).gave_up = true;
  const TaskSlot& lost = segment_.slot(segment_.header().last_lost);
  throw_failure(loss_of(lost.name.data(), lost.fate.data(), operation));
}

void Barrier::throw_mismatch(uint32_t round) const {
  std::vector<Participant> participants;
  for (size_t rank = 0; rank < segment_.members(); ++rank) {
    const TaskSlot& slot = segment_.slot(rank);
    participants.push_back({slot.name.data(), slot.operations[round % 2]});
  }
  throw_failure(mismatch_among(participants, rank_));
}

}  // namespace derail
