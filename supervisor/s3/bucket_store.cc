#include "derail/supervisor/s3/bucket_store.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "derail/core/error.h"
#include "derail/core/message.h"
#include "derail/core/paths.h"
#include "derail/core/storage_paths.h"
#include "derail/core/text.h"
#include "derail/supervisor/s3/checksums.h"

namespace derail::s3 {
namespace fs = std::filesystem;
namespace {

constexpr size_t longest_name = 240;

std::vector<std::string> escaped_segments(const std::string& key) {
  std::vector<std::string> names(1);
  for (const char letter : key) {
    if (letter != '/' && names.back().size() >= longest_name) {
      names.back() += "%+";
      names.emplace_back();
    }
    if (letter == '/') {
      names.emplace_back();
    } else {
      names.back() += letter == '%'    ? std::string("%25")
                      : letter == '\0' ? std::string("%00")
                                       : std::string(1, letter);
    }
  }
  for (std::string& name : names)
    name = name.empty() ? "%" : name == "." ? "%2E" : name == ".." ? "%2E%2E" : name;
  return names;
}

// With the slash that follows it, if it is a folder.
std::string unescaped(std::string name, bool is_folder) {
  if (name.ends_with("%f") || name.ends_with("%d")) name.resize(name.size() - 2);
  if (name.ends_with("%+")) return percent_decoded(name.substr(0, name.size() - 2));
  return (name == "%" ? "" : percent_decoded(name)) + (is_folder ? "/" : "");
}

std::vector<fs::directory_entry> entries_in(const Path& folder) {
  std::error_code ignored;
  return {fs::directory_iterator(folder, ignored), fs::directory_iterator()};
}

void collect_keys(const Path& folder, const std::string& above, const std::string& prefix,
                  std::vector<std::string>& keys) {
  for (const fs::directory_entry& entry : entries_in(folder)) {
    std::string key = above + unescaped(entry.path().filename(), entry.is_directory());
    if (entry.is_directory() && (key.starts_with(prefix) || prefix.starts_with(key)))
      collect_keys(entry, key, prefix, keys);
    if (!entry.is_directory() && key.starts_with(prefix)) keys.push_back(std::move(key));
  }
}

void make_folders(const Path& folder, ChangedPaths& changed) {
  if (is_present(folder)) return;
  make_folders(folder.parent_path(), changed);
  fs::create_directory(changed.emplace_back(folder));
}

void place(StagedFile& bytes, const Path& path, ChangedPaths& changed) {
  make_folders(path.parent_path(), changed);
  bytes.move_to(changed.emplace_back(path));
}

std::optional<Stored> open_stored(const Path& path, const Path& info) {
  ScopedFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW));
  struct stat status {};
  const std::optional<std::string> message = try_read_file(info);
  if (!file || !message || fstat(file.get(), &status) < 0) return std::nullopt;
  return Stored{path, std::move(file), static_cast<uint64_t>(status.st_size), nanoseconds_of(status.st_mtim),
                decode_message<ObjectInfo>(*message)};
}

}  // namespace

StagedFile::StagedFile(const Path& folder) {
  static std::atomic<uint64_t> count = 0;
  path_ = folder / std::to_string(count++);
  file_ = open_file(path_, O_WRONLY | O_CREAT | O_TRUNC, 0600);
}

void StagedFile::append(std::string_view bytes) { write_all(file_.get(), bytes, "an object"); }

void StagedFile::append(const Stored& source, uint64_t offset, uint64_t size) {
  for (auto from = static_cast<off_t>(offset); size > 0;) {
    const ssize_t count = checked(copy_file_range(source.file.get(), &from, file_.get(), nullptr, size, 0),
                                  "copy", "an object");
    if (count == 0) throw Error("an object has become shorter");
    size -= count;
  }
}

// The kernel's own stamps are too coarse to tell which of two objects is the newer.
void StagedFile::move_to(const Path& path) {
  const std::array<timespec, 2> times = {{{0, UTIME_OMIT}, to_timespec(Duration(wall_time()))}};
  futimens(file_.get(), times.data());
  fs::rename(path_, path);
}

std::string BucketStore::name_of(const std::string& bucket, const std::string& key) {
  return key.empty() ? bucket : bucket + "/" + join(escaped_segments(key), "/");
}

Path BucketStore::path_of(const std::string& bucket, const std::string& key) const {
  const std::vector<std::string> names = escaped_segments(key);
  Path path = root_ / bucket;
  for (const std::string& name : names) {
    const bool is_folder = &name != &names.back();
    const Path alias = path / (name + (is_folder ? "%d" : "%f"));
    std::error_code ignored;
    const fs::file_status plain = fs::symlink_status(path /= name, ignored);
    if (fs::exists(plain) ? fs::is_directory(plain) != is_folder || is_present(alias) : is_present(alias))
      path = alias;
  }
  return path;
}

