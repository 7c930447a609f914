#include "derail/core/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <vector>

#include "derail/core/error.h"

namespace derail {
namespace {

void close_between(int first, int last) {
  if (first > last || close_range(first, last, 0) == 0) return;
  const long end = std::min<long>(last, sysconf(_SC_OPEN_MAX));  // Kernels before 5.9.
  for (int fd = first; fd <= end; ++fd) close(fd);
}

}  // namespace

void ScopedFd::reset(int fd) noexcept {
  if (fd_ >= 0) close(fd_);
  fd_ = fd;
}

ScopedFd open_file(const std::string& path, int flags, mode_t mode) {
  return ScopedFd(checked(TEMP_FAILURE_RETRY(open(path.c_str(), flags | O_CLOEXEC, mode)), "open", path));
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  return {ScopedFd(ends[0]), ScopedFd(ends[1])};
}

void set_nonblocking(int fd) {
  checked(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK), "make a descriptor non-blocking");
}

void write_all(int fd, std::string_view bytes, std::string_view path) {
  while (!bytes.empty()) {
    bytes.remove_prefix(checked(TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size())), "write", path));
  }
}

size_t read_at(int fd, std::span<char> buffer, off_t offset, std::string_view path) {
  size_t done = 0;
  while (done < buffer.size()) {
    const auto rest = buffer.subspan(done);
    const ssize_t count =
        checked(TEMP_FAILURE_RETRY(pread(fd, rest.data(), rest.size(), offset + static_cast<off_t>(done))),
                "read", path);
    if (count == 0) break;
    done += count;
  }
  return done;
}

void close_other_descriptors(std::span<const int> keep) {
  std::vector<int> sorted(keep.begin(), keep.end());
  std::sort(sorted.begin(), sorted.end());
  int first = STDERR_FILENO + 1;
  for (const int fd : sorted) {
    close_between(first, fd - 1);
    first = std::max(first, fd + 1);
  }
  close_between(first, INT_MAX);
}

}  // namespace derail
