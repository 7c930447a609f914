// What the fuzz targets share. Each target is one file that defines `try_input`.
#pragma once

#include <string_view>

#include "derail/core/files.h"

namespace derail::fuzz {

// It lets a parser refuse the input with the kind of error that the parser promises. Any other exception, and
// a requirement that does not hold, ends the process.
void try_input(std::string_view input);

void require(bool holds, const char* promise);

// Writes the file into a folder that lasts as long as the process.
Path write_input(const Path& name, std::string_view bytes);

// Whether it has no control character other than tab and newline.
bool is_safe_to_print(std::string_view text);

}  // namespace derail::fuzz
