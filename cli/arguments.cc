#include <unistd.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "derail/cli/commands.h"
#include "derail/core/text.h"
#include "derail/scenarios/host.h"
#include "derail/supervisor/task/environment.h"

namespace derail::cli {
namespace {

using Action = std::function<ExitCode()>;

struct Values {
  std::vector<std::string> paths;
  std::string folder;
  OutputOptions output;
  Role role{"worker"};
  Job job{.timeout = std::nullopt};
};

void add_output_options(CLI::App& command, OutputOptions& options) {
  command.add_option("--out", options.out, "Write report.json, histories, logs and replay files here")
      ->type_name("DIR");
  command.add_flag("-q,--quiet", options.quiet, "Do not show the tasks' output");
  command.add_flag("--no-trace", options.no_trace,
                   "Leave ptrace to a debugger or a sanitizer; there are no stacks then");
}

void add_duration(CLI::App& command, const std::string& name, const std::function<void(Duration)>& set,
                  const std::string& help) {
  const auto parse = [name, set](const std::string& text) {
    const auto value = lowercase(text) == "none" ? forever : parse_duration(text);
    if (!value) throw CLI::ValidationError(name, "expected a duration such as 250ms, 5s or 2m");
    set(*value);
  };
  command.add_option_function<std::string>(name, parse, help)->type_name("TIME");
}

void add_job_options(CLI::App& command, Values& values) {
  Job& job = values.job;
  command.add_option("-n,--tasks", values.role.count, "How many tasks to start")
      ->check(CLI::Range(1, max_tasks));
  const auto set_restart = [&job](const std::string& policy) {
    job.restart = policy == "task"    ? RestartPolicy::task
                  : policy == "group" ? RestartPolicy::group
                                      : RestartPolicy::none;
  };
  command
      .add_option_function<std::string>("--restart", set_restart,
                                        "What to start again after a death or a hang")
      ->transform(CLI::IsMember({"none", "task", "group"}, CLI::ignore_case));
  command.add_option("--max-restarts", job.max_restarts, "At most this often")
      ->capture_default_str()
      ->check(CLI::Range(0, 1000000));
  add_duration(
      command, "--timeout", [&job](Duration value) { job.timeout = value; },
      "For the whole run; none by default");
  add_duration(
      command, "--hang-timeout", [&job](Duration value) { job.hang_timeout = value; },
      "The longest time without progress");
  add_duration(
      command, "--start-timeout", [&job](Duration value) { job.start_timeout = value; },
      "The same, until the first progress");
  add_duration(
      command, "--grace", [&job](Duration value) { job.grace = value; },
      "Between SIGTERM and SIGKILL; 5s by default");
  command
      .add_option_function<std::string>(
          "--progress", [&job](const std::string& pattern) { job.progress = pattern; },
          "Lines that count as progress; by default all")
      ->type_name("REGEX");
  command
      .add_option_function<std::string>(
          "--network", [&job](const std::string& kind) { job.private_network = kind == "private"; },
          "private leaves the job nothing but loopback")
      ->transform(CLI::IsMember({"host", "private"}, CLI::ignore_case));
  command.add_option("--keep", job.outputs, "A file in /dev/shm that the job is meant to leave")
      ->type_name("PATH")
      ->allow_extra_args(false);
  command.add_option("command", values.role.command, "The program and its arguments")->required();
  command.positionals_at_end();
}

}  // namespace

Action parse_arguments(int argc, char** argv) {
  const auto values = std::make_shared<Values>();
  Action action;
  CLI::App app("derail crashes training jobs on purpose and shows whether they come back right.", "derail");
  app.footer("Exit status: 0 pass, 1 the job failed a check, 2 bad input, 3 inconclusive.");
  app.set_version_flag("--version", "derail " DERAIL_VERSION);
  app.require_subcommand(0, 1);
  const auto add = [&](CLI::App& parent, const char* name, const char* help,
                       const Action& chosen) -> CLI::App& {
    return *parent.add_subcommand(name, help)->callback([&action, chosen] { action = chosen; });
  };

  CLI::App& run_command =
      add(app, "run", "Run scenario files", [values] { return run(values->paths, values->output); });
  add_output_options(run_command, values->output);
  run_command.add_option("paths", values->paths, "Scenario files, or folders of them")->required();

  CLI::App& launch_command = add(app, "launch", "Supervise a command in place, with no faults", [values] {
    values->job.roles = {values->role};
    return launch(values->job, values->output);
  });
  add_output_options(launch_command, values->output);
  add_job_options(launch_command, *values);

  add(app, "validate", "Check scenario files without running them",
      [values] { return validate(values->paths); })
      .add_option("paths", values->paths, "Scenario files, or folders of them")
      ->required();

  CLI::App& checkpoint =
      *app.add_subcommand("checkpoint", "Look at checkpoints written with derail's library")
           ->require_subcommand(1);
  add(checkpoint, "list", "List a folder's checkpoints",
      [values] { return list_checkpoints(values->folder); })
      .add_option("folder", values->folder, "A store, or one checkpoint")
      ->required();
  add(checkpoint, "verify", "Check every byte against its checksum",
      [values] { return verify_checkpoints(values->folder); })
      .add_option("folder", values->folder, "A store, or one checkpoint")
      ->required();

  // It is a program of its own, so that no other command loads gRPC.
  Action run_control = [argv]() -> ExitCode {
    const Path program = programs_folder() / "derail-control";
    execv(program.c_str(), argv + 1);
    throw_errno("run", program.native());
  };
  if (argc > 1 && argv[1] == std::string_view("ctl")) return run_control;
  add(app, "ctl", "Look at a running job, and break or heal it", run_control);
  add(app, "host", "", [] {
    serve_as_host();
    return passed;
  }).group("");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return [code = app.exit(error) == 0 ? passed : bad_input] { return code; };
  }
  if (action) return action;
  std::cerr << app.help();
  return [] { return bad_input; };
}

}  // namespace derail::cli
