// Zip files, as NumPy, PyTorch and Keras write them, and gzip.
#include "formats.h"

void derail::fuzz::try_input(std::string_view input) { try_format("input", input); }
