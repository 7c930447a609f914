// What derail-unpack writes to its standard output, which is a file:
//
//   the bytes of arrays and members, one MessagePack document, the document's offset in 8 bytes
//
// The document is [tree, how many bytes of the input the tree explains].
#pragma once

#include <cstdint>

namespace derail::formats {

enum class UnpackerExtension : int8_t {
  bytes =
      1,  // [is in the input and not the output, offset, size], and for an array [dtype, width, shape] too.
  unknown = 2,    // Why, as text.
  attribute = 3,  // The keys of these kinds, as text.
  detail = 4,
  content = 5,
};

// With any but the first, the standard error says why.
enum class UnpackerStatus { done = 0, damaged = 64, too_large, unsupported };

}  // namespace derail::formats
