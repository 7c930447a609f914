// Runs derail-unpack, which holds the libraries that are slow to load or can crash on a damaged file.
#pragma once

#include "derail/checkpoint/formats/reader.h"

namespace derail::formats {

// The first input is its standard input, and the others are its descriptors from 3 on.
Value run_unpacker(std::vector<std::string> arguments, const std::vector<Bytes>& inputs,
                   ReadContext& context);

}  // namespace derail::formats
