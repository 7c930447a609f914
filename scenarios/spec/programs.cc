#include "derail/scenarios/spec/programs.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/error.h"
#include "derail/core/ranges.h"
#include "derail/core/text.h"
#include "derail/inject/pattern.h"
#include "derail/supervisor/job/environment.h"
#include "derail/supervisor/process/spawn.h"

namespace derail {
namespace {

// What dash, or bash as sh, runs without looking for a file.
constexpr std::string_view shell_words =
    ". alias bg break builtin case cd chdir command continue declare echo eval exit export false fg for "
    "function "
    "getopts hash if jobs kill let local printf pwd read readonly return select set shift source test time "
    "times trap true "
    "type typeset ulimit umask unalias unset until wait while";

std::optional<std::string> first_program(std::string_view script) {
  static const Pattern start(
      R"(^\s*(?:\w+=[\w./,:-]*\s+)*(?:exec\s+)?(?P<word>[\w./][\w./+-]*)(?:\s*$|\s*;|\s+[^\s(]))");
  // The script may be prepared for the program's absence, or look elsewhere for it.
  if (script.find("||") != std::string_view::npos || script.find("PATH=") != std::string_view::npos)
    return std::nullopt;
  auto groups = start.take_match(script);
  if (!groups) return std::nullopt;
  const std::string& word = (*groups)["word"];
  const std::vector<std::string_view> known = split(shell_words, ' ');
  if (word == "exec" || contains(known, word)) return std::nullopt;
  return word;
}

}  // namespace

std::string name_after(const Command& command) {
  for (const std::string& word : command) {
    if (word.ends_with(".py") || word.ends_with(".sh")) return Path(word).stem();
  }
  return Path(command.at(0)).filename();
}

void check_program(const Command& command, const Job& job, const Role& role) {
  const bool is_script = command == shell_command(command.back());
  const std::optional<std::string> program = is_script ? first_program(command.back()) : command.front();
  std::string search_path = inherited_environment(job)["PATH"];
  for (const Environment* environment : {&job.environment, &role.environment}) {
    if (environment->contains("PATH")) search_path = environment->at("PATH");
  }
  const Path folder = job.source.empty() ? "." : job.source;
  if (!program || is_runnable(*program, search_path, folder)) return;
  const bool has_folder = program->find('/') != std::string::npos;
  std::string hint;
  if (is_present(folder / *program)) {
    hint = has_folder ? ": it is not an executable file"
                      : fmt::format(" on PATH; write ./{} for the file in this folder", *program);
  } else if (program->find(' ') != std::string::npos) {
    hint = "; in a list, each argument is an item of its own";
  } else {
    hint = has_folder ? fmt::format(": there is no {}", normalized(folder / *program).native()) : " on PATH";
  }
  throw InputError(fmt::format("cannot find the program '{}'{}", *program, hint));
}

}  // namespace derail
