#include "derail/checkpoint/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "derail/core/processor.h"

namespace derail {

Checksum::Checksum() : state_(std::make_shared<XXH3_state_t>()) {
  XXH3_64bits_reset(static_cast<XXH3_state_t*>(state_.get()));
}

void Checksum::add(std::string_view piece) {
  bytes_ += piece.size();
  if (has_wide_vectors()) return add_with_wide_vectors(state_.get(), piece.data(), piece.size());
  XXH3_64bits_update(static_cast<XXH3_state_t*>(state_.get()), piece.data(), piece.size());
}

uint64_t Checksum::value() const { return XXH3_64bits_digest(static_cast<XXH3_state_t*>(state_.get())); }

}  // namespace derail
