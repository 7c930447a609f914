#include "derail/worker/collectives.h"

#include <algorithm>
#include <array>

#include "derail/core/processor.h"

namespace derail {
namespace {

// Up to this size it is cheaper for every member to add up everything than to wait at a second barrier.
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
Number* buffer_of(const Barrier& barrier, size_t rank, uint32_t round) {
  return reinterpret_cast<Number*>(barrier.segment().buffer(rank, round));
}

// Not memcpy: at these sizes glibc uses `rep movsb`, which on AMD's Zen 3 makes an all-reduce four times as
// slow.
template <typename Number>
void copy_in_vectors(const Number* from, size_t count, Number* to) {
  using Vector [[gnu::vector_size(32), gnu::aligned(1), gnu::may_alias]] = char;
  constexpr size_t lanes = sizeof(Vector) / sizeof(Number);
  const size_t vectors = count / lanes;
  run_vectorised([=] {
#pragma GCC unroll 4
    for (size_t index = 0; index < vectors; ++index)
      reinterpret_cast<Vector*>(to)[index] = reinterpret_cast<const Vector*>(from)[index];
  });
  std::copy(from + (vectors * lanes), from + count, to + (vectors * lanes));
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
void sum_small(Barrier& barrier, std::span<Number> values, const Operation& operation,
               Barrier::Deadline deadline) {
  const uint32_t round = barrier.round();
  std::copy(values.begin(), values.end(), buffer_of<Number>(barrier, barrier.rank(), round));
  barrier.wait(operation, deadline);
  add_in_order(values.data(), values.size(), barrier.segment().members(),
               [&](size_t rank) { return buffer_of<Number>(barrier, rank, round); });
}

// Replaces each term by the sum of all.
template <typename Number, typename Term>
void add_in_place(size_t count, size_t terms, Term term) {
  if (terms == 2) {
    return run_vectorised([count, first = term(0), second = term(1)] {
      for (size_t index = 0; index < count; ++index)
        first[index] = second[index] = first[index] + second[index];
    });
  }
  std::array<Number, small_bytes / sizeof(Number)> total;
  for (size_t done = 0; done < count; done += total.size()) {
    const size_t size = std::min(total.size(), count - done);
    add_in_order(total.data(), size, terms, [&](size_t rank) { return term(rank) + done; });
    for (size_t rank = 0; rank < terms; ++rank) std::copy_n(total.data(), size, term(rank) + done);
  }
}

// Each member adds up one slice, and puts the sums where it found the terms. The time goes into moving cache
// lines between cores, and so each of them goes there and back just once.
template <typename Number>
void sum_in_slices(Barrier& barrier, std::span<Number> values, const Operation& operation,
                   Barrier::Deadline deadline) {
  const size_t members = barrier.segment().members();
  const size_t self = barrier.rank();
  const size_t begin = values.size() * self / members;
  const size_t end = values.size() * (self + 1) / members;
  const uint32_t round = barrier.round();
  const auto copy_other_slices = [&](const Number* from, Number* to) {
    copy_in_vectors(from, begin, to);
    copy_in_vectors(from + end, values.size() - end, to + end);
  };

  copy_other_slices(values.data(), buffer_of<Number>(barrier, self, round));
  barrier.wait(operation, deadline);
  add_in_place<Number>(end - begin, members, [&](size_t rank) {
    return (rank == self ? values.data() : buffer_of<Number>(barrier, rank, round)) + begin;
  });
  barrier.wait(operation, deadline);
  copy_other_slices(buffer_of<Number>(barrier, self, round), values.data());
}

}  // namespace

template <typename Number>
void sum_across(Barrier& barrier, std::span<Number> values, Operation::Kind kind,
                Barrier::Deadline deadline) {
  const Operation operation{kind, 0, values.size_bytes()};
  for_each_piece(values, [&](std::span<Number> piece) {
    (piece.size_bytes() <= small_bytes ? sum_small<Number> : sum_in_slices<Number>)(barrier, piece, operation,
                                                                                    deadline);
  });
}

template void sum_across(Barrier&, std::span<float>, Operation::Kind, Barrier::Deadline);
template void sum_across(Barrier&, std::span<double>, Operation::Kind, Barrier::Deadline);
template void sum_across(Barrier&, std::span<uint32_t>, Operation::Kind, Barrier::Deadline);
template void sum_across(Barrier&, std::span<uint64_t>, Operation::Kind, Barrier::Deadline);

void broadcast_across(Barrier& barrier, std::span<std::byte> bytes, size_t root, Barrier::Deadline deadline) {
  const Operation operation{Operation::Kind::broadcast, static_cast<uint16_t>(root), bytes.size()};
  for_each_piece(bytes, [&](std::span<std::byte> piece) {
    std::byte* shared = barrier.segment().buffer(root, barrier.round());
    if (barrier.rank() == root) std::copy(piece.begin(), piece.end(), shared);
    barrier.wait(operation, deadline);
    if (barrier.rank() != root) std::copy_n(shared, piece.size(), piece.begin());
  });
}

}  // namespace derail
