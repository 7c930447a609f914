// JSON that keeps its keys in order, since people read report.json too. Include it from sources alone.
#pragma once

#include "derail/core/json.h"

namespace derail {

using Object = nlohmann::ordered_json;

inline Object parse_object(std::string_view text) {
  check_json_limits(text, SIZE_MAX);
  return Object::parse(text);
}

}  // namespace derail
