#include "derail/cli/search.h"

#include <fmt/core.h>
#include <unistd.h>

#include "derail/cli/narrator.h"
#include "derail/cli/terminal.h"
#include "derail/core/text.h"
#include "derail/scenarios/report/summary.h"
#include "derail/supervisor/interruption.h"

namespace derail::cli {
namespace {

constexpr Duration between_lines = std::chrono::seconds(10);

}  // namespace

Search::Search(const std::string& name, const OutputOptions& output, Shard shard, const std::string& work)
    : name_(name),
      is_temporary_(output.out.empty()),
      out_(is_temporary_ ? make_private_folder() : Path(output.out)),
      report_(out_),
      folder_(std::filesystem::absolute(report_.folder_for(name))),
      next_line_(Clock::now() + between_lines) {
  if (shard.count > 0) report_.note_shard(shard.number, shard.count, work);
  catch_interruptions();
}

void Search::announce(const std::string& stage) {
  clear_progress();
  print(paint(printable(fmt::format("== {}: {}", name_, stage)), Colour::bold) + '\n');
}

void Search::show_progress(const std::string& text) {
  if (isatty(STDOUT_FILENO) != 0) {
    print(fmt::format("\r\x1b[K{}", text));
    is_line_open_ = true;
  } else if (const Clock::time_point now = Clock::now(); now > next_line_) {
    print(fmt::format("   {}\n", text));
    next_line_ = now + between_lines;
  }
}

void Search::clear_progress() {
  if (std::exchange(is_line_open_, false)) print("\r\x1b[K");
}

ExitCode Search::finish(ScenarioResult result) {
  clear_progress();
  for (Finding& finding : result.judgement.findings) {
    if (!finding.replay.empty())
      finding.replay = out_ / Path(finding.replay).lexically_relative(report_folder());
  }
  report_.add(result);
  report_.write();

  if (result.runs.baseline && result.runs.baseline->outcome() != Outcome::completed)
    retell(*result.runs.baseline);
  const Verdict verdict = result.judgement.verdict();
  print('\n' + painted(format_summary(result), verdict));
  if (is_temporary_ && verdict == Verdict::pass) {
    remove_tree(out_);
  } else {
    print(printable("Report: " + (out_ / "report.json").native()) + '\n');
  }
  return exit_code_of(verdict);
}

}  // namespace derail::cli
