#include "derail/core/error.h"

#include <fmt/core.h>

#include <cerrno>
#include <system_error>

namespace derail {

SystemError::SystemError(std::string_view operation, std::string_view path, int code)
    : Error(fmt::format("cannot {}{}{}: {}", operation, path.empty() ? "" : " ", path,
                        std::generic_category().message(code))),
      code_(code) {}

void throw_errno(std::string_view operation, std::string_view path) {
  throw SystemError(operation, path, errno);
}

}  // namespace derail
