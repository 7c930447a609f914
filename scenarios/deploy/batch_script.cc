// An sbatch script runs as it is, with the variables that its directives give and stand-ins for Slurm's
// commands.
#include <fmt/core.h>

#include <algorithm>

#include "derail/core/error.h"
#include "derail/core/signals.h"
#include "derail/core/text.h"
#include "derail/inject/pattern.h"
#include "derail/scenarios/deploy/deployed_job.h"
#include "derail/scenarios/spec/document.h"
#include "derail/supervisor/job/slurm.h"

namespace derail {
namespace {

constexpr Duration usual_signal_time = std::chrono::seconds(60);
constexpr Duration usual_kill_wait = std::chrono::seconds(30);
constexpr int64_t longest_signal_time = 65535;

struct Directive {
  std::string value;
  int line = 0;
  bool was_used = false;
};

class BatchScriptReader {
 public:
  explicit BatchScriptReader(Path file) : file_(std::move(file)) {}

  DeployedJob read(const Command& words, const Path& source, int tasks) {
    const std::string text = read_input_file(file_);
    const std::vector<std::string_view> lines = split(text, '\n');
    if (!text.starts_with("#!"))
      refuse(1, "a batch script has to begin with #! and its interpreter, such as #!/bin/bash");
    Command command;
    for (int number = 1; const std::string_view line : lines) {
      if (line.ends_with('\r'))
        refuse(number, "the line ends in a carriage return, which sbatch refuses too");
      at_line(number, [&] {
        number == 1 ? static_cast<void>(command = split_words(line.substr(2))) : read_line(number, line);
      });
      ++number;
    }
    if (command.empty()) refuse(1, "the interpreter is missing");
    // A login shell would set a PATH without the stand-ins.
    if (std::erase_if(command, [](const std::string& word) { return word == "-l" || word == "--login"; }) > 0)
      deployed_.unused.emplace_back("the login shell (line 1)");
    if (!has_commands_) refuse(static_cast<int>(lines.size()), "the script has no command");
    const Path script = normalized(std::filesystem::absolute(file_));
    command.push_back(is_within(script, source) ? script.lexically_relative(source) : script);
    command.insert(command.end(), words.begin() + 1, words.end());
    job_.roles = {{.name = "worker", .command = command}};
    add_fact(deployed_, "command", join(command, " "),
             "the script itself, with stand-ins for srun, scontrol and sbatch");
    read_size(tasks);
    read_variables();
    read_policy();
    for (const auto& [name, directive] : directives_) {
      if (!directive.was_used)
        deployed_.unused.push_back(fmt::format("--{} (line {})", name, directive.line));
    }
    return std::move(deployed_);
  }

 private:
  [[noreturn]] void refuse(int line, const std::string& cause) const {
    throw InputError(fmt::format("{}:{}: {}", file_.native(), line, cause));
  }

  void at_line(int line, const std::function<void()>& action) const {
    try {
      action();
    } catch (const InputError& error) {
      refuse(line, error.what());
    }
  }

