// What torch.save writes: a pickle whose references stand for storages, and the storages' bytes beside it.
#pragma once

#include "derail/checkpoint/formats/formats.h"

namespace derail::formats {

// Nothing if the zip file is not PyTorch's.
std::optional<Value> read_torch_zip(const Members& members, ReadContext& context);

// The legacy format's first pickle, and what follows that one.
bool is_legacy_torch_signature(const Value& value);
Value read_legacy_torch(Bytes rest, ReadContext& context);

}  // namespace derail::formats
