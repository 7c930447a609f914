#pragma once

#include "derail/checkpoint/storage/local_disk.h"

namespace derail {

// An object is stored whole when its file is closed, which a kill does too. A power loss closes nothing, so
// it leaves the old object, or none. The job's other files are on a local disk.
class BucketMount : public LocalDisk {
 public:
  DiskState state_at(const Journal& journal, const Cut& cut) const override;
};

}  // namespace derail
