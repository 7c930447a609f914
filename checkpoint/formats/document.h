// A file on disk, read by value as far as that is possible.
#pragma once

#include "derail/checkpoint/formats/value.h"

namespace derail::formats {

struct Document {
  enum class Problem { none, foreign, damaged, unsupported, too_large };

  Problem problem = Problem::none;
  std::string why;
  Value root;
  std::vector<Value> unexplained;
  std::vector<std::string> parts;  // The files and folders beside it whose values it holds, sorted.
  bool is_table = false;
};

// Throws only if a system call fails. `pythons` come before the one on the PATH, for formats that need one.
Document read_document(const Path& path, const std::vector<Path>& pythons = {});

// Its parts, sorted, without reading them. Nothing if its format has none.
std::optional<std::vector<std::string>> list_parts(const Path& path);

// Whether reading it means copying all of it.
bool needs_unpacking(const Path& path);

}  // namespace derail::formats
