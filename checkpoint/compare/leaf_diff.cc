#include "derail/checkpoint/compare/leaf_diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "derail/checkpoint/compare/array_diff.h"
#include "derail/checkpoint/compare/lines.h"
#include "derail/core/text.h"

namespace derail {
namespace {

using formats::Array;
using formats::Dtype;
using formats::Value;
using Kind = Value::Kind;

constexpr size_t longest_quote = 60;

struct LeafResult {
  Likeness likeness = Likeness::identical;
  std::string detail;
  double distance = 0;
};

bool is_one_number(const Array& array) {
  return array.shape.empty() && array.dtype.decode != nullptr && array.dtype.kind != Dtype::Kind::complex;
}

double number_in(const Array& array) {
  const double number = array.dtype.decode(array.bytes.head(array.dtype.width).data());
  array.bytes.release();
  return number;
}

ValueKind kind_of(const Array& array) {
  if (is_one_number(array))
    return array.dtype.kind == Dtype::Kind::real ? ValueKind::real : ValueKind::integer;
  if (array.dtype.kind == Dtype::Kind::other) return ValueKind::bytes;
  return array.dtype.kind == Dtype::Kind::unsigned_integer ? ValueKind::bits : ValueKind::tensor;
}

// A long text is shown from shortly before `place`.
std::string show(const Value& value, size_t place) {
  if (value.kind == Kind::array)
    return fmt::format("{}[{}]", value.array->dtype.name, fmt::join(value.array->shape, ", "));
  if (value.kind == Kind::blob) return counted(static_cast<int64_t>(value.array->bytes.size()), "byte");
  if (value.kind == Kind::real) return fmt::format("{}", value.real);
  if (value.is_container()) return value.kind == Kind::list ? "an empty list" : "an empty map";
  const size_t start = value.text.size() > longest_quote
                           ? std::min(place - std::min(place, longest_quote / 2), value.text.size())
                           : 0;
  const std::string part =
      fmt::format("{}{}{}", start > 0 ? "..." : "", printable(value.text.substr(start, longest_quote)),
                  start + longest_quote < value.text.size() ? "..." : "");
  return value.kind == Kind::text ? "'" + part + "'" : part;
}

LeafResult instead_of(const std::string& name, const Value& expected, const Value& actual,
                      Likeness likeness = Likeness::different) {
  if (likeness == Likeness::identical) return {};
  const size_t place =
      std::mismatch(expected.text.begin(), expected.text.end(), actual.text.begin(), actual.text.end())
          .first -
      expected.text.begin();
  return {likeness, fmt::format("{} is {} instead of {}", name, show(actual, place), show(expected, place))};
}

LeafResult compare_elements(const std::string& name, const Array& expected, const Array& actual,
                            double tolerance) {
  const ArrayDifference difference = compare_arrays(expected, actual, tolerance);
  if (difference.likeness == Likeness::identical) return {};
  if (is_one_number(expected) && number_in(expected) != number_in(actual))
    return {difference.likeness,
            fmt::format("{} is {} instead of {}", name, number_in(actual), number_in(expected)),
            difference.distance};
  std::string detail =
      fmt::format("{} of {} values of {} differ", difference.differing, expected.count(), name);
  if (difference.largest_error > 0) detail += fmt::format(", by up to {:.3g}", difference.largest_error);
  if (difference.largest_relative_error > 0)
    detail += fmt::format(" (relative {:.3g})", difference.largest_relative_error);
  if (difference.not_finite > 0)
    detail += fmt::format("; in {}, one side is NaN or infinite", difference.not_finite);
  return {difference.likeness, detail, difference.distance};
}

// They may hold numbers in some encoding of their own, so a tolerance leaves the answer open.
LeafResult compare_blobs(const std::string& name, const formats::Bytes& expected,
                         const formats::Bytes& actual, double tolerance) {
  const std::optional<uint64_t> offset = first_difference(expected, actual);
  if (!offset) return {};
  if (tolerance > 0)
    return {Likeness::unknown,
            fmt::format("the bytes of {} differ, and derail cannot read its values to apply the tolerance",
                        name)};
  const auto rows = std::max(expected.size(), actual.size()) <= largest_text
                        ? compare_text(expected.head(largest_text), actual.head(largest_text))
                        : std::nullopt;
  return {Likeness::different, rows ? fmt::format("in {}, {}", name, rows->text)
                                    : fmt::format("the bytes of {} differ from byte {} on", name, *offset)};
}

LeafResult compare_unknown(const std::string& name, const Value& expected, const Value& actual) {
  if (expected.kind == actual.kind && expected.array && actual.array &&
      !first_difference(expected.array->bytes, actual.array->bytes))
    return {};
  return {Likeness::unknown, fmt::format("derail cannot tell whether {} is equal: {}", name,
                                         (expected.kind == Kind::unknown ? expected : actual).text)};
}

// Writers disagree on whether 1.0 is written as 1.
std::optional<double> exact_number(const Value& value) {
  constexpr double largest_exact = 0x1p53;
  if (value.kind == Kind::real) return value.real;
  const std::optional<double> number = value.kind == Kind::integer ? parse_number(value.text) : std::nullopt;
  return number && std::abs(*number) < largest_exact ? number : std::nullopt;
}

LeafResult compare(const std::string& name, const Value& expected, const Value& actual, double tolerance) {
  if (expected.kind == Kind::unknown || actual.kind == Kind::unknown)
    return compare_unknown(name, expected, actual);
  if (expected.kind == Kind::real || actual.kind == Kind::real) {
    const std::optional<double> wanted = exact_number(expected);
    const std::optional<double> found = exact_number(actual);
    if (!wanted || !found) return instead_of(name, expected, actual);
    LeafResult result = instead_of(name, expected, actual, compare_numbers(*wanted, *found, tolerance));
    if (std::isfinite(*found - *wanted))
      result.distance = std::abs(*found - *wanted) / (1 + std::abs(*wanted));
    return result;
  }
  if (expected.kind != actual.kind) return instead_of(name, expected, actual);
  if (expected.kind == Kind::blob)
    return compare_blobs(name, expected.array->bytes, actual.array->bytes, tolerance);
  if (expected.kind != Kind::array)
    return expected.text == actual.text ? LeafResult() : instead_of(name, expected, actual);
  if (expected.array->dtype != actual.array->dtype || expected.array->shape != actual.array->shape)
    return instead_of(name, expected, actual);
  return compare_elements(name, *expected.array, *actual.array, tolerance);
}

bool are_numbered_siblings(const Path& one, const Path& other) {
  return one != other && one.has_parent_path() && one.parent_path() == other.parent_path() &&
         one.native().find(' ') == std::string::npos &&
         without_numbers(one.filename().native()) == without_numbers(other.filename().native());
}

}  // namespace

ComparedValue describe_leaf(const std::string& name, const Value& value) {
  ComparedValue leaf{.name = name,
                     .kind = ValueKind::text,
                     .length = value.array ? value.array->count() : value.text.size()};
  if (value.kind == Kind::array) {
    leaf.kind = kind_of(*value.array);
    leaf.is_array = true;
    if (is_one_number(*value.array)) leaf.number = number_in(*value.array);
  } else if (value.kind == Kind::blob || value.kind == Kind::unknown) {
    leaf.kind = ValueKind::bytes;
  } else if (value.kind == Kind::real) {
    leaf.kind = ValueKind::real;
    leaf.number = value.real;
  } else if (value.kind == Kind::integer) {
    // One beyond 64 bits counts nothing. It is a generator's state.
    leaf.kind = parse_integer(value.text) ? ValueKind::integer : ValueKind::bits;
    leaf.number = parse_number(value.text).value_or(0);
  } else if (value.kind == Kind::literal) {
    leaf.length = 0;
  }
  return leaf;
}

ComparedValue compare_leaves(const std::string& name, const Value& expected, const Value& actual,
                             double tolerance) {
  ComparedValue leaf = describe_leaf(name, expected);
  // A tensor in place of None is as bad as the reverse.
  if (expected.kind == Kind::literal) leaf.kind = describe_leaf(name, actual).kind;
  LeafResult outcome = compare(name, expected, actual, tolerance);
  leaf.likeness = outcome.likeness;
  leaf.distance = outcome.distance;
  leaf.detail = std::move(outcome.detail);
  leaf.names_another_save = leaf.differs() && expected.kind == Kind::text && actual.kind == Kind::text &&
                            are_numbered_siblings(expected.text, actual.text);
  leaf.is_resized = expected.kind == Kind::array && actual.kind == Kind::array &&
                    expected.array->shape != actual.array->shape;
  return leaf;
}

}  // namespace derail
