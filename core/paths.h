// Paths as scenario files and flags spell them: with `~`, and as `{newest:GLOB}`.
#pragma once

#include <functional>
#include <optional>

#include "derail/core/files.h"

namespace derail {

// Replaces a leading `~`, `$HOME` or `${HOME}`, also within `{newest:...}`.
std::string expand_home(const std::string& path);

// GLOB of "{newest:GLOB}", if that is the whole text.
std::optional<std::string> newest_glob_in(std::string_view path);
std::string newest_of(const std::string& glob);  // "{newest:GLOB}"

// The text with each "{newest:GLOB}" replaced. Nothing if `replace` gives nothing for one.
std::optional<std::string> replace_newest(
    std::string text, const std::function<std::optional<std::string>(const std::string& glob)>& replace);

// The one that was changed last; a folder changes with what is in it. Of those changed in one tick of the
// clock, the last by name, with numbers in their order. Empty if there is none.
Path newest_among(const std::vector<Path>& paths);

// Whether the entry was created before `time`, in nanoseconds on the wall clock. Links are not followed. A
// folder of unknown age counts as old.
bool was_created_before(const Path& path, int64_t time);

int64_t wall_time();

}  // namespace derail
