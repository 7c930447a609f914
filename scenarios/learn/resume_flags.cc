#include "derail/scenarios/learn/resume_flags.h"

#include <algorithm>

#include "derail/checkpoint/compare/lines.h"
#include "derail/inject/pattern.h"

namespace derail {
namespace {

constexpr size_t most_flags = 4;
constexpr size_t most_help_bytes = size_t{1} << 20;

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
      if (flags.size() < most_flags && std::count(flags.begin(), flags.end(), flag) == 0)
        flags.push_back(flag);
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
  std::string script;
  for (const std::string& word : role.command) {
    if (std::error_code error; std::filesystem::is_regular_file(job.source / word, error))
      script += read_text_file(job.source / word).value_or("");
  }
  // A program that does not know the flag would train.
  if (!parser.is_found_in(script) || role.command == shell_command(role.command.back()))
    return resume_flags_in(script);
  role.command.emplace_back("--help");
  role.count = 1;
  job.restart = RestartPolicy::none;
  job.timeout = 2 * baseline.pace.whole + std::chrono::seconds(1);
  std::string help;
  RunPlan plan{.stage = Stage::second_baseline, .options = {.takes_orders = false}};
  plan.observer.on_output = [&](std::string_view lines) {
    help += help.size() < most_help_bytes ? lines : "";
  };
  testbed.run(asking, std::move(plan));
  std::vector<std::string> flags = resume_flags_in(help);
  return flags.empty() ? resume_flags_in(script) : flags;
}

}  // namespace derail
