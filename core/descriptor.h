// Ownership of file descriptors, and whole reads and writes on them. All are opened close-on-exec.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace derail {

class ScopedFd {
 public:
  ScopedFd() = default;
  explicit ScopedFd(int fd) : fd_(fd) {}
  ScopedFd(ScopedFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  ScopedFd& operator=(ScopedFd&& other) noexcept {
    reset(std::exchange(other.fd_, -1));
    return *this;
  }
  ~ScopedFd() { reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  void reset(int fd = -1) noexcept;
  int release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

struct Pipe {
  ScopedFd reader;
  ScopedFd writer;
};

ScopedFd open_file(const std::string& path, int flags, mode_t mode = 0666);
Pipe make_pipe();
void set_nonblocking(int fd);

// `path` is only for the error's text.
void write_all(int fd, std::string_view bytes, std::string_view path);

// Fills `buffer` from `offset`. Returns the count of bytes read, which is short only at the end of the file.
size_t read_at(int fd, std::span<char> buffer, off_t offset, std::string_view path);

// Closes everything but the standard streams and `keep`. For a freshly forked child.
void close_other_descriptors(std::span<const int> keep);

}  // namespace derail
