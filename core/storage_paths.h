// Where objects and the files of other nodes lie on this machine, and what the job calls them.
//
//   s3://BUCKET/KEY    FOLDER/../s3:/BUCKET/KEY
//   PATH on node N     FOLDER/../node-N:/PATH      Node 0 has the path itself.
//
// FOLDER is the job's. Both lie beside it, so they are watched, rebuilt and removed with it.
#pragma once

#include "derail/core/files.h"

namespace derail {

// Also if normalizing has left it with one slash.
bool is_s3_url(std::string_view path);

bool is_a_bucket_name(std::string_view name);

// Throws an InputError unless it names a valid bucket.
std::string bucket_of(const std::string& url);

// An object's path relative to the job's folder. Any other path stays as it is.
std::string local_spelling(const std::string& path);

Path buckets_folder(const Path& job_folder);
// In there. Each unfinished upload has a folder, with its object's URL in the file "name".
inline constexpr const char* uploads_folder = "%uploads";
inline constexpr const char* object_info_folder = "%info";  // Likewise.

Path path_on_node(const Path& path, int node, const Path& job_folder);
Path without_node(const Path& path, const Path& job_folder);
// In order, of the nodes but 0 that have a folder.
std::vector<int> nodes_with_files(const Path& job_folder);

// As a scenario file spells it: a URL, or relative to the job's folder if it lies in or beside that.
std::string job_name_of(const Path& path, const Path& job_folder);

}  // namespace derail
