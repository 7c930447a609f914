// Walks two folders side by side, and compares each pair of files once, with its parts.
#pragma once

#include "derail/checkpoint/compare/file_diff.h"

namespace derail {

// `within` is the path below the two, and is empty if they are files themselves.
using FileVisitor = std::function<void(const Path& within, FileDifference difference)>;

// A file that cannot be read is "unknown", and the others are still compared.
void compare_folders(const Path& expected, const Path& actual, const FileComparer& comparer,
                     const FileVisitor& visit);

}  // namespace derail
