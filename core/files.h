// Small operations on files and folders. Failures throw SystemError unless a function says otherwise.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace derail {

using Path = std::filesystem::path;

// Where derail's programs are. The first call must come before entering a mount namespace: within a chroot,
// /proc shows the path from outside after that.
const Path& programs_folder();

// Throws an Error if the file holds more than `limit` bytes.
std::string read_file(const Path& path, size_t limit = SIZE_MAX);

// For files that may vanish at any moment, such as those under /proc.
std::optional<std::string> try_read_file(const Path& path);

void write_file(const Path& path, std::string_view bytes);

// After a crash or a power cut, `path` holds either its old content or all that `write` wrote to the
// descriptor. A crash can leave PATH.tmp, which the next call takes over.
void replace_file_durably(const Path& path, const std::function<void(int fd)>& write);

void sync_directory(const Path& path);

// Makes the folder and its missing parents, and syncs the parent of each.
void make_directories_durably(const Path& path);

// Removes a file or a tree, read-only folders included. Never follows a link. An absent path is fine.
void remove_tree(const Path& path);

// Whether there is an entry at `path`, be it a dangling link.
bool is_present(const Path& path);

// Whether `path` is `folder` or lies below it, by their spelling alone.
bool is_within(const Path& path, const Path& folder);

// The path without dots and without a closing slash.
Path normalized(const Path& path);

// The regular files at or below `path`, sorted. Links are not followed and unreadable folders are skipped.
std::vector<Path> files_below(const Path& path);

// The glob that matches `path` as it is spelt.
std::string literal_glob(std::string_view path);

// The entries that match a shell pattern, which is taken from `folder` unless it is absolute. A URL is
// looked for among the buckets of the job that runs in `folder`.
std::vector<Path> expand_glob(const Path& folder, const std::string& pattern);

}  // namespace derail
