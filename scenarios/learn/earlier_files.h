// What earlier runs of the job have left in the user's folder. With those files there, the job would resume
// instead of training. Paths are relative to `source`.
#pragma once

#include <set>

#include "derail/core/files.h"
#include "derail/core/history.h"

namespace derail {

using FileNames = std::set<std::string>;

// By their names. This is only what to try first.
FileNames guess_earlier_checkpoints(const Path& source);

// The files that have the shape of one that the job wrote, and whole folders that hold nothing else and are
// not among those to `avoid`.
FileNames find_files_like_written(const History& run, const Path& source, const FileNames& avoid);

// Whether the job wrote this entry, a file in it, or one of the same shape.
bool has_written_to(const History& run, const std::string& entry);

// The entries at the top from which the job read files that it had not written, with those that it also wrote
// to first. Its programs are left out.
std::vector<std::string> find_entries_read(const History& run);

// The links near the top through which the job has got at files elsewhere and changed them, or tried to.
FileNames find_links_written_through(const History& run, const Path& source);

}  // namespace derail
