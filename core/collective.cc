#include "derail/core/collective.h"

#include <fmt/core.h>

#include "derail/core/text.h"

namespace derail {

using protocol::Departure;

std::string describe(const Operation& operation) {
  switch (operation.kind) {
    case Operation::Kind::barrier:
      return "a barrier";
    case Operation::Kind::sum_float:
      return fmt::format("an all-reduce of {} float32", operation.bytes / 4);
    case Operation::Kind::sum_double:
      return fmt::format("an all-reduce of {} float64", operation.bytes / 8);
    case Operation::Kind::sum_int32:
      return fmt::format("an all-reduce of {} int32", operation.bytes / 4);
    case Operation::Kind::sum_int64:
      return fmt::format("an all-reduce of {} int64", operation.bytes / 8);
    case Operation::Kind::broadcast:
      return fmt::format("a broadcast of {} bytes from rank {}", operation.bytes, operation.root);
  }
  return "an unknown operation";
}

CollectiveFailure loss_of(const std::string& task, std::string_view fate, const Operation& operation) {
  return {Departure::Kind::peer_lost,
          fmt::format("{} cannot complete: {} {}", describe(operation), task, fate),
          {task}};
}

CollectiveFailure absence_of(std::vector<std::string> tasks, const Operation& operation) {
  std::string message = fmt::format("timed out at {}: {} did not arrive", describe(operation),
                                    tasks.empty() ? "a peer that gave up earlier" : join_ranges(tasks));
  return {Departure::Kind::timed_out, std::move(message), std::move(tasks)};
}

CollectiveFailure mismatch_among(const std::vector<Participant>& participants, size_t rank) {
  const Participant& own = participants.at(rank);
  CollectiveFailure failure{Departure::Kind::mismatch,
                            fmt::format("{} is at {}", own.task, describe(own.operation))};
  for (const Participant& other : participants) {
    if (other.operation == own.operation) continue;
    if (failure.tasks.empty())
      failure.message += fmt::format(", but {} is at {}", other.task, describe(other.operation));
    failure.tasks.push_back(other.task);
  }
  return failure;
}

std::string encode(const CollectiveFailure& failure) {
  return failure.message + '\n' + join(failure.tasks, "\n");
}

CollectiveFailure decode_failure(Departure::Kind kind, std::string_view text) {
  const std::vector<std::string_view> lines = split(text, '\n');
  return {kind, std::string(lines.at(0)), {lines.begin() + 1, lines.end()}};
}

}  // namespace derail
