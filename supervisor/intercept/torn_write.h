// Makes a stopped thread's write land only its first bytes, by changing its arguments.
#pragma once

#include "derail/supervisor/intercept/decode.h"

namespace derail {

class TornWrite {
 public:
  TornWrite(const DecodedCall& call, uint64_t bytes);

  // Once the call has returned: gives the thread its own arguments back.
  void restore(const DecodedCall& call) const;

 private:
  uint64_t patched_address_ = 0;  // The length in one of its iovecs, if that was changed.
  uint64_t old_length_ = 0;
};

}  // namespace derail
