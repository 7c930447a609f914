#include <unistd.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "derail/cli/commands.h"
#include "derail/core/text.h"
#include "derail/scenarios/host.h"
#include "derail/supervisor/nodes/agent.h"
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
  Selection selection;
  bool lists_names = false;
  CompareRules rules;
  ExploreOptions explore;
  ChaosOptions chaos;
  NodeOptions nodes;
  std::vector<std::function<void(Job&)>> changes;  // By flags that also apply to a job from a file.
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

// The flags that `launch` and `explore` share.
void add_job_options(CLI::App& command, Values& values) {
  const auto change = [&values](const std::function<void(Job&)>& apply) { values.changes.push_back(apply); };
  command.add_option("-n,--tasks", values.role.count, "How many tasks to start")
      ->check(CLI::Range(1, max_tasks));
  const auto add_time = [&](const char* name, auto member, const char* help) {
    add_duration(
        command, name, [=](Duration value) { change([=](Job& job) { job.*member = value; }); }, help);
  };
  add_time("--timeout", &Job::timeout, "For one run of the job");
  add_time("--hang-timeout", &Job::hang_timeout, "The longest time without progress");
  add_time("--start-timeout", &Job::start_timeout, "The same, until the first progress");
  add_time("--grace", &Job::grace, "Between SIGTERM and SIGKILL; 5s by default");
  command
      .add_option_function<std::string>(
          "--progress",
          [=](const std::string& pattern) { change([=](Job& job) { job.progress = pattern; }); },
          "Lines that report progress, such as 'step (?P<step>\\d+) loss (?P<loss>\\S+)'")
      ->type_name("REGEX");
  command
      .add_option_function<std::string>(
          "--network",
          [=](const std::string& kind) {
            change([=](Job& job) {
              job.private_network = kind != "host";
              job.separate_networks = kind == "separate";
            });
          },
          "private leaves the job nothing but loopback; separate gives each task an address")
      ->transform(CLI::IsMember({"host", "private", "separate"}, CLI::ignore_case));
  std::vector<std::string> names = {"none"};
  for (const auto& [name, convention] : all_conventions()) names.push_back(name);
  const auto set_conventions = [=](const std::vector<std::string>& chosen) {
    std::vector<Convention> conventions;
    for (const auto& [name, convention] : all_conventions()) {
      if (std::count(chosen.begin(), chosen.end(), name) > 0) conventions.push_back(convention);
    }
    change([=](Job& job) { job.conventions = conventions; });
  };
  command
      .add_option_function<std::vector<std::string>>("--conventions", set_conventions,
                                                     "Whose variables the tasks get")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->transform(CLI::IsMember(names, CLI::ignore_case));
  command.add_option("command", values.role.command, "The program and its arguments")->required();
}

Job job_of(const Values& values, Job job) {
  for (const auto& change : values.changes) change(job);
  return job;
}

void add_launch_options(CLI::App& command, Job& job) {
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
  command.add_option("--keep", job.outputs, "A file in /dev/shm that the job is meant to leave")
      ->type_name("PATH")
      ->allow_extra_args(false);
  command.positionals_at_end();
}

void add_shard_option(CLI::App& command, Shard& shard) {
  command
      .add_option_function<std::string>(
          "--shard", [&shard](const std::string& text) { shard = parse_shard(text); },
          "Do the Kth of N equal parts; auto in a Slurm job array")
      ->type_name("K/N");
}

void add_selection_options(CLI::App& command, Selection& selection) {
  command.add_option("--only", selection.only, "Run the scenarios or variants with this name")
      ->type_name("GLOB")
      ->allow_extra_args(false);
  add_shard_option(command, selection.shard);
}

void add_node_options(CLI::App& command, NodeOptions& nodes) {
  CLI::Option* count = command.add_option("--nodes", nodes.count, "Spread the tasks over this many nodes")
                           ->check(CLI::Range(1, max_tasks));
  command
      .add_option("--launcher", nodes.launcher,
                  "srun (the default), mpirun, or a command that starts one agent on each node")
      ->type_name("COMMAND")
      ->needs(count);
  command
      .add_option("--shared", nodes.shared_folder, "A folder that all nodes see; by default the current one")
      ->check(CLI::ExistingDirectory)
      ->needs(count);
}

void add_chaos_options(CLI::App& command, Values& values) {
  ChaosOptions& chaos = values.chaos;
  command.add_option("file", values.folder, "A scenario file, whose job is taken")->required();
  command.add_option("--out", values.output.out, "Write report.json and the replay files here")
      ->type_name("DIR");
  command.add_option("--seed", chaos.seed, "The same seed draws the same schedules")
      ->capture_default_str()
      ->check(CLI::Range(int64_t{0}, INT64_MAX));
  add_duration(
      command, "--budget", [&chaos](Duration value) { chaos.budget = value; },
      "Start no run after this long; 10m by default");
  command.add_option("--runs", chaos.runs, "Stop after this many schedules")->check(CLI::Range(1, INT32_MAX));
  std::vector<std::string> names = chaos_families();
  for (const std::string& kind : chaos_kinds()) names.push_back(kind);
  command.add_option("--faults", chaos.faults, "Draw only from these families or kinds")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->transform(CLI::IsMember(names, CLI::ignore_case).description(join(chaos_families(), "|") + "|KIND"));
  command.add_option("-j,--jobs", chaos.jobs, "How many runs go side by side")->check(CLI::Range(1, 1024));
  add_shard_option(command, chaos.shard);
}

