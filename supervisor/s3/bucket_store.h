// Buckets as folders, so that objects are journalled, rebuilt and compared as any file is.
//
//   BUCKET/a/b          the object a/b        %uploads/ID/name   an unfinished multipart upload, with its
//   %info/HASH          its ETag and headers  %uploads/ID/N      parts and their info beside it
//
// A key's segments are escaped, so no key leaves its bucket: `%` and NUL become %25 and %00, `.` becomes %2E
// where it is all, an empty segment is `%`, and a long one is cut into folders that end in `%+`. Where `a` is
// both an object and a prefix, the later one gets the suffix `%f` or `%d`. No folder in a bucket is empty.
//
// Nothing here is locked. Changes are made only between the supervisor's decision and their effect.
#pragma once

#include "derail/core/files.h"
#include "derail/supervisor/s3/http.h"

namespace derail::s3 {

struct ObjectInfo {
  std::string etag;    // In its quotes.
  Fields headers;      // Those that a read gives back, with its checksums.
  std::string upload;  // The id of the multipart upload that made it, if one did.
};

// An object or a part.
struct Stored {
  Path path;
  ScopedFd file;
  uint64_t size = 0;
  int64_t modified = 0;
  ObjectInfo info;
};

struct Upload {
  std::string bucket;
  std::string key;
  Fields headers;
  std::string id;
  int64_t began = 0;
};

// A file that is on its way into a bucket, and is removed unless it gets there.
class StagedFile {
 public:
  explicit StagedFile(const Path& folder);
  StagedFile(const StagedFile&) = delete;
  ~StagedFile() { remove_tree(path_); }

  void append(std::string_view bytes);
  void append(const Stored& source, uint64_t offset, uint64_t size);
  void move_to(const Path& path);

 private:
  Path path_;
  ScopedFd file_;
};

using ChangedPaths = std::vector<Path>;

class BucketStore {
 public:
  BucketStore(Path root, Path staging) : root_(std::move(root)), staging_(std::move(staging)) {}

  // "BUCKET/KEY", escaped.
  static std::string name_of(const std::string& bucket, const std::string& key);

  StagedFile stage() const { return StagedFile(staging_); }

  std::vector<std::string> buckets() const;
  bool has_bucket(const std::string& bucket) const;
  void make_bucket(const std::string& bucket, ChangedPaths& changed) const;
  void remove_bucket(const std::string& bucket, ChangedPaths& changed) const;

  std::optional<Stored> find(const std::string& bucket, const std::string& key) const;
  std::vector<std::string> keys(const std::string& bucket, const std::string& prefix) const;  // Sorted.
  Path put(const std::string& bucket, const std::string& key, StagedFile& bytes, const ObjectInfo& info,
           ChangedPaths& changed) const;
  void remove(const std::string& bucket, const std::string& key, ChangedPaths& changed) const;

  std::vector<Upload> uploads() const;  // By key, and then by age.
  std::optional<Upload> find_upload(const std::string& id) const;
  void begin_upload(const Upload& upload, ChangedPaths& changed) const;
  void remove_upload(const std::string& id, ChangedPaths& changed) const;
  std::vector<int> part_numbers(const std::string& id) const;
  std::optional<Stored> find_part(const std::string& id, int number) const;
  Path put_part(const std::string& id, int number, StagedFile& bytes, const ObjectInfo& info,
                ChangedPaths& changed) const;
  // Each is removed as soon as it is copied, so that the next can have its pages.
  void move_parts(const std::string& id, const std::vector<int>& numbers, StagedFile& bytes,
                  ChangedPaths& changed) const;

 private:
  Path path_of(const std::string& bucket, const std::string& key) const;
  Path info_path_of(const std::string& bucket, const std::string& key) const;
  Path folder_of_upload(const std::string& id) const;
  void write(const Path& path, std::string_view bytes, ChangedPaths& changed) const;

  Path root_;
  Path staging_;
};

}  // namespace derail::s3
