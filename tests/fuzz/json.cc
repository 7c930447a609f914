// JSON and JSON lines.
#include "formats.h"

void derail::fuzz::try_input(std::string_view input) { try_format("input.json", input); }
