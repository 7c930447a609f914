// Python's pickles, with what NumPy, PyTorch and joblib put into them.
#include "formats.h"

void derail::fuzz::try_input(std::string_view input) { try_format("input", input); }
