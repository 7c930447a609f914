// What a collective is, and what is said when one fails. That is the same whether its members wait in shared
// memory or at the coordinator of several nodes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "derail/core/protocol.h"

namespace derail {

// The collective that a task has called. It must be the same for all.
struct Operation {
  enum class Kind : uint16_t { barrier, sum_float, sum_double, sum_int32, sum_int64, broadcast };
  Kind kind = Kind::barrier;
  uint16_t root = 0;
  uint64_t bytes = 0;

  bool operator==(const Operation&) const = default;
};
std::string describe(const Operation& operation);

struct CollectiveFailure {
  protocol::Departure::Kind kind;
  std::string message;
  std::vector<std::string> tasks;  // Those at fault.
};

// `fate` completes "worker-1 ...".
CollectiveFailure loss_of(const std::string& task, std::string_view fate, const Operation& operation);
CollectiveFailure absence_of(std::vector<std::string> tasks, const Operation& operation);

// As the member of that rank sees it. `attendees` are all members, by rank.
struct Participant {
  std::string task;
  Operation operation;
};
CollectiveFailure mismatch_among(const std::vector<Participant>& participants, size_t rank);

// The text that follows a protocol::Departure.
std::string encode(const CollectiveFailure& failure);
CollectiveFailure decode_failure(protocol::Departure::Kind kind, std::string_view text);

}  // namespace derail
