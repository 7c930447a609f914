// A job's own JSON files, with Python's NaN and its long integers.
#include "formats.h"

void derail::fuzz::try_input(std::string_view input) { try_format(read_json, input); }
