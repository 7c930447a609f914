#include "derail/cli/flags.h"

#include <unistd.h>

#include <CLI/CLI.hpp>

#include "derail/checkpoint/storage/storage_model.h"
#include "derail/core/error.h"
#include "derail/core/paths.h"
#include "derail/core/ranges.h"
#include "derail/core/text.h"
#include "derail/scenarios/deploy/deployed_job.h"

namespace derail::cli {
namespace {

void add_duration(CLI::App& command, const std::string& name, const std::function<void(Duration)>& set,
                  const std::string& help) {
  const auto parse = [name, set](const std::string& text) {
    const auto value = lowercase(text) == "none" ? forever : parse_duration(text);
    if (!value) throw CLI::ValidationError(name, "expected a duration such as 250ms, 5s or 2m");
    set(*value);
  };
  command.add_option_function<std::string>(name, parse, help)->type_name("TIME");
}

void add_shard_option(CLI::App& command, Shard& shard) {
  command
      .add_option_function<std::string>(
          "--shard", [&shard](const std::string& text) { shard = parse_shard(text); },
          "Do the Kth of N equal parts; auto in a Slurm job array")
      ->type_name("K/N");
}

}  // namespace

void add_output_options(CLI::App& command, OutputOptions& options) {
  command
      .add_option("--out", options.out,
                  "Write the report here: a page, JSON, JUnit XML, a trace, logs and replay files")
      ->type_name("DIR");
  command.add_flag("-q,--quiet", options.quiet, "Do not show the tasks' output");
  command.add_flag("--no-trace", options.no_trace,
                   "Leave ptrace to a debugger or a sanitizer; there are no stacks then");
}

void add_job_options(CLI::App& command, Values& values) {
  const auto change = [&values](const std::function<void(Job&)>& apply) { values.changes.push_back(apply); };
  command.add_option("-n,--tasks", values.role.count, "How many tasks to start")
      ->each([&values](const std::string&) { values.has_a_count = true; })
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
              job.wants_host_network = kind == "host";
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

// What `explore` and `init` find out by themselves unless they are told.
static void add_recovery_options(CLI::App& command, Values& values) {
  command
      .add_option("--checkpoints", values.job.checkpoints,
                  "A file or folder in which the job saves, or s3://BUCKET/PREFIX; learned by default")
      ->type_name("PATH")
      ->allow_extra_args(false);
  std::vector<std::string> kinds;
  for (const StorageModel* model : storage_models()) kinds.emplace_back(model->name());
  command
      .add_option_function<std::string>(
          "--storage",
          [&values](const std::string& kind) {
            values.changes.emplace_back([kind](Job& job) { job.storage.kind = kind; });
          },
          "How the checkpoints' folder behaves; local by default")
      ->transform(CLI::IsMember(kinds, CLI::ignore_case));
  command
      .add_option("--compare", values.job.outputs,
                  "An output that must equal an uninterrupted run's; learned by default")
      ->type_name("PATH")
      ->allow_extra_args(false);
  add_compare_options(command, values.rules);
  command
      .add_option_function<std::string>(
          "--resume",
          [&values](const std::string& script) { values.role.resume_command = shell_command(script); },
          "The shell command that resumes, if that is another one")
      ->type_name("COMMAND");
  command
      .add_option_function<std::string>(
          "--resume-with",
          [&values](const std::string& text) {
            try {
              values.role.resume_with = split_words(text);
            } catch (const InputError& error) {
              throw CLI::ValidationError("--resume-with", error.what());
            }
          },
          "Arguments to add for a resume; {newest:GLOB} is the match that was changed last")
      ->type_name("ARGUMENTS");
  command.add_option("--writable", values.job.writable, "A file or folder of yours that the job may change")
      ->type_name("PATH")
      ->allow_extra_args(false);
}

void add_init_options(CLI::App& command, Values& values) {
  command.add_option("--file", values.file, "The scenario file to write; it must not exist")
      ->type_name("FILE")
      ->capture_default_str();
  add_recovery_options(command, values);
  command.add_flag("-q,--quiet", values.output.quiet, "Do not show the tasks' output");
}

void add_chaos_options(CLI::App& command, Values& values) {
  ChaosOptions& chaos = values.chaos;
  command.add_option("file", values.folder, "A scenario file, whose job is taken")->required();
  command.add_option("--out", values.output.out, "Write the report and the replay files here")
      ->type_name("DIR");
  command.add_option("--seed", chaos.seed, "The same seed draws the same schedules")
      ->capture_default_str()
      ->check(CLI::Range(int64_t{0}, INT64_MAX));
  add_duration(
      command, "--budget", [&chaos](Duration value) { chaos.budget = value; },
      "End after about this long, apart from the replays of findings; 10m by default");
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
  command.add_option("--out", values.output.out, "Write the report and the replay files here")
      ->type_name("DIR");
  add_recovery_options(command, values);

  std::vector<std::string> names = {"all"};
  for (const auto& [name, family] : fault_families()) names.push_back(name);
  const auto set_faults = [&values](const std::vector<std::string>& chosen) {
    values.explore.families.clear();
    values.has_chosen_faults = true;
    for (const auto& [name, family] : fault_families()) {
      const bool is_named = contains(chosen, name);
      if (is_named || (contains(chosen, "all") && family != FaultFamily::overlap))
        values.explore.families.insert(family);
      if (!is_named && (family == FaultFamily::raise || family == FaultFamily::io_error))
        values.explore.optional_families.insert(family);
    }
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--faults", set_faults, "What to try; kill by default, and all is all but overlap")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->transform(CLI::IsMember(names, CLI::ignore_case));
  command.add_option("-j,--jobs", values.explore.jobs, "How many trials run side by side")
      ->check(CLI::Range(1, 1024));
  add_duration(
      command, "--budget", [&values](Duration value) { values.explore.budget = value; },
      "End after about this long, apart from the replays of findings");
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
  command.add_flag("--exhaustive", values.explore.is_exhaustive,
                   "Try every crash point, cold and to the job's end");
  add_shard_option(command, values.explore.shard);
}

void apply_flags(const Values& values, Scenario& scenario) {
  Job& job = scenario.job = job_of(values, scenario.job);
  for (const auto list : {&Job::checkpoints, &Job::outputs, &Job::writable}) {
    if ((values.job.*list).empty()) continue;
    (job.*list).clear();
    for (const std::string& path : values.job.*list) (job.*list).push_back(expand_home(path));
  }
  if (values.rules.tolerance > 0) scenario.expect.tolerance = values.rules.tolerance;
  if (!values.rules.ignore.empty()) scenario.expect.ignore = values.rules.ignore;
}

InitRequest init_request(const Values& values, bool has_dashes) {
  InitRequest request{{.job = {.roles = {values.role}}}, {}, values.file, values.output.quiet};
  Command words = values.role.command;
  const bool is_submitted = words.size() > 1 && words[0] == "sbatch" && !words[1].starts_with('-');
  if (is_submitted) words.erase(words.begin());
  if (is_submitted ||
      (is_a_deployment_file(words.at(0)) && (!has_dashes || access(words[0].c_str(), X_OK) < 0))) {
    DeployedJob deployed =
        read_deployment(words, std::filesystem::current_path(), values.has_a_count ? values.role.count : 0);
    request.scenario = {.name = Path(words[0]).stem(), .job = std::move(deployed.job)};
    request.deployment_facts = std::move(deployed.facts);
    for (Role& role : request.scenario.job.roles)
      std::tie(role.resume_command, role.resume_with) =
          std::tie(values.role.resume_command, values.role.resume_with);
  }
  request.scenario.job.timeout.reset();
  apply_flags(values, request.scenario);
  return request;
}

ExploreRequest explore_request(const Values& values, bool has_dashes) {
  const Command& words = values.role.command;
  const std::string extension = lowercase(Path(words.at(0)).extension().native());
  const bool is_scenario = extension == ".yaml" || extension == ".yml" || extension == ".json";
  ExploreRequest request{
      {.job = {.roles = {values.role}}},
      words.size() == 1 && (is_scenario || (!has_dashes && values.job.checkpoints.empty())),
      [&values](Scenario& scenario) { apply_flags(values, scenario); },
      values.explore,
      values.has_chosen_faults};
  if (request.names_a_file && (values.role.count != 1 || values.role.has_own_resume()))
    throw InputError(
        "-n, --resume and --resume-with go with a command; a scenario file has `count`, `resume_command` and "
        "`resume_with`");
  apply_flags(values, request.scenario);
  return request;
}

}  // namespace derail::cli
