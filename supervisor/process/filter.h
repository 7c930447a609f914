// A seccomp filter that stops some system calls for the tracer. It is compiled once, for all tasks.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace derail {

// A system call that is stopped if (arguments[argument] & mask) == value.
struct TrapRule {
  int number;
  unsigned argument = 0;
  uint64_t mask = 0;
  uint64_t value = 0;
};

class Filter {
 public:
  explicit Filter(const std::vector<TrapRule>& rules);

  // For a traced child, before its program. Without a tracer the trapped calls would fail.
  void install() const;

  // As the kernel takes it.
  const std::string& code() const { return code_; }

 private:
  std::string code_;
};

}  // namespace derail
