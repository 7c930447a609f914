// io_uring and Linux AIO work on files without a system call for each operation.
#pragma once

#include "derail/supervisor/intercept/decode.h"

namespace derail {

// False for a ring that only registers file descriptors with epoll. libuv has such a one, and so has every
// process with a store of torch.distributed.
bool may_reach_files_unseen(const DecodedCall& call);

}  // namespace derail
