#include "derail/core/json.h"

#include <fmt/core.h>

#include "derail/checkpoint/compare/contents.h"

namespace derail {
namespace {

constexpr size_t max_bytes = size_t{16} << 20;

void flatten(const Json& value, const std::string& name, Contents& contents) {
  if (value.is_number_float()) {
    contents[name] = value.get<double>();
  } else if (!value.is_structured() || value.empty()) {
    contents[name] = dump_json(value);
  } else {
    for (const auto& [key, item] : value.items()) {
      const bool is_plain = key.find_first_of(".[\"") == std::string::npos;
      flatten(item,
              value.is_array() ? fmt::format("{}[{}]", name, key)
                               : fmt::format("{}.{}", name, is_plain ? key : dump_json(Json(key))),
              contents);
    }
  }
}

}  // namespace

Contents read_json(const Path& file) {
  Contents contents;
  try {
    flatten(parse_json(read_file(file, max_bytes)), "$", contents);
  } catch (const Json::exception& error) {
    throw Error(error.what());
  }
  return contents;
}

}  // namespace derail
