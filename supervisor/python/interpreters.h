// Python interpreters that have imported a program's libraries, and fork for each start of it.
//
// They belong to a holder process, which is confined as a supervisor is, and which ends them when this
// object is destroyed or its process is dead.
#pragma once

#include "derail/core/child_process.h"
#include "derail/supervisor/python/programs.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

struct Interpreter {
  const PythonProgram* program = nullptr;
  int number = 0;  // The caller's, to tell those of one program apart.

  // Once it has answered.
  Path socket;  // Empty unless it is ready.
  int64_t modules = 0;
  std::map<std::string, std::string> unfit;  // Libraries that it must do without, each with the reason.
  std::string failure;
};

class Interpreters {
 public:
  // Returns when all have answered, or after `patience`. Nothing else may use the workspace meanwhile.
  Interpreters(Workspace& workspace, std::vector<Interpreter> wanted, const std::set<Path>& changing,
               const std::set<std::string>& left_out, Duration patience);
  Interpreters(const Interpreters&) = delete;
  Interpreters& operator=(const Interpreters&) = delete;
  ~Interpreters() { workspace_.share_user_namespace_of(0); }

  const std::vector<Interpreter>& all() const { return all_; }

 private:
  void await_answers(const std::vector<Pipe>& pipes, Duration patience);

  Workspace& workspace_;
  Path folder_;
  std::vector<Interpreter> all_;
  ChildProcess holder_;
  ScopedFd lifeline_;  // The holder ends when this closes.
};

}  // namespace derail
