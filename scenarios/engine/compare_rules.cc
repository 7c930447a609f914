#include "derail/scenarios/engine/compare_rules.h"

#include <unistd.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/supervisor/job/environment.h"

namespace derail {
namespace {

// The words of a shell script too, with a variable's value for a word that is nothing else.
std::vector<std::string> words_of(const Command& command, const Environment& environment) {
  if (command.empty() || command != shell_command(command.back())) return command;
  std::vector<std::string> words;
  for (const std::string_view part : split(command.back(), ' ')) {
    std::string word(trim(part));
    std::erase_if(
        word, [](char letter) { return std::string_view("\"'{}").find(letter) != std::string_view::npos; });
    const auto variable = word.starts_with('$') ? environment.find(word.substr(1)) : environment.end();
    words.push_back(variable != environment.end() ? variable->second : word);
  }
  return words;
}

Path find_program(const std::string& word, const Path& folder, const std::string& search_path) {
  for (const std::string_view place :
       split(word.find('/') != std::string::npos ? "." : std::string_view(search_path), ':')) {
    Path program = folder / place / word;
    if (std::error_code error;
        std::filesystem::is_regular_file(program, error) && access(program.c_str(), X_OK) == 0)
      return program;
  }
  return {};
}

}  // namespace

CompareRules compare_rules_of(const Scenario& scenario) {
  CompareRules rules{scenario.expect.tolerance, scenario.expect.ignore};
  const Job& job = scenario.job;
  const Path folder = std::filesystem::absolute(job.source.empty() ? "." : job.source);
  for (const Role& role : job.roles) {
    Environment environment = role.environment;
    environment.insert(job.environment.begin(), job.environment.end());
    environment.merge(inherited_environment(job));
    std::vector<std::string> words = words_of(role.command, environment);
    words.emplace_back("python3");
    for (const std::string& word : words) {
      Path python = find_program(word, folder, environment["PATH"]);
      // A launcher such as torchrun lies beside its Python.
      if (!python.empty() && !python.filename().native().starts_with("python"))
        python = find_program(python.parent_path() / "python3", folder, "");
      if (!python.empty() && std::ranges::count(rules.pythons, python) == 0) rules.pythons.push_back(python);
    }
  }
  return rules;
}

}  // namespace derail
