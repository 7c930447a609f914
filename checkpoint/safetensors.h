// The safetensors format: an 8-byte length, a JSON header, then the tensors' bytes without gaps.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "derail/checkpoint/tensor.h"

namespace derail {

struct TensorView {
  std::string name;
  ElementType type = ElementType::u8;
  Shape shape;
  std::string_view bytes;
};

// Hands the file's bytes to `sink`, in order.
void write_safetensors(std::vector<TensorView> tensors, const std::function<void(std::string_view)>& sink);

// Reads the header and checks that it fits the file. Throws an Error that says what is wrong.
std::map<std::string, StoredTensor> read_safetensors_index(int fd, const std::string& path);

}  // namespace derail
