// The memory, the file descriptors and the paths of a traced thread, as they are to be reached from here. The
// thread may vanish at any moment, and then these come back empty.
#pragma once

#include <fcntl.h>

#include <array>
#include <optional>

#include "derail/core/files.h"

namespace derail {

// A path that a stopped thread has given to a system call. Each of its forms is worked out when it is first
// asked for and then kept, so it must not outlive a change of the folders on its way.
class TraceePath {
 public:
  TraceePath() = default;
  // `base` is a file descriptor or AT_FDCWD. With `is_in_root` it stands for "/", as with RESOLVE_IN_ROOT.
  TraceePath(pid_t thread, int base, uint64_t address, bool is_in_root = false)
      : thread_(thread), base_(base), address_(address), is_in_root_(is_in_root) {}

  // As it lies in the thread's memory.
  const std::string& text() const;

  // A path that leads from here to where the text leads for the thread. Without a text, to the base.
  const Path& spelling() const;

  // Absolute, and without links but for the last part unless `follow`. Empty if a folder on the way is
  // missing.
  const Path& resolved(bool follow) const;

  // The same for the first entry on the way that is missing, or is no folder.
  Path first_obstacle() const;

  // Whether the text is one name in a folder that the thread has open.
  bool is_name_in_open_folder() const { return base_ != AT_FDCWD && text().find('/') == std::string::npos; }

 private:
  Path base() const;

  pid_t thread_ = 0;
  int base_ = AT_FDCWD;
  uint64_t address_ = 0;
  bool is_in_root_ = false;
  mutable std::optional<std::string> text_;
  mutable std::optional<Path> spelling_;
  mutable std::array<std::optional<Path>, 2> resolved_;  // By `follow`.
};

bool read_memory(pid_t thread, uint64_t address, void* out, size_t size);
bool write_memory(pid_t thread, uint64_t address, const void* bytes, size_t size);

// What a file descriptor stands for, as a path that can be opened from here, and as the name that it has now.
Path descriptor_link(pid_t thread, int fd);
Path path_behind(const Path& link);

struct DescriptorState {
  uint64_t position = 0;
  uint64_t flags = 0;
};
DescriptorState descriptor_state(pid_t thread, int fd);

// The address of a system call instruction, with which the thread can be made to make any.
std::optional<uint64_t> find_system_call(pid_t thread);

}  // namespace derail
