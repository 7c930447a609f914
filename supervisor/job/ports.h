// Free TCP ports on the loopback interface.
#pragma once

#include "derail/core/descriptor.h"

namespace derail {

// A port that was free, and that no other run of derail picks for as long as this lives. It lies below the
// range from which the kernel picks, so no outgoing connection takes it before the job binds it.
class ReservedPort {
 public:
  ReservedPort();

  int number() const { return number_; }

 private:
  int number_ = 0;
  ScopedFd claim_;
};

}  // namespace derail
