#include "derail/supervisor/remote/barrier_coordinator.h"

#include <algorithm>
#include <cstring>

#include "derail/core/bytes.h"

namespace derail {
namespace {

using protocol::Departure;

template <typename Number>
void add_to(std::string& total, const std::string& term) {
  for (size_t at = 0; at + sizeof(Number) <= std::min(total.size(), term.size()); at += sizeof(Number)) {
    Number left{};
    Number right{};
    std::memcpy(&left, &total[at], sizeof(Number));
    std::memcpy(&right, &term[at], sizeof(Number));
    left += right;
    std::memcpy(&total[at], &left, sizeof(Number));
  }
}

}  // namespace

BarrierCoordinator::BarrierCoordinator(const std::vector<TaskInfo>& tasks, Answer answer)
    : answer_(std::move(answer)) {
  for (const TaskInfo& task : tasks) {
    if (!task.service) members_.push_back({task.name});
  }
}

void BarrierCoordinator::on_started(int rank, int attempt) {
  if (rank >= std::ssize(members_)) return;
  members_[rank].attempt = attempt;
  members_[rank].known_losses = losses_;
  on_back(rank);
}

void BarrierCoordinator::on_back(int rank) {
  if (rank >= std::ssize(members_) || !std::exchange(members_[rank].is_gone, false)) return;
  --gone_;
  for (int other = 0; gone_ > 0 && !members_[first_lost_].is_gone; ++other) first_lost_ = other;
}

void BarrierCoordinator::on_ended(int rank, const std::string& fate) {
  if (rank >= std::ssize(members_) || std::exchange(members_[rank].is_gone, true)) return;
  members_[rank].fate = fate;
  // Keep naming the first loss: those that follow are likely its fallout.
  if (gone_++ == 0) first_lost_ = rank;
  ++losses_;
  waiting_.erase(rank);
  while (!waiting_.empty()) report_loss(waiting_.begin()->first);
}

std::string BarrierCoordinator::awaited_by(int rank) const {
  return waiting_.contains(rank) ? describe(waiting_.at(rank).operation) : "";
}

void BarrierCoordinator::fail(int rank, const CollectiveFailure& failure) {
  answer_(rank, bytes_of(Departure{failure.kind}) + encode(failure));
}

void BarrierCoordinator::report_loss(int rank) {
  const Member& lost = members_[first_lost_];
  fail(rank, loss_of(lost.name, lost.fate, waiting_.at(rank).operation));
  members_[rank].known_losses = losses_;
  waiting_.erase(rank);
}

void BarrierCoordinator::time_out(int rank) {
  std::vector<std::string> absent;
  for (int other = 0; other < std::ssize(members_); ++other) {
    if (!waiting_.contains(other)) absent.push_back(members_[other].name);
  }
  fail(rank, absence_of(std::move(absent), waiting_.at(rank).operation));
  waiting_.erase(rank);
}

void BarrierCoordinator::report_mismatch() {
  std::vector<Participant> participants;
  participants.reserve(waiting_.size());
  for (const auto& [rank, waiter] : waiting_) participants.push_back({members_[rank].name, waiter.operation});
  for (const auto& [rank, waiter] : waiting_) fail(rank, mismatch_among(participants, rank));
}

void BarrierCoordinator::complete() {
  using Kind = Operation::Kind;
  const Operation operation = waiting_.at(0).operation;
  std::string result = std::move(waiting_.at(operation.root < members_.size() ? operation.root : 0).data);
  for (const auto& [rank, waiter] : waiting_) {
    if (rank == 0) continue;
    if (operation.kind == Kind::sum_float) add_to<float>(result, waiter.data);
    if (operation.kind == Kind::sum_double) add_to<double>(result, waiter.data);
    if (operation.kind == Kind::sum_int32) add_to<uint32_t>(result, waiter.data);
    if (operation.kind == Kind::sum_int64) add_to<uint64_t>(result, waiter.data);
  }
  answer_(std::nullopt, bytes_of(Departure{}) + result);
}

void BarrierCoordinator::on_message(const std::string& bytes) {
  protocol::Arrival arrival;
  std::memcpy(&arrival, bytes.data(), std::min(bytes.size(), sizeof(arrival)));
  const int rank = arrival.rank;
  if (rank < 0 || rank >= std::ssize(members_) || members_[rank].attempt != arrival.attempt ||
      members_[rank].is_gone)
    return;
  if (arrival.withdraws != 0) return waiting_.contains(rank) ? time_out(rank) : void();
  const Operation operation{static_cast<Operation::Kind>(arrival.kind), arrival.root, arrival.bytes};
  waiting_[rank] = {operation, bytes.substr(sizeof(arrival))};
  if (gone_ > 0 || members_[rank].known_losses != losses_) return report_loss(rank);
  if (waiting_.size() < members_.size()) return;
  const bool agree =
      std::ranges::all_of(waiting_, [&](const auto& entry) { return entry.second.operation == operation; });
  agree ? complete() : report_mismatch();
  waiting_.clear();
}

}  // namespace derail
