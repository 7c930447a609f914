// Tables.
#include "formats.h"

void derail::fuzz::try_input(std::string_view input) { try_format("input.csv", input); }
