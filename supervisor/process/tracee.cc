#include "derail/supervisor/process/tracee.h"

#include <fmt/core.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "derail/core/descriptor.h"
#include "derail/supervisor/process/proc.h"

namespace derail {
namespace {

constexpr int most_links = 40;

// These names mean something else to each process.
Path as_seen_by(pid_t thread, const Path& path) {
  static const std::vector<std::pair<Path, std::string>> own = {{"/proc/self", "."},
                                                                {"/proc/thread-self", "."},
                                                                {"/dev/fd", "fd"},
                                                                {"/dev/stdout", "fd/1"},
                                                                {"/dev/stderr", "fd/2"}};
  for (const auto& [name, entry] : own) {
    if (path.native().starts_with(name.native()) && is_within(path, name))
      return normalized(proc::path(thread, entry) / path.lexically_relative(name));
  }
  return path;
}

std::string read_text(pid_t thread, uint64_t address) {
  std::string text;
  // A piece never crosses the end of a page, since the next one may not be there.
  for (std::array<char, 256> piece{}; text.size() <= PATH_MAX;) {
    const size_t size = piece.size() - (address + text.size()) % piece.size();
    if (!read_memory(thread, address + text.size(), piece.data(), size)) break;
    const size_t length = strnlen(piece.data(), size);
    text.append(piece.data(), length);
    if (length < size) break;
  }
  return text;
}

Path real_path_of(const Path& path) {
  const ScopedFd fd(open(path.c_str(), O_PATH | O_CLOEXEC));
  return fd ? path_behind(fmt::format("/proc/self/fd/{}", fd.get())) : Path();
}

Path resolve_for(pid_t thread, Path path, bool follow) {
  for (int links = 0; links < most_links; ++links) {
    if (path.filename() == "." || path.filename() == "..") return real_path_of(path);
    const Path folder = real_path_of(path.parent_path());
    if (folder.empty()) break;
    path = folder / path.filename();
    const Path target = follow ? path_behind(path) : Path();
    // A file without a name can only be reached through its file descriptor.
    if (target.empty() || (is_within(path, "/proc") && !is_present(target))) return path;
    path = folder / as_seen_by(thread, target);
  }
  return {};
}

// The kernel resolves all but the last part, which may not be there yet.
Path resolve_in_root(const Path& root, Path path, bool follow) {
  const ScopedFd top(open(root.c_str(), O_PATH | O_CLOEXEC));
  const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
  for (int links = 0; links < most_links; ++links) {
    const Path last = path.filename() == ".." ? "" : path.filename();
    const Path parent = "." / (last.empty() ? path : path.parent_path());
    const ScopedFd folder(
        static_cast<int>(syscall(SYS_openat2, top.get(), parent.c_str(), &how, sizeof(how))));
    if (!folder) break;
    Path found = normalized(path_behind(descriptor_link(getpid(), folder.get())) / last);
    const Path target = follow ? path_behind(found) : Path();
    if (target.empty()) return found;
    path = parent / target;
  }
  return {};
}

}  // namespace

bool read_memory(pid_t thread, uint64_t address, void* out, size_t size) {
  const iovec here{out, size};
  const iovec there{reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
  return process_vm_readv(thread, &here, 1, &there, 1, 0) == static_cast<ssize_t>(size);
}

bool write_memory(pid_t thread, uint64_t address, const void* bytes, size_t size) {
  const ScopedFd memory(open(proc::path(thread, "mem").c_str(), O_WRONLY | O_CLOEXEC));
  return pwrite(memory.get(), bytes, size, static_cast<off_t>(address)) == static_cast<ssize_t>(size);
}

Path descriptor_link(pid_t thread, int fd) { return fmt::format("/proc/{}/fd/{}", thread, fd); }

Path path_behind(const Path& link) {
  std::error_code error;
  return std::filesystem::read_symlink(link, error);
}

Path TraceePath::base() const {
  return base_ == AT_FDCWD ? proc::path(thread_, "cwd") : descriptor_link(thread_, base_);
}

const std::string& TraceePath::text() const {
  return text_ ? *text_ : text_.emplace(read_text(thread_, address_));
}

const Path& TraceePath::spelling() const {
  if (spelling_) return *spelling_;
  std::string name = text();
  while (name.size() > 1 && name.ends_with('/')) name.pop_back();
  if (is_in_root_) return spelling_.emplace(resolve_in_root(base(), name, true));
  return spelling_.emplace(name.empty() ? base() : base() / as_seen_by(thread_, name));
}

const Path& TraceePath::resolved(bool follow) const {
  std::optional<Path>& path = resolved_[follow ? 1 : 0];
  if (!path)
    path = is_in_root_ ? resolve_in_root(base(), text(), follow) : resolve_for(thread_, spelling(), follow);
  return *path;
}

Path TraceePath::first_obstacle() const {
  for (Path above = spelling().parent_path(); above.has_relative_path(); above = above.parent_path()) {
    if (Path found = resolve_for(thread_, above, false); !found.empty()) return found;
  }
  return {};
}

DescriptorState descriptor_state(pid_t thread, int fd) {
  const std::string text = try_read_file(proc::path(thread, fmt::format("fdinfo/{}", fd))).value_or("");
  const auto field = [&](std::string_view key, int base) -> uint64_t {
    const size_t at = text.find(key);
    return at == std::string::npos ? 0 : std::strtoull(&text[at + key.size()], nullptr, base);
  };
  return {field("pos:", 10), field("flags:", 8)};
}

std::optional<uint64_t> find_system_call(pid_t thread) {
  constexpr uint64_t most_searched = uint64_t{256} << 10;
  const std::vector<proc::Mapping> mappings = proc::mappings(thread);
  for (auto mapping = mappings.rbegin(); mapping != mappings.rend(); ++mapping) {
    std::string code(mapping->executable ? std::min(mapping->end - mapping->start, most_searched) : 0, '\0');
    if (code.empty() || !read_memory(thread, mapping->start, code.data(), code.size())) continue;
    if (const size_t at = code.find(Registers::system_call_instruction); at != std::string::npos)
      return mapping->start + at;
  }
  return std::nullopt;
}

}  // namespace derail
