// One member's side of the collectives of a job that spans nodes. The coordinator holds them.
#pragma once

#include <span>

#include "derail/worker/meeting.h"

namespace derail {

class FarMeeting {
 public:
  FarMeeting(const std::string& socket, int rank, int attempt);

  // Replaces `data` by the operation's result. Throws as Meeting::meet does.
  void meet(const Operation& operation, std::span<std::byte> data, Meeting::Deadline deadline) const;

 private:
  void meet_once(const Operation& operation, std::span<std::byte> piece, Meeting::Deadline deadline) const;

  ScopedFd socket_;
  int rank_;
  int attempt_;
};

}  // namespace derail
