// derail's one dialect of glob: `*`, `?`, `[a-z]` and `\` as in fnmatch(3). A glob also matches its own
// spelling, so that a name with brackets in it needs no escapes. `expand_glob` in files.h lists the matches
// on a disk, where a wildcard stands for part of one file name.
#pragma once

#include "derail/core/files.h"

namespace derail {

// Whether it is to be taken as a glob, where a plain path may stand too. Brackets alone are common in names.
bool has_wildcards(std::string_view path);

// For a text that is taken whole, such as a key, a variable or a scenario's name.
bool glob_matches(const std::string& glob, const std::string& text);

// Whether the glob matches the path, taken whole, or a folder above it. "a/**/b" also matches "a/b". An empty
// glob matches all.
bool glob_covers(const std::string& glob, const std::string& path);

// These two match name by name, as `expand_glob` does: whether `path` is a match of `place` or lies below
// one, and whether it is a folder on the way to one.
bool is_within_match(const Path& path, const Path& place);
bool leads_to_match(const Path& path, const Path& place);

}  // namespace derail
