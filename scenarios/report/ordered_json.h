// JSON that keeps its keys in order, since people read report.json too. Include it from sources alone.
#pragma once

#include "derail/core/json.h"

namespace derail {

using Object = nlohmann::ordered_json;

inline Object parse_object(std::string_view text) {
  static_cast<void>(parse_json(text));  // For its limit on nesting.
  return Object::parse(text);
}

}  // namespace derail
