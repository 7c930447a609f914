#include "derail/scenarios/learn/resume_flags.h"

#include <algorithm>

#include "derail/checkpoint/compare/lines.h"
#include "derail/inject/pattern.h"

namespace derail {
namespace {

constexpr size_t most_flags = 4;
constexpr size_t most_help_bytes = size_t{1} << 20;

std::string module_text(std::string name, const Path& folder) {
  std::replace(name.begin(), name.end(), '.', '/');
  return read_text_file(folder / (name + ".py")).value_or("") +
         read_text_file(folder / name / "__main__.py").value_or("");
}

// The scripts and modules that the command names, and the job's own modules that those import.
std::string source_of(const Command& command, const Path& folder) {
  static const Pattern import(R"((?m)^(?:from|import) (?P<name>\w[\w.]*))");
  std::string text;
  for (size_t index = 0; index < command.size(); ++index) {
    const Path file = folder / command[index];
    std::error_code error;
    const std::string own = index > 0 && command[index - 1] == "-m" ? module_text(command[index], folder)
                            : std::filesystem::is_regular_file(file, error)
                                ? read_text_file(file).value_or("")
                                : "";
    text += own;
    for (std::string_view rest = own; auto match = import.take_match(rest);)
      text += module_text((*match)["name"], file.parent_path());
  }
  return text;
}

}  // namespace

std::vector<std::string> resume_flags_in(std::string_view text) {
  static const Pattern likely(R"((?i)(?P<flag>--[\w.-]*(?:resum|restor|restart|continue)[\w.-]*\w?))");
  static const Pattern possible(
      R"((?i)(?P<flag>--[\w.-]*(?:(?:ckpt|checkpoint)(?:[_-]?(?:path|file))?|\bload(?:[_-]\w+)?|init[_-]from))(?:$|[^\w-]))");
  std::vector<std::string> flags;
  for (const Pattern* pattern : {&likely, &possible}) {
    for (std::string_view rest = text; auto match = pattern->take_match(rest);) {
      std::string flag = (*match)["flag"];
      while (flag.ends_with('.')) flag.pop_back();
      if (flags.size() < most_flags && std::ranges::count(flags, flag) == 0) flags.push_back(flag);
    }
  }
  return flags;
}

std::vector<std::string> find_resume_flags(Testbed& testbed, const Baseline& baseline) {
  static const Pattern parser(
      R"(--help|\b(?:argparse|ArgumentParser|LightningCLI|click|typer|tyro|absl|jsonargparse)\b)");
  Scenario asking{.job = baseline.scenario.job};
  Job& job = asking.job;
  job.roles.resize(1);
  Role& role = job.roles[0];
  const std::string script = source_of(role.command, job.source);
  // An installed module is made to be run by others, and has a parser.
  const bool is_installed = script.empty() && std::ranges::count(role.command, "-m") > 0;
  // A program that does not know the flag would train.
  if ((!is_installed && !parser.is_found_in(script)) || role.command == shell_command(role.command.back()))
    return resume_flags_in(script);
  role.command.emplace_back("--help");
  role.count = 1;
  job.restart = RestartPolicy::none;
  job.timeout = 2 * baseline.timing.whole + std::chrono::seconds(1);
  std::string help;
  RunPlan plan{.stage = Stage::second_baseline};
  plan.options.accepts_commands = false;
  plan.observer.on_output = [&](std::string_view lines) {
    help += help.size() < most_help_bytes ? lines : "";
  };
  testbed.run(asking, std::move(plan));
  std::vector<std::string> flags = resume_flags_in(help);
  return flags.empty() ? resume_flags_in(script) : flags;
}

}  // namespace derail
