// What --help shows below each command's flags.
#pragma once

#include <string>

namespace derail::cli {

// `command` is a subcommand's name, or empty for derail as a whole.
std::string examples_for(const std::string& command);

}  // namespace derail::cli
