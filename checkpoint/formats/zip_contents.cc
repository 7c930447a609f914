// What a zip file holds: a PyTorch file, a Keras model, NumPy's arrays, or just files.
#include <algorithm>

#include "derail/checkpoint/formats/torch.h"
#include "derail/checkpoint/formats/zip.h"

namespace derail::formats {
namespace {

void erase_everywhere(Value& value, std::string_view key) {
  value.erase(key);
  for (Entry& entry : value.entries) erase_everywhere(entry.value, key);
}

bool is_keras(const Value& archive) {
  const Value* metadata = archive.find("metadata.json");
  return metadata != nullptr && metadata->find("date_saved") != nullptr &&
         archive.find("config.json") != nullptr;
}

void name_as_keras(Value& archive) {
  for (auto& [key, value] : archive.entries) {
    if (key.text == "metadata.json") {
      value.erase("date_saved");
      value.erase("keras_version");
    } else if (key.text == "config.json") {
      key = {Key::Kind::detail, "config"};
      erase_everywhere(value, "shared_object_id");  // An address in memory.
    } else if (key.text == "model.weights.h5") {
      key = {Key::Kind::content};
    }
  }
}

Value read_zip(const Members& members, ReadContext& context) {
  if (std::optional<Value> value = read_torch_zip(members, context)) return std::move(*value);
  Value archive = map_value(read_members(members, context));
  if (is_keras(archive)) name_as_keras(archive);
  if (std::all_of(members.begin(), members.end(),
                  [](const auto& member) { return member.first.ends_with(".npy"); })) {
    archive.spelling = Value::Spelling::npz;
    for (Entry& entry : archive.entries) entry.key.text.resize(entry.key.text.rfind('.'));
  }
  return archive;
}

}  // namespace

Value read_zips(const File& file, ReadContext& context) {
  std::vector<Value> values;
  for (const Members& members : list_zips(file.bytes, context)) values.push_back(read_zip(members, context));
  return one_or_list(std::move(values));
}

}  // namespace derail::formats
