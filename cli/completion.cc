#include "derail/cli/completion.h"

#include <CLI/App.hpp>

#include "derail/core/text.h"

namespace derail::cli {
namespace {

constexpr const char* bash_script = R"sh(_derail() {
  mapfile -t COMPREPLY < <("${COMP_WORDS[0]}" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _derail derail
)sh";

constexpr const char* zsh_script = R"zsh(#compdef derail
_derail() {
  local -a found
  found=(${(f)"$($words[1] --complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _derail ]]; then _derail; else compdef _derail derail; fi
)zsh";

constexpr const char* fish_script = R"(function __derail_complete
  set -l words (commandline -opc)
  set -l current (commandline -ct)
  $words[1] --complete $words[2..] "$current" 2>/dev/null
end
complete -c derail -a '(__derail_complete)'
)";

// CLI11 shows them in the option's type, as in "TEXT:{none,task,group}".
std::vector<std::string> choices_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const size_t open = type.find('{');
  if (open == std::string::npos) return {};
  const auto choices = split(std::string_view(type).substr(open + 1, type.find('}') - open - 1), ',');
  return {choices.begin(), choices.end()};
}

std::vector<std::string> candidates(const CLI::App& top, const std::vector<std::string>& words) {
  const CLI::App* app = &top;
  const CLI::Option* awaiting = nullptr;
  for (size_t index = 0; index + 1 < words.size(); ++index) {
    const std::string& word = words[index];
    if (word == "--") return {};
    if (word == "=" || std::exchange(awaiting, nullptr) != nullptr) continue;  // Bash splits words at "=".
    const auto named = app->get_subcommands([&](const CLI::App* one) { return one->get_name() == word; });
    const CLI::Option* option = word.starts_with('-') ? app->get_option_no_throw(word) : nullptr;
    if (!named.empty()) app = named[0];
    if (option != nullptr && option->get_expected_min() > 0) awaiting = option;
  }
  if (awaiting != nullptr) return choices_of(*awaiting);
  std::vector<std::string> found;
  const bool is_flag = words.back().starts_with('-');
  for (const CLI::Option* option : app->get_options()) {
    for (const std::string& name : is_flag                    ? option->get_lnames()
                                   : option->get_positional() ? choices_of(*option)
                                                              : std::vector<std::string>())
      found.push_back(is_flag ? "--" + name : name);
  }
  for (const CLI::App* command :
       app->get_subcommands([](const CLI::App* one) { return !one->get_group().empty(); }))
    found.push_back(command->get_name());
  return found;
}

}  // namespace

std::string completion_script(const std::string& shell) {
  return shell == "zsh" ? zsh_script : shell == "fish" ? fish_script : bash_script;
}

std::string completions(const CLI::App& app, const std::vector<std::string>& words) {
  if (words.empty()) return "";
  // What comes before the last comma of a list stays.
  const std::string done = words.back().substr(0, words.back().rfind(',') + 1);
  std::string text;
  for (const std::string& candidate : candidates(app, words)) {
    if ((done + candidate).starts_with(words.back()) || words.back() == "=") text += done + candidate + '\n';
  }
  return text;
}

}  // namespace derail::cli
