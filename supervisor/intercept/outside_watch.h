// What a job uses beyond its own folder. Trials side by side would share it, and no journal can bring it
// back.
#pragma once

#include <set>

#include "derail/core/history.h"
#include "derail/supervisor/intercept/decode.h"

namespace derail {

// Where a bind makes a socket file. Empty if it makes none.
Path socket_file_of(const DecodedCall& bind);

class OutsideWatch {
 public:
  // For a bind, a listen or a connect that has returned `result`.
  void on_result(const DecodedCall& call, pid_t process, int64_t result);

  OutsideUsed summary(const std::set<Path>& written_files) const;

 private:
  std::set<std::string> claimed_;
  std::set<int> own_ports_;
  std::set<std::pair<std::string, int>> contacted_;
};

}  // namespace derail
