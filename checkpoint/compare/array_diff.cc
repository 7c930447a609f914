#include "derail/checkpoint/compare/array_diff.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "derail/checkpoint/compare/compare.h"

namespace derail {
namespace {

using formats::Dtype;

void add_element(const Dtype& dtype, const char* expected, const char* actual, double tolerance,
                 ArrayDifference& all) {
  const size_t parts = dtype.kind == Dtype::Kind::complex ? 2 : 1;
  const bool is_exact = parts == 1 && dtype.kind != Dtype::Kind::real;
  Likeness likeness = is_exact ? Likeness::different : Likeness::identical;
  bool is_finite = true;
  for (size_t part = 0; dtype.decode != nullptr && part < parts; ++part) {
    const double wanted = dtype.decode(expected + part * dtype.width / 2);
    const double found = dtype.decode(actual + part * dtype.width / 2);
    likeness = std::max(likeness, compare_numbers(wanted, found, tolerance));
    is_finite = is_finite && std::isfinite(wanted) && std::isfinite(found);
    if (!is_finite) continue;
    const double error = std::abs(found - wanted);
    all.largest_error = std::max(all.largest_error, error);
    if (!is_exact) all.distance = std::max(all.distance, error / (1 + std::abs(wanted)));
    if (wanted != 0)
      all.largest_relative_error = std::max(all.largest_relative_error, error / std::abs(wanted));
  }
  all.likeness = std::max(all.likeness, likeness);
  if (likeness != Likeness::different) return;
  ++all.differing;
  if (!is_finite) ++all.not_finite;
}

}  // namespace

ArrayDifference compare_arrays(const formats::Array& expected, const formats::Array& actual,
                               double tolerance) {
  const size_t width = std::max<size_t>(1, expected.dtype.width);
  const uint64_t piece = std::max<uint64_t>(1, formats::Bytes::piece_size / width) * width;
  ArrayDifference all;
  std::string wanted;
  std::string found;
  for (uint64_t offset = 0; offset < expected.bytes.size(); offset += piece) {
    wanted.resize(std::min(piece, expected.bytes.size() - offset));
    found.resize(wanted.size());
    expected.bytes.read(offset, wanted);
    actual.bytes.read(offset, found);
    if (wanted == found) continue;
    for (size_t at = 0; at < wanted.size(); at += width) {
      if (std::memcmp(&wanted[at], &found[at], width) != 0)
        add_element(expected.dtype, &wanted[at], &found[at], tolerance, all);
    }
  }
  expected.bytes.release();
  actual.bytes.release();
  return all;
}

}  // namespace derail
