// Reading the members of a zip file as streams.
#pragma once

#include "derail/checkpoint/compare/contents.h"

namespace derail {

struct ZipMember {
  uint64_t size = 0;
  std::function<Reader()> open;
};

inline Array opaque(const ZipMember& member) {
  return {ElementType::u8, {static_cast<int64_t>(member.size)}, member.open, true};
}

Contents read_keras(const std::map<std::string, ZipMember>& members);

// By name. Throws an Error if the file is no zip file.
std::map<std::string, ZipMember> list_zip(const Path& file);

}  // namespace derail
