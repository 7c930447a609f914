// Reading the members of a zip file as streams.
#pragma once

#include "derail/checkpoint/compare/contents.h"

namespace derail {

struct ZipMember {
  uint64_t size = 0;
  std::function<Reader()> open;
};

// By name. Throws an Error if the file is no zip file.
std::map<std::string, ZipMember> list_zip(const Path& file);

}  // namespace derail
