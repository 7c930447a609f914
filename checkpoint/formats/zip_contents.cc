// What a zip file holds: a PyTorch file, a Keras model, NumPy's arrays, or just files.
#include <algorithm>

#include "derail/checkpoint/formats/torch.h"
#include "derail/checkpoint/formats/zip.h"

namespace derail::formats {
namespace {

void name_as_keras(Value& archive) {
  for (auto& [key, value] : archive.entries) {
    if (key.text == "config.json") key = {Key::Kind::detail, "config"};
    if (key.text == "model.weights.h5") key = {Key::Kind::content};
  }
}

Value read_zip(const Members& members, ReadContext& context) {
  if (std::optional<Value> value = read_torch_zip(members, context)) return std::move(*value);
  Value archive = map_value(read_members(members, context));
  if (members.contains("config.json") && members.contains("model.weights.h5")) name_as_keras(archive);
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
