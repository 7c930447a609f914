// A file of pickles, one after another.
#include "derail/checkpoint/formats/formats.h"
#include "derail/checkpoint/formats/pickle.h"
#include "derail/checkpoint/formats/torch.h"

namespace derail::formats {
namespace {

Value read_all(Bytes rest, ReadContext& context) {
  std::vector<Value> values;
  do {
    values.push_back(pickled_value(take_pickle(rest, context), context));
    if (values.size() == 1 && is_legacy_torch_signature(values[0])) return read_legacy_torch(rest, context);
  } while (rest.head(1) == "\x80");
  context.leave_unexplained("bytes after its pickle", rest);
  return one_or_list(std::move(values));
}

}  // namespace

Value read_pickles(const File& file, ReadContext& context) {
  if (file.bytes.head(1) == "\x80") return read_all(file.bytes, context);
  // The protocols 0 and 1 have no signature, and text can begin like them.
  return or_foreign([&] {
    Bytes rest = file.bytes;
    Value value = pickled_value(take_pickle(rest, context), context);
    if (!rest.empty()) throw ForeignFormat("there is more after its pickle");
    return value;
  });
}

}  // namespace derail::formats
