// Compiled for wide vectors. It must use no inline function that another file could share with it.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "derail/checkpoint/checksum.h"

namespace derail {

void Checksum::add_with_wide_vectors(void* state, const char* piece, size_t size) {
  XXH3_64bits_update(static_cast<XXH3_state_t*>(state), piece, size);
}

}  // namespace derail
