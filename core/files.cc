#include "derail/core/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "derail/core/descriptor.h"
#include "derail/core/error.h"
#include "derail/core/storage_paths.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

Path folder_of(const Path& path) { return path.has_parent_path() ? path.parent_path() : Path("."); }

}  // namespace

const Path& programs_folder() {
  static const Path folder = [] {
    std::error_code error;
    return fs::read_symlink("/proc/self/exe", error).parent_path();
  }();
  return folder;
}

std::string read_file(const Path& path, size_t limit) {
  const ScopedFd file = open_file(path, O_RDONLY);
  const auto check_size = [&](size_t size) {
    if (size > limit) throw Error(fmt::format("{} is larger than {} bytes", path.native(), limit));
  };
  // A pipe or a device does not say how much it holds, so the loop checks too.
  if (struct stat status{}; limit != SIZE_MAX && fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode))
    check_size(status.st_size);
  std::string content;
  std::array<char, 16384> buffer;
  while (const ssize_t count = checked(TEMP_FAILURE_RETRY(read(file.get(), buffer.data(), buffer.size())),
                                       "read", path.native())) {
    check_size(content.size() + count);
    content.append(buffer.data(), count);
  }
  return content;
}

std::optional<std::string> try_read_file(const Path& path) {
  try {
    return read_file(path);
  } catch (const SystemError&) {
    return std::nullopt;
  }
}

void write_file(const Path& path, std::string_view bytes) {
  write_all(open_file(path, O_WRONLY | O_CREAT | O_TRUNC).get(), bytes, path.native());
}

void replace_file_durably(const Path& path, const std::function<void(int fd)>& write) {
  const std::string temporary = path.native() + ".tmp";
  const ScopedFd file = open_file(temporary, O_WRONLY | O_CREAT | O_TRUNC);
  try {
    write(file.get());
    checked(fsync(file.get()), "sync", temporary);
    checked(rename(temporary.c_str(), path.c_str()), "rename", temporary);
  } catch (const Error&) {
    unlink(temporary.c_str());
    throw;
  }
  sync_directory(folder_of(path));
}

void sync_directory(const Path& path) {
  checked(fsync(open_file(path, O_RDONLY | O_DIRECTORY).get()), "sync", path.native());
}

void make_directories_durably(const Path& path) {
  const Path folder = normalized(path);
  if (folder.empty() || is_present(folder)) return;
  make_directories_durably(folder.parent_path());
  if (mkdir(folder.c_str(), 0777) < 0 && errno != EEXIST) throw_errno("make the folder", folder.native());
  sync_directory(folder_of(folder));
}

void remove_tree(const Path& path) {
  std::error_code error;
  if (fs::is_directory(fs::symlink_status(path, error))) {
    fs::permissions(path, fs::perms::owner_all, fs::perm_options::add, error);
    std::vector<Path> children;
    for (const auto& entry : fs::directory_iterator(path, error)) children.push_back(entry.path());
    for (const Path& child : children) remove_tree(child);
  }
  if (remove(path.c_str()) < 0 && errno != ENOENT && errno != ENOTDIR) throw_errno("remove", path.native());
}

bool is_present(const Path& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0;
}

bool is_within(const Path& path, const Path& folder) {
  // The file watch asks this for every call, and its paths are normal already.
  const auto is_normal = [](const std::string& text) {
    return text.size() > 1 && text[0] == '/' && text.back() != '/' && text.find("//") == std::string::npos &&
           text.find("/./") == std::string::npos && text.find("/..") == std::string::npos &&
           !text.ends_with("/.");
  };
  if (const std::string& text = path.native(), &start = folder.native(); is_normal(text) && is_normal(start))
    return text.starts_with(start) && (text.size() == start.size() || text[start.size()] == '/');
  const Path inner = normalized(path);
  const Path outer = normalized(folder);
  return std::mismatch(outer.begin(), outer.end(), inner.begin(), inner.end()).first == outer.end();
}

Path normalized(const Path& path) {
  const Path normal = path.lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

std::vector<Path> files_below(const Path& path) {
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  if (fs::is_regular_file(status)) return {path};
  std::vector<Path> files;
  if (!fs::is_directory(status)) return files;
  // Not a recursive iterator: that gives up on the whole tree when a running job removes one folder.
  for (fs::directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
    for (Path& file : files_below(entry->path())) files.push_back(std::move(file));
  }
  std::sort(files.begin(), files.end());
  return files;
}

std::string literal_glob(std::string_view path) {
  std::string glob;
  for (const char character : path) {
    if (std::string_view("*?[\\").find(character) != std::string_view::npos) glob += '\\';
    glob += character;
  }
  return glob;
}

std::vector<Path> expand_glob(const Path& folder, const std::string& pattern) {
  if (is_s3_url(pattern)) {
    const Path buckets = buckets_folder(folder);
    return expand_glob(buckets,
                       (folder / local_spelling(pattern)).lexically_normal().lexically_relative(buckets));
  }
  if (is_present(folder / pattern)) return {folder / pattern};
  glob_t found{};
  glob((Path(literal_glob(folder.native())) / pattern).c_str(), 0, nullptr, &found);
  std::vector<Path> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

}  // namespace derail
