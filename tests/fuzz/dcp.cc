// A checkpoint of torch.distributed.checkpoint.
#include "formats.h"

void derail::fuzz::try_input(std::string_view input) { try_format(".metadata", input, "__0_0.distcp"); }