void add_compare_options(CLI::App& command, CompareRules& rules) {
  command
      .add_option("--tolerance", rules.tolerance, "Numbers may differ by this much times (1 + their size)")
      ->check(CLI::NonNegativeNumber);
  command.add_option("--ignore", rules.ignore, "A key, a file or a reported value that is not compared")
      ->type_name("GLOB")
      ->allow_extra_args(false);
}

void add_explore_options(CLI::App& command, Values& values) {
  command.add_option("--out", values.output.out, "Write report.json and the replay files here")
      ->type_name("DIR");
  command.add_option("--checkpoints", values.job.checkpoints, "A file or folder in which the job saves")
      ->type_name("PATH")
      ->allow_extra_args(false);
  command.add_option("--compare", values.job.outputs, "An output that must equal an uninterrupted run's")
      ->type_name("PATH")
      ->allow_extra_args(false);
  add_compare_options(command, values.rules);
  command
      .add_option_function<std::string>(
          "--resume",
          [&values](const std::string& script) { values.role.resume_command = shell_command(script); },
          "The shell command that resumes, if that is another one")
      ->type_name("COMMAND");
  std::vector<std::string> names = {"all"};
  for (const auto& [name, family] : fault_families()) names.push_back(name);
  const auto set_faults = [&values](const std::vector<std::string>& chosen) {
    values.explore.families.clear();
    for (const auto& [name, family] : fault_families()) {
      if (std::count(chosen.begin(), chosen.end(), name) + std::count(chosen.begin(), chosen.end(), "all") >
          0)
        values.explore.families.insert(family);
    }
  };
  command
      .add_option_function<std::vector<std::string>>("--faults", set_faults, "What to try; kill by default")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->transform(CLI::IsMember(names, CLI::ignore_case));
  command.add_option("-j,--jobs", values.explore.jobs, "How many trials run side by side")
      ->check(CLI::Range(1, 1024));
  add_duration(
      command, "--budget", [&values](Duration value) { values.explore.budget = value; },
      "Start no trial after this long");
  command
      .add_option_function<std::string>(
          "--warm",
          [&values](const std::string& wish) {
            values.explore.warm = wish == "always"  ? Warm::always
                                  : wish == "never" ? Warm::never
                                                    : Warm::if_it_pays;
          },
          "Fork a Python job's trials from interpreters that have done its imports; auto by default")
      ->transform(CLI::IsMember({"auto", "always", "never"}, CLI::ignore_case));
  command.footer(
      "The command may also be a scenario file, whose job is then explored.\n\nExample:\n"
      "  derail explore -n 2 --checkpoints ckpt --compare final.pt --progress 'step (?P<step>\\d+)' -- "
      "python train.py");
}

ExploreRequest explore_request(const Values& values, bool has_dashes) {
  const Command& words = values.role.command;
  const std::string extension = lowercase(Path(words.at(0)).extension().native());
  const auto apply_flags = [&values](Scenario& scenario) {
    Job& job = scenario.job = job_of(values, scenario.job);
    if (!values.job.checkpoints.empty()) job.checkpoints = values.job.checkpoints;
    if (!values.job.outputs.empty()) job.outputs = values.job.outputs;
    if (values.rules.tolerance > 0) scenario.expect.tolerance = values.rules.tolerance;
    if (!values.rules.ignore.empty()) scenario.expect.ignore = values.rules.ignore;
  };
  const bool is_scenario = extension == ".yaml" || extension == ".yml" || extension == ".json";
  ExploreRequest request{
      {.job = {.roles = {values.role}}},
      words.size() == 1 && (is_scenario || (!has_dashes && values.job.checkpoints.empty())),
      apply_flags,
      values.explore};
  if (request.names_a_file && (values.role.count != 1 || !values.role.resume_command.empty()))
    throw InputError("-n and --resume go with a command; a scenario file has `count` and `resume_command`");
  apply_flags(request.scenario);
  return request;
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

  const bool has_dashes = std::find(argv, argv + argc, std::string_view("--")) != argv + argc;
  CLI::App& explore_command =
      add(app, "explore", "Find every moment at which a job cannot die and come back right",
          [values, has_dashes] { return explore(explore_request(*values, has_dashes), values->output); });
  add_explore_options(explore_command, *values);
  add_job_options(explore_command, *values);

  add_shard_option(explore_command, values->explore.shard);

  add_chaos_options(
      add(app, "chaos", "Run a job under random schedules of faults, and shrink those that break it",
          [values] { return chaos(values->folder, values->chaos, values->output); }),
      *values);

  CLI::App& report_command = add(app, "report", "Show a report, or merge those of a run's shards",
                                 [values] { return report(values->paths, values->output); });
  report_command.add_option("--out", values->output.out, "Write the merged report.json here")
      ->type_name("DIR");
  report_command.add_option("folders", values->paths, "Those given to --out, or one that holds them")
      ->required();

  CLI::App& validate_command = add(app, "validate", "Check scenario files without running them",
                                   [values] { return validate(values->paths, values->lists_names); });
  validate_command.add_flag("--list", values->lists_names, "Print the name of each scenario and variant");
  validate_command.add_option("paths", values->paths, "Scenario files, or folders of them")->required();

  CLI::App& checkpoint = *app.add_subcommand("checkpoint", "Look at checkpoints")->require_subcommand(1);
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
  add(app, "agent", "",
      [values] {
        serve_as_agent(values->folder);
        return passed;
      })
      .group("")
      ->add_option("invitation", values->folder)
      ->required();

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