Path BucketStore::info_path_of(const std::string& bucket, const std::string& key) const {
  const auto hash = make_checksum("sha1");
  hash->add(name_of(bucket, key));
  return root_ / object_info_folder / to_hex(hash->finish());
}

// An id comes from the client, so it is no path.
Path BucketStore::folder_of_upload(const std::string& id) const {
  return root_ / uploads_folder / to_hex(id.substr(0, 100));
}

void BucketStore::write(const Path& path, std::string_view bytes, ChangedPaths& changed) const {
  StagedFile file = stage();
  file.append(bytes);
  place(file, path, changed);
}

std::vector<std::string> BucketStore::buckets() const {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : entries_in(root_)) {
    if (entry.path().filename().native()[0] != '%') names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

bool BucketStore::has_bucket(const std::string& bucket) const { return is_present(root_ / bucket); }

void BucketStore::make_bucket(const std::string& bucket, ChangedPaths& changed) const {
  make_folders(root_ / bucket, changed);
}

void BucketStore::remove_bucket(const std::string& bucket, ChangedPaths& changed) const {
  fs::remove(changed.emplace_back(root_ / bucket));
}

std::optional<Stored> BucketStore::find(const std::string& bucket, const std::string& key) const {
  return open_stored(path_of(bucket, key), info_path_of(bucket, key));
}

std::vector<std::string> BucketStore::keys(const std::string& bucket, const std::string& prefix) const {
  std::vector<std::string> found;
  collect_keys(root_ / bucket, "", prefix, found);
  std::ranges::sort(found);
  return found;
}

Path BucketStore::put(const std::string& bucket, const std::string& key, StagedFile& bytes,
                      const ObjectInfo& info, ChangedPaths& changed) const {
  write(info_path_of(bucket, key), encode_message(info), changed);
  place(bytes, path_of(bucket, key), changed);
  return changed.back();
}

void BucketStore::remove(const std::string& bucket, const std::string& key, ChangedPaths& changed) const {
  const Path object = path_of(bucket, key);
  for (const Path& file : {info_path_of(bucket, key), object}) {
    if (unlink(file.c_str()) == 0) changed.push_back(file);
  }
  for (Path folder = object.parent_path(); folder != root_ / bucket && rmdir(folder.c_str()) == 0;
       folder = folder.parent_path())
    changed.push_back(folder);
}

std::vector<Upload> BucketStore::uploads() const {
  std::vector<Upload> all;
  for (const fs::directory_entry& entry : entries_in(root_ / uploads_folder)) {
    if (const auto message = try_read_file(entry.path() / "info"))
      all.push_back(decode_message<Upload>(*message));
  }
  std::ranges::sort(all, {}, [](const Upload& one) { return std::pair(one.key, one.id); });
  return all;
}

std::optional<Upload> BucketStore::find_upload(const std::string& id) const {
  const auto message = try_read_file(folder_of_upload(id) / "info");
  return message ? std::optional(decode_message<Upload>(*message)) : std::nullopt;
}

void BucketStore::begin_upload(const Upload& upload, ChangedPaths& changed) const {
  write(folder_of_upload(upload.id) / "name", "s3://" + name_of(upload.bucket, upload.key), changed);
  write(folder_of_upload(upload.id) / "info", encode_message(upload), changed);
}

void BucketStore::remove_upload(const std::string& id, ChangedPaths& changed) const {
  for (const fs::directory_entry& entry : entries_in(folder_of_upload(id))) changed.push_back(entry);
  remove_tree(changed.emplace_back(folder_of_upload(id)));
}

std::vector<int> BucketStore::part_numbers(const std::string& id) const {
  std::vector<int> numbers;
  for (const fs::directory_entry& entry : entries_in(folder_of_upload(id))) {
    if (const auto number = parse_integer(entry.path().filename().native()))
      numbers.push_back(static_cast<int>(*number));
  }
  std::ranges::sort(numbers);
  return numbers;
}

std::optional<Stored> BucketStore::find_part(const std::string& id, int number) const {
  const Path part = folder_of_upload(id) / std::to_string(number);
  return open_stored(part, Path(part).concat(".info"));
}

Path BucketStore::put_part(const std::string& id, int number, StagedFile& bytes, const ObjectInfo& info,
                           ChangedPaths& changed) const {
  Path part = folder_of_upload(id) / std::to_string(number);
  write(Path(part).concat(".info"), encode_message(info), changed);
  place(bytes, part, changed);
  return part;
}

void BucketStore::move_parts(const std::string& id, const std::vector<int>& numbers, StagedFile& bytes,
                             ChangedPaths& changed) const {
  for (const int number : numbers) {
    const std::optional<Stored> part = find_part(id, number);
    if (!part) throw Error("a part has gone");
    bytes.append(*part, 0, part->size);
    fs::remove(changed.emplace_back(part->path));
  }
}

}  // namespace derail::s3
