#include "derail/checkpoint/compare/contents.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <Eigen/Core>
#include <cmath>
#include <cstring>

#include "derail/core/descriptor.h"
#include "derail/core/error.h"
#include "derail/core/text.h"

namespace derail {
namespace {

constexpr uint64_t piece_bytes = uint64_t{1} << 18;

template <typename Number>
Number element(const char* bytes) {
  Number value;
  std::memcpy(static_cast<void*>(&value), bytes, sizeof(value));
  return value;
}

// Nothing for integers: they count things, so no tolerance applies to them.
std::optional<double> real_value(ElementType type, const char* bytes) {
  if (type == ElementType::f64) return element<double>(bytes);
  if (type == ElementType::f32) return element<float>(bytes);
  if (type == ElementType::f16) return static_cast<float>(element<Eigen::half>(bytes));
  if (type == ElementType::bf16) return static_cast<float>(element<Eigen::bfloat16>(bytes));
  return std::nullopt;
}

Comparison compare_arrays(const std::string& name, const Array& expected, const Array& actual,
                          double tolerance) {
  const uint64_t bytes = byte_count(expected.type, expected.shape).value_or(0);
  const size_t width = size_of(expected.type);
  const Reader read_expected = expected.open();
  const Reader read_actual = actual.open();
  Likeness worst = Likeness::identical;
  uint64_t differing = 0;
  double largest = 0;
  for (uint64_t offset = 0; offset < bytes; offset += piece_bytes) {
    const std::string wanted = read_expected(std::min(piece_bytes, bytes - offset));
    const std::string found = read_actual(wanted.size());
    if (wanted == found) continue;
    if (expected.is_opaque)
      return {tolerance > 0 ? Likeness::unknown : Likeness::different,
              fmt::format("the bytes of {} differ", name)};
    for (size_t at = 0; at < wanted.size(); at += width) {
      if (wanted.compare(at, width, found, at, width) == 0) continue;
      const auto left = real_value(expected.type, &wanted[at]);
      const auto right = real_value(expected.type, &found[at]);
      const Likeness likeness =
          left && right ? compare_numbers(*left, *right, tolerance) : Likeness::different;
      worst = std::max(worst, likeness);
      differing += likeness == Likeness::different ? 1 : 0;
      if (left && right) largest = std::max(largest, std::abs(*right - *left));
    }
  }
  return {worst, fmt::format("{} of {} values of {} differ{}", differing, bytes / width, name,
                             largest > 0 ? fmt::format(", by up to {:.3g}", largest) : "")};
}

std::string describe(const Value& value) {
  if (const auto* array = std::get_if<Array>(&value)) return describe(array->type, array->shape);
  if (const auto* number = std::get_if<double>(&value)) return fmt::format("{}", *number);
  return std::get<std::string>(value).substr(0, 60);
}

}  // namespace

Comparison compare_values(const std::string& name, const Value& expected, const Value& actual,
                          double tolerance) {
  Likeness likeness = Likeness::different;
  if (expected.index() != actual.index()) {
    // JSON writers disagree on whether 1.0 is written as 1.
    if (describe(expected) == describe(actual)) return {};
  } else if (const auto* array = std::get_if<Array>(&expected)) {
    const auto& other = std::get<Array>(actual);
    if (array->is_opaque != other.is_opaque)
      return {Likeness::unknown, name + " is stored in two layouts, of which derail reads one"};
    if (array->type == other.type && array->shape == other.shape)
      return compare_arrays(name, *array, other, tolerance);
  } else if (const auto* number = std::get_if<double>(&expected)) {
    likeness = compare_numbers(*number, std::get<double>(actual), tolerance);
  } else if (std::get<std::string>(expected) == std::get<std::string>(actual)) {
    return {};
  }
  return {likeness, fmt::format("{} is {} instead of {}", name, describe(actual), describe(expected))};
}

void Allowance::spend(size_t bytes) {
  if (bytes > left_) throw Error("it would take more than 256 MiB of memory");
  left_ -= bytes;
}

Comparison compare_contents(const Contents& expected, const Contents& actual, const CompareRules& rules) {
  constexpr size_t most_named = 4;
  Comparison all;
  std::vector<std::string> differing;
  size_t compared = 0;
  const auto add = [&](const std::string& name, Comparison one) {
    if (one.result == Likeness::different) differing.push_back(name);
    if (one.result >= Likeness::unknown) one.differences = {one.detail};
    all.merge(std::move(one));
  };
  for (const auto& [name, value] : expected) {
    if (rules.ignores(name)) continue;
    ++compared;
    add(name, actual.contains(name) ? compare_values(name, value, actual.at(name), rules.tolerance)
                                    : Comparison{Likeness::different, name + " is missing"});
  }
  for (const auto& [name, value] : actual) {
    if (!expected.contains(name) && !rules.ignores(name))
      add(name, {Likeness::different, name + " is extra"});
  }
  if (compared == 0 && !expected.empty() && differing.empty())
    return {Likeness::unknown, "all of it is ignored"};
  if (differing.size() < 2) return all;
  const size_t more = differing.size() - 1;
  differing.resize(std::min(differing.size(), most_named + 1));
  all.detail += fmt::format(" (and {} more of its {} entries differ: {}{})", more, expected.size(),
                            join({differing.begin() + 1, differing.end()}), more > most_named ? ", ..." : "");
  return all;
}

Reader descriptor_reader(std::shared_ptr<const ScopedFd> file, uint64_t offset) {
  return [file = std::move(file), next = std::make_shared<uint64_t>(offset)](size_t size) {
    std::string bytes(size, '\0');
    if (read_at(file->get(), bytes, static_cast<off_t>(*next), "a compared file") != size)
      throw Error("it is cut short");
    *next += size;
    return bytes;
  };
}

std::function<Reader()> file_range(const Path& file, uint64_t offset) {
  return [file, offset] {
    return descriptor_reader(std::make_shared<const ScopedFd>(open_file(file, O_RDONLY)), offset);
  };
}

Reader memory_reader(std::shared_ptr<const std::string> bytes) {
  return [bytes = std::move(bytes), next = std::make_shared<size_t>(0)](size_t size) {
    if (size > bytes->size() - *next) throw Error("it is cut short");
    return bytes->substr(std::exchange(*next, *next + size), size);
  };
}

}  // namespace derail
