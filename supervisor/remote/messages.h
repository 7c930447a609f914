// What the coordinator and its agents say: a frame is a list of objects, each named by its "is". Both sides
// are the same version of derail, so this may change freely. Include it from sources only.
#pragma once

#include "derail/supervisor/control/wire.h"
#include "derail/supervisor/job/conventions.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Placement, hosts, nodes, interface, ports, master_port)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Workspace::Share, root, protection)

// MessagePack, since it takes any bytes.
inline std::string pack(const Json& messages) {
  std::string bytes;
  Json::to_msgpack(messages, bytes);
  return bytes;
}

inline Json unpack(const std::string& bytes) { return Json::from_msgpack(bytes); }

}  // namespace derail
