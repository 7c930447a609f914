#include "derail/checkpoint/safetensors.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "derail/core/descriptor.h"
#include "derail/core/json.h"

namespace derail {
namespace {

constexpr uint64_t max_header_bytes = 100'000'000;  // The format's own limit.

StoredTensor read_entry(const Json& entry, uint64_t data_start, uint64_t file_size) {
  const auto type_name = entry.at("dtype").get<std::string>();
  const auto type = parse_element_type(type_name);
  if (!type) throw Error("unknown element type " + type_name);
  const auto shape = entry.at("shape").get<Shape>();
  const auto [begin, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
  if (begin > end || byte_count(*type, shape) != end - begin)
    throw Error("a tensor's size does not fit its shape");
  if (end > file_size - data_start) throw Error("it is cut short");
  return {*type, shape, data_start + begin, end - begin};
}

}  // namespace

void write_safetensors(std::vector<TensorView> tensors, const std::function<void(std::string_view)>& sink) {
  // Widest first, so that every tensor is aligned for readers that map the file.
  std::stable_sort(tensors.begin(), tensors.end(), [](const auto& left, const auto& right) {
    return size_of(left.type) > size_of(right.type);
  });
  Json index = Json::object();
  uint64_t offset = 0;
  for (const TensorView& tensor : tensors) {
    index[tensor.name] = {{"dtype", name_of(tensor.type)},
                          {"shape", tensor.shape},
                          {"data_offsets", {offset, offset + tensor.bytes.size()}}};
    offset += tensor.bytes.size();
  }
  std::string header = dump_json(index);
  header.resize((header.size() + 7) / 8 * 8, ' ');
  // What could not be read back must not pass for a checkpoint.
  if (header.size() > max_header_bytes) throw Error("the names of the tensors are too long for one file");
  check_json_limits(header, most_json_items);
  const uint64_t length = header.size();
  sink(header.insert(0, reinterpret_cast<const char*>(&length), sizeof(length)));
  for (const TensorView& tensor : tensors) sink(tensor.bytes);
}

std::map<std::string, StoredTensor> read_safetensors_index(int fd, const std::string& path) {
  const uint64_t file_size = checked(lseek(fd, 0, SEEK_END), "measure", path);
  uint64_t length = 0;
  read_at(fd, {reinterpret_cast<char*>(&length), sizeof(length)}, 0, path);
  const auto invalid = [&](const char* cause) {
    return Error(fmt::format("{} is not a valid safetensors file: {}", path, cause));
  };
  if (length > max_header_bytes || length + sizeof(length) > file_size)
    throw invalid("its header does not fit");
  std::string header(length, '\0');
  read_at(fd, header, sizeof(length), path);
  try {
    const Json index = parse_json(header, most_json_items);
    if (!index.is_object()) throw Error("its header is no object");
    std::map<std::string, StoredTensor> tensors;
    for (const auto& [name, entry] : index.items()) {
      if (name != "__metadata__") tensors[name] = read_entry(entry, length + sizeof(length), file_size);
    }
    return tensors;
  } catch (const Json::exception& error) {
    throw invalid(error.what());
  } catch (const Error& error) {
    throw invalid(error.what());
  }
}

}  // namespace derail
