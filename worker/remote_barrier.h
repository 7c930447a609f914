// One member's side of the collectives of a job that spans nodes. The coordinator holds them.
#pragma once

#include <span>

#include "derail/worker/barrier.h"

namespace derail {

class RemoteBarrier {
 public:
  RemoteBarrier(const std::string& socket, int rank, int attempt);

  // Replaces `data` by the operation's result. Throws as Barrier::wait does.
  void wait(const Operation& operation, std::span<std::byte> data, Barrier::Deadline deadline) const;

 private:
  void wait_once(const Operation& operation, std::span<std::byte> piece, Barrier::Deadline deadline) const;

  ScopedFd socket_;
  int rank_;
  int attempt_;
};

}  // namespace derail
