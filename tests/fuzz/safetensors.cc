// Tensor files in the safetensors format.
#include <algorithm>

#include "formats.h"

void derail::fuzz::try_input(std::string_view input) {
  try_format(read_safetensors, input);
  // Again with the header's length put right, since nearly any change to the header spoils that.
  uint64_t length = 0;
  const size_t braces = input.find("}}", sizeof(length));
  if (braces == std::string_view::npos) return;
  length = std::min(input.find_first_not_of(' ', braces + 2), input.size()) - sizeof(length);
  try_format(read_safetensors,
             std::string(input).replace(0, sizeof(length), reinterpret_cast<char*>(&length), sizeof(length)));
}
