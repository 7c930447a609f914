// A checkpoint of TensorFlow's.
#include "formats.h"

void derail::fuzz::try_input(std::string_view input) {
  try_format("a.index", input, "a.data-00000-of-00001");
}
