// The errors that derail throws. Every message is a sentence that can be shown to a user as it is.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace derail {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A file, flag or argument from the user is wrong. Nothing has been started.
class InputError : public Error {
 public:
  using Error::Error;
};

// A system call failed. Reads "cannot OPERATION PATH: REASON".
class SystemError : public Error {
 public:
  SystemError(std::string_view operation, std::string_view path, int code);
  int code() const { return code_; }

 private:
  int code_;
};

// Throws a SystemError for the current errno.
[[noreturn]] void throw_errno(std::string_view operation, std::string_view path = {});

// Passes a system call's result through, or throws if it is negative.
template <typename Result>
Result checked(Result result, std::string_view operation, std::string_view path = {}) {
  if (result < 0) throw_errno(operation, path);
  return result;
}

}  // namespace derail
