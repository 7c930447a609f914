// The memory, the descriptors and the paths of a traced thread, as they are to be reached from here. The
// thread may vanish at any moment, and then these come back empty.
#pragma once

#include <fcntl.h>

#include "derail/core/files.h"

namespace derail {

// A path as a system call takes it.
struct PathArgument {
  int base = AT_FDCWD;
  uint64_t address = 0;
  bool is_in_root = false;  // `base` stands for "/", as with RESOLVE_IN_ROOT.
};

// A path that leads from here to where the name leads for the thread.
Path spelling_of(pid_t thread, PathArgument name);

// The path as the thread would find it, without links but for the last part unless `follow`. Empty if a
// folder on the way is missing.
Path locate(pid_t thread, PathArgument name, bool follow);

bool read_memory(pid_t thread, uint64_t address, void* out, size_t size);
bool write_memory(pid_t thread, uint64_t address, const void* bytes, size_t size);

// What a descriptor stands for, as a path that can be opened from here, and as the name that it has now.
Path descriptor_link(pid_t thread, int fd);
Path path_behind(const Path& link);

struct DescriptorState {
  uint64_t position = 0;
  uint64_t flags = 0;
};
DescriptorState descriptor_state(pid_t thread, int fd);

}  // namespace derail
