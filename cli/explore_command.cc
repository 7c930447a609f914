#include <fmt/core.h>
#include <unistd.h>

#include "derail/cli/commands.h"
#include "derail/cli/narrator.h"
#include "derail/cli/terminal.h"
#include "derail/core/error.h"
#include "derail/core/text.h"
#include "derail/inject/pattern.h"
#include "derail/scenarios/file/scenario_file.h"
#include "derail/scenarios/programs.h"
#include "derail/scenarios/report/json_report.h"
#include "derail/scenarios/report/summary.h"
#include "derail/supervisor/interruption.h"

namespace derail::cli {
namespace {

constexpr int64_t bar_width = 30;

// Redrawn in place on a terminal. In a log it is a line now and then.
class ProgressBar {
 public:
  void draw(int64_t done, int64_t all, int64_t failures) {
    const int64_t filled = bar_width * done / all;
    const std::string text =
        fmt::format("[{:<{}}] {} of {}, {} failed", std::string(filled, '#'), bar_width, done, all, failures);
    if (is_terminal_) {
      print(fmt::format("\r\x1b[K{}", text));
      is_open_ = true;
    } else if (const Clock::time_point now = Clock::now(); now > next_line_) {
      print(fmt::format("   {}\n", text));
      next_line_ = now + std::chrono::seconds(10);
    }
  }

  void clear() {
    if (std::exchange(is_open_, false)) print("\r\x1b[K");
  }

 private:
  bool is_terminal_ = isatty(STDOUT_FILENO) != 0;
  bool is_open_ = false;
  Clock::time_point next_line_ = Clock::now() + std::chrono::seconds(10);
};

std::string name_after(const Command& command) {
  for (const std::string& word : command) {
    if (word.ends_with(".py") || word.ends_with(".sh")) return Path(word).stem();
  }
  return Path(command.at(0)).filename();
}

Scenario scenario_of(const ExploreRequest& request) {
  const Job& flags = request.scenario.job;
  const Command& words = flags.roles.at(0).command;
  Scenario scenario = request.scenario;
  if (request.names_a_file) {
    scenario = read_scenario(words[0]);
    request.apply_flags(scenario);
    if (scenario.job.checkpoints.empty())
      throw InputError(words[0] + ": to be explored, a job needs `checkpoints`");
  } else {
    if (flags.checkpoints.empty())
      throw InputError("say with --checkpoints where the job saves, or name a scenario file");
    scenario.name = name_after(words);
    scenario.job.source = std::filesystem::current_path();
    check_program(words, scenario.job, flags.roles[0]);
  }
  for (const std::string& place : scenario.job.checkpoints) {
    if (place.find("://") != std::string::npos)
      throw InputError(place +
                       " is in an object store, which derail cannot follow; have the job save to a folder");
  }
  if (scenario.job.progress) const Pattern valid(*scenario.job.progress);
  check_workspace(scenario.job);
  return scenario;
}

}  // namespace

ExitCode explore(const ExploreRequest& request, const OutputOptions& output) {
  const Scenario scenario = scenario_of(request);
  // The replay files have to go somewhere.
  const Path out = output.out.empty() ? make_private_folder() : Path(output.out);
  JsonReport report(out);
  catch_interruptions();

  ProgressBar bar;
  ExploreOptions options = request.options;
  options.report_folder = std::filesystem::absolute(out);
  options.folder = std::filesystem::absolute(report.folder_for(scenario.name));
  options.on_stage = [&](const std::string& stage) {
    bar.clear();
    print(paint(printable(fmt::format("== {}: {}", scenario.name, stage)), Colour::bold) + '\n');
  };
  options.on_progress = std::bind_front(&ProgressBar::draw, &bar);
  ScenarioResult result = derail::explore(scenario, options);
  bar.clear();
  for (Finding& finding : result.judgement.findings) {
    if (!finding.replay.empty())
      finding.replay = out / Path(finding.replay).lexically_relative(options.report_folder);
  }
  report.add(result);
  report.write();

  if (result.runs.baseline && result.runs.baseline->outcome() != Outcome::completed)
    retell(*result.runs.baseline);
  const Verdict verdict = result.judgement.verdict();
  print('\n' + painted(format_summary(result), verdict));
  if (output.out.empty() && verdict == Verdict::pass) {
    remove_tree(out);
  } else {
    print(printable("Report: " + (out / "report.json").native()) + '\n');
  }
  return exit_code_of(verdict);
}

}  // namespace derail::cli
