#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "derail/cli/commands.h"
#include "derail/cli/live_log.h"
#include "derail/cli/terminal.h"
#include "derail/core/error.h"
#include "derail/core/text.h"
#include "derail/inject/pattern.h"
#include "derail/scenarios/init/draft.h"
#include "derail/scenarios/report/summary.h"
#include "derail/scenarios/spec/programs.h"
#include "derail/scenarios/spec/scenario_file.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail::cli {
namespace {

void write_new_file(const Path& file, const std::string& text) {
  const ScopedFd output = open_file(file, O_WRONLY | O_CREAT | O_EXCL);
  try {
    write_all(output.get(), text, file.native());
  } catch (const Error&) {
    unlink(file.c_str());  // Half of it might be a scenario that checks less.
    throw;
  }
}

}  // namespace

ExitCode init(const InitRequest& request) {
  const Path& file = request.file;
  Scenario scenario = request.scenario;
  Job& job = scenario.job;
  job.source = std::filesystem::current_path();
  const Path folder = normalized(std::filesystem::absolute(file).parent_path());
  if (is_present(file)) throw InputError(file.native() + " exists; remove it, or name another with --file");
  if (access(folder.c_str(), W_OK | X_OK) < 0)
    throw InputError(SystemError("write to", folder.native(), errno).what());
  check_program(job.roles.at(0).command, job, job.roles[0]);
  check_workspace(job);
  if (job.progress) const Pattern valid(*job.progress);

  scenario.expect.same_as_baseline = true;
  job.restart = RestartPolicy::group;

  if (!request.deployment_facts.empty()) {
    print_heading("init", "read from the deployment");
    print(format_profile({request.deployment_facts}));
  }
  catch_interruptions();
  const Draft draft =
      draft_scenario(scenario,
                     {.on_stage = [](const std::string& stage) { print_heading("init", stage); },
                      .on_output = [&](std::string_view lines) { print(request.quiet ? "" : lines); }},
                     folder, request.deployment_facts);
  const Judgement& judgement = draft.result.judgement;
  const std::string& text = draft.text;
  if (text.empty()) {
    print(painted(
        printable("INCONCLUSIVE init: no file was written: " + judgement.findings.at(0).message) + '\n',
        Verdict::inconclusive));
    return inconclusive;
  }
  write_new_file(file, text);
  read_scenario(file);
  print("\n");
  for (const std::string_view line : split(text, '\n')) print(printable(line) + '\n');
  const std::string name = printable(file.native());
  const bool is_complete = judgement.verdict() == Verdict::pass;
  print(is_complete ? fmt::format("\nWrote {0}. Next: derail run --out report {0}\n", name)
                    : fmt::format("\nWrote {}. Edit it where it says TO DO.\n", name));
  return is_complete ? passed : inconclusive;
}

}  // namespace derail::cli
