// The members of zip files. libzip reads the directory; the layout is checked here, since it skips stray
// bytes.
#pragma once

#include "derail/checkpoint/formats/formats.h"

namespace derail::formats {

// A file can be several zip files in a row, as a .distcp is. The members' times and modes are left out.
std::vector<Members> list_zips(const Bytes& bytes, ReadContext& context);

}  // namespace derail::formats
