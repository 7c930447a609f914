// Formats that store plain arrays. They are read a piece at a time, so memory does not grow with their size.
#include <fcntl.h>
#include <fmt/core.h>
#include <re2/re2.h>
#include <unistd.h>

#include <Eigen/Core>
#include <cmath>
#include <cstring>

#include "derail/checkpoint/compare/formats.h"
#include "derail/checkpoint/safetensors.h"
#include "derail/core/descriptor.h"
#include "derail/core/error.h"
#include "derail/core/text.h"

namespace derail {
namespace {

using Index = std::map<std::string, StoredTensor>;

struct TensorFile {
  TensorFile(const Path& file, Index (*read_index)(int, const std::string&))
      : path(file), fd(open_file(file, O_RDONLY)), index(read_index(fd.get(), path)) {}

  std::string read(const StoredTensor& tensor, uint64_t offset, size_t size) const {
    std::string bytes(size, '\0');
    if (read_at(fd.get(), bytes, static_cast<off_t>(tensor.offset + offset), path) != size) throw Error(path + " is cut short");
    return bytes;
  }

  std::string path;
  ScopedFd fd;
  Index index;
};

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

Comparison compare_tensor(const TensorFile& expected, const TensorFile& actual, const std::string& name, double tolerance) {
  const StoredTensor& left = expected.index.at(name);
  const StoredTensor& right = actual.index.at(name);
  if (left.type != right.type || left.shape != right.shape) {
    return {Likeness::different, fmt::format("{} is {} instead of {}", name, describe(right.type, right.shape), describe(left.type, left.shape))};
  }
  constexpr uint64_t piece = uint64_t{1} << 18;
  const size_t width = size_of(left.type);
  Likeness worst = Likeness::identical;
  uint64_t differing = 0;
  double largest = 0;
  for (uint64_t offset = 0; offset < left.bytes; offset += piece) {
    const std::string wanted = expected.read(left, offset, std::min(piece, left.bytes - offset));
    const std::string found = actual.read(right, offset, wanted.size());
    if (wanted == found) continue;
    for (size_t at = 0; at < wanted.size(); at += width) {
      if (wanted.compare(at, width, found, at, width) == 0) continue;
      const auto wanted_value = real_value(left.type, &wanted[at]);
      const auto found_value = real_value(left.type, &found[at]);
      const Likeness result = wanted_value ? compare_numbers(*wanted_value, *found_value, tolerance) : Likeness::different;
      worst = std::max(worst, result);
      differing += result == Likeness::different ? 1 : 0;
      if (wanted_value) largest = std::max(largest, std::abs(*found_value - *wanted_value));
    }
  }
  return {worst, fmt::format("{} of {} values of {} differ{}", differing, left.bytes / width, name,
                             largest > 0 ? fmt::format(", by up to {:.3g}", largest) : "")};
}

Comparison compare_tensors(const TensorFile& expected, const TensorFile& actual, double tolerance) {
  for (const auto& [name, tensor] : actual.index) {
    if (!expected.index.contains(name)) return {Likeness::different, name + " is extra"};
  }
  Comparison all;
  int64_t differing = 0;
  for (const auto& [name, tensor] : expected.index) {
    if (!actual.index.contains(name)) return {Likeness::different, name + " is missing"};
    Comparison one = compare_tensor(expected, actual, name, tolerance);
    differing += one.result == Likeness::different ? 1 : 0;
    all.merge(std::move(one));
  }
  if (differing > 1) all.detail += fmt::format(" (and in {} more of {})", differing - 1, counted(std::ssize(expected.index), "tensor"));
  return all;
}

// "\x93NUMPY", a version, a length, then a Python dictionary that NumPy always writes in one way.
Index read_npy_index(int fd, const std::string& path) {
  static const RE2 dictionary(
      R"(\{'descr': '[<|]([biuf])(\d)', 'fortran_order': (True|False), 'shape': \(([\d, ]*)\))", RE2::Latin1);
  std::string start(4096, '\0');
  start.resize(read_at(fd, start, 0, path));
  std::string kind;
  std::string order;
  std::string dimensions;
  int width = 0;
  if (!start.starts_with("\x93NUMPY") || !RE2::PartialMatch(start, dictionary, &kind, &width, &order, &dimensions)) {
    throw Error(path + " is not an npy file of plain numbers");
  }
  const auto type = parse_element_type(kind == "b" ? "BOOL" : uppercase(kind) + std::to_string(width * 8));
  Shape shape;
  for (const std::string_view dimension : split(dimensions, ',')) shape.push_back(parse_integer(trim(dimension)).value_or(-1));
  const auto bytes = type ? byte_count(*type, shape) : std::nullopt;
  if (!bytes) throw Error(path + " has an unknown element type or an invalid shape");
  const uint64_t offset = start[6] == 1 ? 10 + element<uint16_t>(&start[8]) : 12 + uint64_t{element<uint32_t>(&start[8])};
  if (offset + *bytes != static_cast<uint64_t>(lseek(fd, 0, SEEK_END))) throw Error(path + " does not hold exactly one array");
  return {{order == "True" ? "the column-major array" : "the array", {*type, shape, offset, *bytes}}};
}

}  // namespace

Comparison compare_safetensors(const Path& expected, const Path& actual, double tolerance) {
  return compare_tensors({expected, read_safetensors_index}, {actual, read_safetensors_index}, tolerance);
}

Comparison compare_npy(const Path& expected, const Path& actual, double tolerance) {
  return compare_tensors({expected, read_npy_index}, {actual, read_npy_index}, tolerance);
}

}  // namespace derail
