// Mount and network namespaces, without root where the system allows it. Nothing here is visible outside the
// calling process and its descendants, and it all ends with the last of them.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "derail/core/files.h"

namespace derail {

struct Namespaces {
  bool mounts = false;
  bool network = false;  // With nothing but a loopback interface.
  pid_t beside = 0;      // If a user namespace is needed, that of this process is joined.
};

// The caller must have a single thread. An ordinary user also gets a user namespace, and keeps their ids.
void enter_namespaces(Namespaces wanted);

// For a child that is about to execute a program which has to enter its siblings' namespaces.
void keep_right_to_join_namespaces();

// Enters the namespaces in a child and calls `next` there. Returns the error, if any.
std::optional<std::string> why_namespaces_fail(Namespaces wanted, const std::function<void()>& next = {});

void bind_mount(const Path& from, const Path& to);
void bind_mount_read_only(const Path& from, const Path& to);

}  // namespace derail
