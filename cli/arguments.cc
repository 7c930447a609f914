// The tree of commands.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "derail/cli/completion.h"
#include "derail/cli/examples.h"
#include "derail/cli/flags.h"
#include "derail/cli/terminal.h"
#include "derail/scenarios/deploy/deployed_job.h"
#include "derail/scenarios/host/host.h"
#include "derail/scenarios/spec/schema.h"
#include "derail/supervisor/remote/agent.h"

namespace derail::cli {
namespace {

using Action = std::function<ExitCode()>;

ExitCode show(std::string_view text) {
  print(text);
  return passed;
}

// It is a program of its own, so that no other command loads gRPC.
ExitCode run_control(char** argv) {
  const Path program = programs_folder() / "derail-control";
  execv(program.c_str(), argv);
  throw_errno("run", program.native());
}

}  // namespace

Action parse_arguments(int argc, char** argv) {
  const auto values = std::make_shared<Values>();
  Action action;
  CLI::App app("derail crashes training jobs on purpose and shows whether they come back right.", "derail");
  app.footer(examples_for(""));
  app.set_version_flag("--version", "derail " DERAIL_VERSION);
  app.require_subcommand(0, 1);
  const auto add = [&](CLI::App& parent, const char* name, const char* help,
                       const Action& chosen) -> CLI::App& {
    return *parent.add_subcommand(name, help)->footer(examples_for(name))->callback([&action, chosen] {
      action = chosen;
    });
  };

  const bool has_dashes = std::find(argv, argv + argc, std::string_view("--")) != argv + argc;
  CLI::App& init_command = add(app, "init", "Learn a job by running it, and write a scenario file for it",
                               [values, has_dashes] { return init(init_request(*values, has_dashes)); });
  add_job_options(init_command, *values);
  add_init_options(init_command, *values);
  init_command.get_option("command")->description(
      "The program and its arguments, or an sbatch script or a Kubernetes manifest");
  // derail's flags may follow such a file, and may not follow a program, whose own they would be.
  const bool begins_with_a_deployment =
      argc > 2 && argv[1] == std::string_view("init") && !has_dashes && is_a_deployment_file(argv[2]);
  const auto is_the_scripts = [&](const std::string& word) {
    const size_t length = word.starts_with("--") ? word.find('=') : 2;
    return word.starts_with('-') && init_command.get_option_no_throw(word.substr(0, length)) == nullptr;
  };
  if (!begins_with_a_deployment || std::any_of(argv + 3, argv + argc, is_the_scripts))
    init_command.positionals_at_end();

  CLI::App& run_command = add(app, "run", "Run scenario files", [values] {
    return run(values->paths, values->selection, values->nodes, values->output);
  });
  add_output_options(run_command, values->output);
  add_selection_options(run_command, values->selection);
  add_node_options(run_command, values->nodes);
  run_command.add_option("paths", values->paths, "Scenario files, or folders of them")->required();

  CLI::App& launch_command = add(app, "launch", "Supervise a command in place, with no faults", [values] {
    values->job.roles = {values->role};
    return launch(job_of(*values, values->job), values->nodes, values->output);
  });
  add_output_options(launch_command, values->output);
  add_node_options(launch_command, values->nodes);
  add_job_options(launch_command, *values);
  add_launch_options(launch_command, values->job);

  CLI::App& explore_command =
      add(app, "explore", "Find every moment at which a job cannot die and come back right",
          [values, has_dashes] { return explore(explore_request(*values, has_dashes), values->output); });
  add_explore_options(explore_command, *values);
  add_job_options(explore_command, *values);
  explore_command.get_option("command")->description("The program and its arguments, or a scenario file");

  add_chaos_options(
      add(app, "chaos", "Run a job under random schedules of faults, and shrink those that break it",
          [values] { return chaos(values->folder, values->chaos, values->output); }),
      *values);

  CLI::App& report_command =
      add(app, "report", "Make a saved report's page again, or merge the reports of shards",
          [values] { return report(values->paths, values->output, values->as_markdown); });
  report_command.add_flag("--markdown", values->as_markdown, "Print the summary as Markdown");
  report_command.add_option("--out", values->output.out, "Write here, and not into the folder that is read")
      ->type_name("DIR");
  report_command
      .add_option("folders", values->paths, "Those given to --out, one that holds them, or a history.jsonl")
      ->required();

  CLI::App& validate_command = add(app, "validate", "Check scenario files without running them",
                                   [values] { return validate(values->paths, values->lists_names); });
  validate_command.add_flag("--list", values->lists_names, "Print the name of each scenario and variant");
  validate_command.add_option("paths", values->paths, "Scenario files, or folders of them")->required();

  CLI::App& checkpoint = *app.add_subcommand("checkpoint", "Look at checkpoints")
                              ->footer(examples_for("checkpoint"))
                              ->require_subcommand(1);
  add(checkpoint, "list", "List the checkpoints of derail's library in a folder",
      [values] { return list_checkpoints(values->folder); })
      .add_option("folder", values->folder, "A store, or one checkpoint")
      ->required();
  add(checkpoint, "verify", "Check every byte against its checksum",
      [values] { return verify_checkpoints(values->folder); })
      .add_option("folder", values->folder, "A store, or one checkpoint")
      ->required();

  CLI::App& diff_command = add(checkpoint, "diff", "Compare two files or folders by their values", [values] {
    return diff_checkpoints(values->paths.at(0), values->paths.at(1), values->rules);
  });
  add_compare_options(diff_command, values->rules);
  diff_command.add_option("paths", values->paths, "The expected one, and the actual one")
      ->expected(2)
      ->required();

  add(app, "ctl", "Look at a running job, and break or heal it", [argv] { return run_control(argv + 1); });
  add(app, "doctor", "Say what this machine allows, and how to enable the rest", doctor);
  add(app, "library", "Print the folder of the ready scenarios", show_library);
  add(app, "schema", "Print the JSON Schema of scenario files", [values] {
    return show(values->as_markdown ? scenario_reference() : scenario_schema());
  }).add_flag("--markdown", values->as_markdown, "Print the reference of their keys instead");
  add(app, "completion", "Print a script that completes commands and flags",
      [values] { return show(completion_script(values->folder)); })
      .add_option("shell", values->folder, "Whose script")
      ->required()
      ->check(CLI::IsMember({"bash", "zsh", "fish"}));
  add(app, "host", "", [] {
    serve_as_host();
    return passed;
  }).group("");
  add(app, "agent", "",
      [values] {
        serve_as_agent(values->folder);
        return passed;
      })
      .group("")
      ->add_option("credentials", values->folder)
      ->required();

  if (argc > 1 && argv[1] == std::string_view("ctl")) return [argv] { return run_control(argv + 1); };
  if (argc > 1 && argv[1] == completion_request) {
    if (argc > 3 && argv[2] == std::string_view("ctl")) return [argv] { return run_control(argv); };
    return [text = completions(app, {argv + 2, argv + argc})] { return show(text); };
  }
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
