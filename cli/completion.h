// Shell completion. The scripts only ask the program, so they never fall behind its flags.
#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace derail::cli {

// The hidden first argument with which they ask.
inline constexpr std::string_view completion_request = "--complete";

// For bash, zsh or fish.
std::string completion_script(const std::string& shell);

// What the last of `words` may become, one on each line. Nothing leaves it to the shell to offer files.
std::string completions(const CLI::App& app, const std::vector<std::string>& words);

}  // namespace derail::cli
