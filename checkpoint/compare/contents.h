// A file as a flat list of named values, whatever its format. Two of these are what gets compared.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>

#include "derail/checkpoint/compare/compare.h"
#include "derail/checkpoint/tensor.h"
#include "derail/core/descriptor.h"
#include "derail/core/error.h"

namespace derail {

// Returns exactly the next `size` bytes, or throws an Error.
using Reader = std::function<std::string(size_t size)>;

// Its elements are read a piece at a time, so memory does not grow with its size.
struct Array {
  ElementType type = ElementType::u8;
  Shape shape;
  std::function<Reader()> open;
  bool is_opaque = false;  // Bytes that may hold numbers in some encoding of their own.
};

// Text stands for all that must be equal exactly, integers included.
using Value = std::variant<std::string, double, Array>;
using Contents = std::map<std::string, Value>;

// Bounds the memory that a file is read into. A name repeats those above it, and a pickle can refer to one
// object many times, so a small file could otherwise take any amount.
class Allowance {
 public:
  static constexpr size_t entry_bytes = 200;  // Of an entry in Contents, without its name and its text.

  // Throws an Error once there is not that much left.
  void spend(size_t bytes);

 private:
  size_t left_ = size_t{256} << 20;
};

// Nothing if the file is in no format that derail reads, or is damaged.
std::optional<Contents> try_read(const Path& file);

Comparison compare_values(const std::string& name, const Value& expected, const Value& actual,
                          double tolerance);
Comparison compare_contents(const Contents& expected, const Contents& actual, const CompareRules& rules);

std::function<Reader()> file_range(const Path& file, uint64_t offset);

Reader descriptor_reader(std::shared_ptr<const ScopedFd> file, uint64_t offset);
Reader memory_reader(std::shared_ptr<const std::string> bytes);

// The file only begins like one of the formats, and is to be compared by its bytes.
class ForeignFormat : public Error {
 public:
  using Error::Error;
};

// The formats. Each throws an Error that says what is wrong with the file.
Contents read_json(const Path& file);
Contents read_safetensors(const Path& file);
Contents read_npy(const Path& file);
Contents read_pickle(const Path& file);
Contents read_archive(const Path& file);  // npz, PyTorch and Keras.
Contents read_hdf5(const Path& file);

inline constexpr size_t most_dimensions = 64;  // As in NumPy.
inline constexpr size_t most_json_bytes = size_t{16} << 20;
Contents parse_json_contents(std::string_view text, const std::string& root);

// The array in a stream of `size` bytes in NumPy's format.
Array npy_array(const std::function<Reader()>& open, uint64_t size);

}  // namespace derail
