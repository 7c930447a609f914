// Runs a program as a user would, with its two output streams in one pipe.
#pragma once

#include <string>
#include <vector>

#include "derail/core/descriptor.h"
#include "derail/core/files.h"

namespace derail::test {

struct Finished {
  int status = 0;  // 128 + N for a signal.
  std::string text;
};

class Program {
 public:
  Program(std::vector<std::string> command, const Path& folder);
  ~Program();

  pid_t pid() const { return pid_; }

  // Reads on until a line holds `text`, and returns the rest of that line. Throws if the output ends first.
  std::string await(const std::string& text);
  void close_output() { output_.reset(); }
  Finished finish();

 private:
  bool read_more();

  pid_t pid_ = 0;
  ScopedFd output_;
  std::string text_;
  size_t searched_ = 0;
};

inline Finished run(std::vector<std::string> command, const Path& folder) {
  return Program(std::move(command), folder).finish();
}

// A handle on any process, to wait for its end without being its parent.
class ProcessHandle {
 public:
  explicit ProcessHandle(pid_t pid);
  bool ends() const;  // False after a minute.

 private:
  ScopedFd descriptor_;
};

bool is_alive(pid_t pid);
std::vector<pid_t> children_of(pid_t parent);

}  // namespace derail::test
