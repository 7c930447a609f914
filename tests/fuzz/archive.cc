// Zip files, as NumPy, PyTorch and Keras write them.
#include "formats.h"

void derail::fuzz::try_input(std::string_view input) { try_format(read_archive, input); }
