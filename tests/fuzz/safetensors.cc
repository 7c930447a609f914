// safetensors files.
#include "formats.h"

void derail::fuzz::try_input(std::string_view input) { try_format("input.safetensors", input); }