  // sbatch reads no directive after the first command.
  void read_line(int number, std::string_view line) {
    static const Pattern comment(R"(^(?P<options>.*?)\s+#[^"']*$)");
    static const Pattern srun(R"((?:^|[\s;&|(])srun\s)");
    static const Pattern module(R"(^\s*(?:module|ml)\s)");
    const bool is_directive = line.starts_with("#SBATCH");
    if (is_directive && has_commands_)
      deployed_.unused.push_back(fmt::format("a directive after the first command (line {})", number));
    if (!trim(line).empty() && !trim(line).starts_with('#')) {
      has_commands_ = true;
      has_srun_ = has_srun_ || srun.is_found_in(line);
      if (module.is_found_in(line)) deployed_.unused.push_back(fmt::format("module (line {})", number));
    }
    if (!is_directive || has_commands_) return;
    std::string_view rest = line.substr(std::string_view("#SBATCH").size());
    std::string options(rest);
    if (auto parts = comment.take_match(rest)) options = (*parts)["options"];
    const SlurmOptions parsed(split_words(options), false);
    if (!parsed.rest.empty())
      throw InputError(parsed.rest[0] == "hetjob"
                           ? "derail cannot run a heterogeneous job"
                           : fmt::format("'{}' is no option", printable(parsed.rest[0].substr(0, 80))));
    for (const auto& [name, value] : parsed.all)
      directives_[name == "tasks-per-node" ? "ntasks-per-node" : name] = {value, number};
  }

  const Directive* use(const std::string& name) {
    const auto found = directives_.find(name);
    if (found == directives_.end()) return nullptr;
    found->second.was_used = true;
    return &found->second;
  }

  // Of "2-4", the least.
  std::optional<int64_t> count_of(const std::string& name) {
    const Directive* directive = use(name);
    if (directive == nullptr) return std::nullopt;
    const int64_t count = parse_integer(directive->value.substr(0, directive->value.find('-'))).value_or(0);
    if (count < 1 || count > INT32_MAX)
      refuse(directive->line, fmt::format("--{} needs a whole number above 0", name));
    size_line_ = std::max(size_line_, name == "cpus-per-task" ? 0 : directive->line);
    return count;
  }

  void read_size(int given) {
    const std::optional<int64_t> asked_nodes = count_of("nodes");
    std::optional<int64_t> each = count_of("ntasks-per-node");
    const std::optional<int64_t> asked_tasks = count_of("ntasks");
    int64_t nodes = asked_nodes.value_or(asked_tasks && each ? (*asked_tasks + *each - 1) / *each : 1);
    int64_t tasks = asked_tasks.value_or(nodes * each.value_or(1));
    if (given > 0) tasks = given;
    if (tasks > most_deployed_ranks && given == 0)
      refuse(size_line_,
             fmt::format("{} tasks are too many for one machine; give a smaller count with -n", tasks));
    nodes = std::min(nodes, tasks);
    if (each && given > 0) each = (tasks + nodes - 1) / nodes;
    Environment& variables = job_.environment;
    variables["SLURM_JOB_NUM_NODES"] = variables["SLURM_NNODES"] = std::to_string(nodes);
    if (asked_tasks || each || given > 0)
      variables["SLURM_NTASKS"] = variables["SLURM_NPROCS"] = std::to_string(tasks);
    if (each) variables["SLURM_NTASKS_PER_NODE"] = std::to_string(*each);
    add_fact(deployed_, "ranks",
             fmt::format("{} on {}, all on this machine{}", counted(tasks, "task"), counted(nodes, "node"),
                         has_srun_ ? "" : "; the script has no srun to start them"),
             given > 0        ? "as asked"
             : size_line_ > 0 ? fmt::format("line {}", size_line_)
                              : "Slurm's default");
  }

  void read_variables() {
    static const Pattern first_number(R"(^(?P<number>\d+))");
    static const Pattern gpu_count(R"(^(?:gpu:)?(?:[\w.-]+:)?(?P<number>\d+)$)");
    const auto number_in = [](const Pattern& pattern, std::string_view text) {
      return pattern.take_match(text).value_or(Environment())["number"];
    };
    Environment& variables = job_.environment;
    const Directive* name = use("job-name");
    variables["SLURM_JOB_NAME"] = name != nullptr ? name->value : file_.filename().native();
    if (const auto cores = count_of("cpus-per-task"))
      variables["SLURM_CPUS_PER_TASK"] = std::to_string(*cores);
    for (const char* option : {"gres", "gpus-per-node"}) {
      const std::string count =
          directives_.contains(option) ? number_in(gpu_count, directives_[option].value) : "";
      if (!count.empty() && use(option) != nullptr) variables["SLURM_GPUS_ON_NODE"] = count;
    }
    if (const Directive* gpus = use("gpus-per-node")) variables["SLURM_GPUS_PER_NODE"] = gpus->value;
    if (const Directive* array = use("array")) {
      if ((variables["SLURM_ARRAY_TASK_ID"] = number_in(first_number, array->value)).empty())
        refuse(array->line, "--array needs indices, such as 0-7");
      variables["SLURM_ARRAY_JOB_ID"] = slurm_job_id;
    }
    const Directive* exported = use("export");
    for (const std::string_view pair :
         split(exported != nullptr ? std::string_view(exported->value) : "", ',')) {
      if (const size_t equals = pair.find('='); equals != std::string_view::npos && equals > 0)
        variables[std::string(pair.substr(0, equals))] = pair.substr(equals + 1);
    }
  }

  void read_policy() {
    static const Pattern form(R"(^(?:(?P<flags>[RB]{1,2}):)?(?P<signal>\w+)(?:@(?P<time>\d{1,9}))?$)");
    Deployment& deployment = job_.deployment.emplace(Deployment{
        .scheduler = Scheduler::slurm, .process = has_srun_ ? ProcessChoice::srun : ProcessChoice::workload});
    job_.grace = usual_kill_wait;
    const Directive* signal = use("signal");
    if (signal != nullptr) {
      std::string_view text = signal->value;
      Environment parts = form.take_match(text).value_or(Environment());
      const int64_t seconds =
          parse_integer(parts["time"]).value_or(usual_signal_time / std::chrono::seconds(1));
      deployment.signal = parse_signal(parts["signal"]).value_or(0);
      if (deployment.signal == 0 || deployment.signal == SIGKILL || deployment.signal == SIGSTOP ||
          seconds > longest_signal_time)
        refuse(signal->line,
               "--signal needs a signal that can be caught, and up to 65535 seconds, such as USR1@90 or "
               "B:USR1@90");
      deployment.process =
          parts["flags"].find('B') != std::string::npos ? ProcessChoice::first : ProcessChoice::srun;
      job_.grace = std::chrono::seconds(seconds);
    }
    const char* recipient = deployment.process == ProcessChoice::first ? "the batch shell alone"
                            : has_srun_                                ? "the tasks of srun"
                            : signal != nullptr ? "the tasks of srun, which the script does not call"
                                                : "the trainer";
    add_fact(deployed_, "signal",
             fmt::format("{} to {}, {} before the kill", signal_name(deployment.signal), recipient,
                         format_duration(job_.grace)),
             signal != nullptr ? fmt::format("line {}", signal->line) : "Slurm's default");
    const Directive* allowed = use("requeue");
    const Directive* forbidden = use("no-requeue");
    deployment.may_requeue = forbidden == nullptr || (allowed != nullptr && allowed->line > forbidden->line);
    add_fact(deployed_, "restart",
             deployment.may_requeue ? "after an error, a requeue or a new sbatch, and not after exit code 0"
                                    : "after an error or a new sbatch; a requeue is refused",
             deployment.may_requeue ? "Slurm takes a job that exits with 0 for completed"
                                    : fmt::format("line {}", forbidden->line));
  }

  Path file_;
  DeployedJob deployed_;
  Job& job_ = deployed_.job;
  std::map<std::string, Directive> directives_;
  bool has_commands_ = false;
  bool has_srun_ = false;
  int size_line_ = 0;
};

}  // namespace

DeployedJob read_batch_script(const Command& words, const Path& source, int tasks) {
  return BatchScriptReader(words.at(0)).read(words, source, tasks);
}

}  // namespace derail
