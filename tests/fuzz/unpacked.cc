// What derail-unpack reads: HDF5, SQLite, tar and the slower compressions.
#include "formats.h"

void derail::fuzz::try_input(std::string_view input) { try_format("input", input); }
