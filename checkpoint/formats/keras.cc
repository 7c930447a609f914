// The files around a Keras model's weights, in a .keras file or in a folder.
#include "derail/checkpoint/formats/formats.h"

namespace derail::formats {
namespace {

void erase_everywhere(Value& value, std::string_view key) {
  value.erase(key);
  for (Entry& entry : value.entries) erase_everywhere(entry.value, key);
}

}  // namespace

bool is_beside_keras_metadata(const File& file) {
  const auto metadata = file.has_sibling("config.json") ? file.siblings->find("metadata.json") : std::nullopt;
  return metadata && metadata->head(200).find("\"date_saved\"") != std::string::npos;
}

Value read_keras_json(const File& file, ReadContext& context) {
  Value value = parse_json_value(file.bytes.all(most_text_bytes), context);
  value.erase("date_saved");
  value.erase("keras_version");
  erase_everywhere(value, "shared_object_id");  // An address in memory.
  return value;
}

}  // namespace derail::formats
