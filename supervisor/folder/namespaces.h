// Mount and network namespaces, without root where the system allows it. Nothing here is visible outside the
// calling process and its descendants, and it all ends with the last of them.
#pragma once

#include <optional>
#include <string>

#include "derail/core/files.h"

namespace derail {

struct Namespaces {
  bool mounts = false;
  bool network = false;  // With nothing but a loopback interface.
};

// The caller must have a single thread. An ordinary user also gets a user namespace, and keeps their ids.
void enter_namespaces(Namespaces wanted);

// Tries it in a child. Nothing if it works.
std::optional<std::string> why_namespaces_fail(Namespaces wanted);

void bind_mount(const Path& from, const Path& to);
void bind_mount_read_only(const Path& from, const Path& to);

}  // namespace derail
