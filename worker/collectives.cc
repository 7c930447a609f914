#include "derail/worker/collectives.h"

#include <algorithm>

#include "derail/core/processor.h"

namespace derail {
namespace {

// Up to this size it is cheaper for every member to add up everything than to meet a second time.
constexpr size_t small_bytes = 4096;

// Also calls `use` once for no values, so that an empty collective is still matched against its peers'.
template <typename Element, typename Use>
void for_each_piece(std::span<Element> values, Use use) {
  do {
    const size_t count = std::min(values.size(), Segment::buffer_bytes / sizeof(Element));
    use(values.first(count));
    values = values.subspan(count);
  } while (!values.empty());
}

template <typename Number>
Number* buffer_of(const Meeting& meeting, size_t rank, uint32_t round) {
  return reinterpret_cast<Number*>(meeting.segment().buffer(rank, round));
}

// total = ((term(0) + term(1)) + term(2)) + ...
template <typename Number, typename Term>
void add_in_order(Number* __restrict total, size_t count, size_t terms, Term term) {
  const Number* first = term(0);
  const Number* second = term(1);
  run_vectorised([=] {
    for (size_t index = 0; index < count; ++index) total[index] = first[index] + second[index];
  });
  for (size_t rank = 2; rank < terms; ++rank) {
    const Number* next = term(rank);
    run_vectorised([=] {
      for (size_t index = 0; index < count; ++index) total[index] += next[index];
    });
  }
}

template <typename Number>
void sum_small(Meeting& meeting, std::span<Number> values, const Operation& operation,
               Meeting::Deadline deadline) {
  const uint32_t round = meeting.round();
  std::copy(values.begin(), values.end(), buffer_of<Number>(meeting, meeting.rank(), round));
  meeting.meet(operation, deadline);
  add_in_order(values.data(), values.size(), meeting.segment().members(),
               [&](size_t rank) { return buffer_of<Number>(meeting, rank, round); });
}

// Each member adds up one slice, and then all collect the slices.
template <typename Number>
void sum_in_slices(Meeting& meeting, std::span<Number> values, const Operation& operation,
                   Meeting::Deadline deadline) {
  const size_t members = meeting.segment().members();
  const size_t self = meeting.rank();
  const auto start = [&](size_t rank) { return values.size() * rank / members; };
  const uint32_t round = meeting.round();

  auto* offered = buffer_of<Number>(meeting, self, round);
  std::copy_n(values.data(), start(self), offered);
  std::copy(values.data() + start(self + 1), values.data() + values.size(), offered + start(self + 1));
  meeting.meet(operation, deadline);

  add_in_order(
      buffer_of<Number>(meeting, self, round + 1), start(self + 1) - start(self), members, [&](size_t rank) {
        return (rank == self ? values.data() : buffer_of<Number>(meeting, rank, round)) + start(self);
      });
  meeting.meet(operation, deadline);

  for (size_t rank = 0; rank < members; ++rank) {
    std::copy_n(buffer_of<Number>(meeting, rank, round + 1), start(rank + 1) - start(rank),
                values.data() + start(rank));
  }
}

}  // namespace

template <typename Number>
void sum_across(Meeting& meeting, std::span<Number> values, Operation::Kind kind,
                Meeting::Deadline deadline) {
  const Operation operation{kind, 0, values.size_bytes()};
  for_each_piece(values, [&](std::span<Number> piece) {
    (piece.size_bytes() <= small_bytes ? sum_small<Number> : sum_in_slices<Number>)(meeting, piece, operation,
                                                                                    deadline);
  });
}

template void sum_across(Meeting&, std::span<float>, Operation::Kind, Meeting::Deadline);
template void sum_across(Meeting&, std::span<double>, Operation::Kind, Meeting::Deadline);
template void sum_across(Meeting&, std::span<uint32_t>, Operation::Kind, Meeting::Deadline);
template void sum_across(Meeting&, std::span<uint64_t>, Operation::Kind, Meeting::Deadline);

void broadcast_across(Meeting& meeting, std::span<std::byte> bytes, size_t root, Meeting::Deadline deadline) {
  const Operation operation{Operation::Kind::broadcast, static_cast<uint16_t>(root), bytes.size()};
  for_each_piece(bytes, [&](std::span<std::byte> piece) {
    std::byte* shared = meeting.segment().buffer(root, meeting.round());
    if (meeting.rank() == root) std::copy(piece.begin(), piece.end(), shared);
    meeting.meet(operation, deadline);
    if (meeting.rank() != root) std::copy_n(shared, piece.size(), piece.begin());
  });
}

}  // namespace derail
