// MessagePack, with the meaning of its extension types left to the caller.
#pragma once

#include "derail/checkpoint/formats/tree_builder.h"

namespace derail::formats {

// Adds one key or one value.
using ExtensionReader = std::function<void(int8_t type, const Bytes& data, TreeBuilder& builder)>;

// Exactly one document, or else ForeignFormat. Its binary values are blobs, and an extension without a reader
// is Unsupported.
Value parse_msgpack(const Bytes& bytes, ReadContext& context, const ExtensionReader& read_extension = {});

}  // namespace derail::formats
