#include "derail/cli/slurm_commands.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "derail/core/bytes.h"
#include "derail/core/error.h"
#include "derail/core/local_socket.h"
#include "derail/core/protocol.h"
#include "derail/core/ranges.h"
#include "derail/core/signals.h"
#include "derail/core/text.h"
#include "derail/supervisor/job/slurm.h"
#include "derail/supervisor/process/spawn.h"

namespace derail::cli {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

int64_t count_in(const std::string& text, int64_t otherwise) {
  return std::clamp<int64_t>(parse_integer(text.substr(0, text.find('-'))).value_or(otherwise), 1, max_tasks);
}

// False if it is refused.
bool ask_for_a_requeue(protocol::Requeue how) {
  const ScopedFd socket = connect_to(variable(protocol::socket_variable), SOCK_SEQPACKET);
  const protocol::Message message{
      .topic = protocol::Topic::requeue, .number = static_cast<int64_t>(how), .awaits_answer = 1};
  protocol::Answer answer;
  send_message(socket.get(), bytes_of(message) + variable("DERAIL_ATTEMPT") + " " + variable("DERAIL_TASK"));
  receive_message(socket.get(), {reinterpret_cast<char*>(&answer), sizeof(answer)});
  return answer.argument == 0;
}

int scontrol(Command words) {
  std::erase_if(words, [](const std::string& word) { return word.starts_with('-'); });
  if (!words.empty() && words[0].starts_with("requeue")) {
    if (ask_for_a_requeue(protocol::Requeue::end_and_restart)) return 0;
    throw InputError("Requested operation is presently disabled, since the job has --no-requeue");
  }
  if (words.size() >= 2 && words[0] == "show" && words[1].starts_with("host")) {
    for (int64_t node = count_in(variable("SLURM_JOB_NUM_NODES"), 1); node > 0; --node)
      fmt::print("127.0.0.1\n");
    return 0;
  }
  throw InputError("derail stands in for `scontrol requeue` and `scontrol show hostnames` only");
}

// Whether the next attempt, which repeats this one's command, stands for the submitted job.
bool is_this_job_again(const SlurmOptions& options) {
  if (options.rest.empty()) return false;
  const std::optional<std::string> script = try_read_file(options.rest[0]);
  if (!script) throw InputError("Unable to open file " + options.rest[0]);
  const std::string own_command = variable(slurm_command_variable);
  const std::vector<std::string_view> own = split(own_command, '\n');
  return !own.empty() && script == try_read_file(own[0]) &&
         std::equal(own.begin() + 1, own.end(), options.rest.begin() + 1, options.rest.end()) &&
         options.find("export").value_or("").find('=') == std::string::npos;
}

int sbatch(const Command& words) {
  const SlurmOptions options(words, false);
  const bool is_own_script = is_this_job_again(options);
  // A job that fails is started again in any case.
  const std::string dependency = options.find("dependency").value_or("");
  if (!dependency.starts_with("afternotok") || dependency.find('?') != std::string::npos)
    ask_for_a_requeue(is_own_script ? protocol::Requeue::submit_again : protocol::Requeue::submit_another);
  fmt::print("{}{}\n", options.find("parsable") ? "" : "Submitted batch job ",
             parse_integer(variable("SLURM_JOB_ID")).value_or(0) + 1);
  return 0;
}

struct JobStep {
  int64_t nodes = 1;
  int64_t tasks = 1;
};

// What is not asked for is the job's.
JobStep step_of(const SlurmOptions& options) {
  const auto given = [&](const char* name) { return options.find(name).value_or(""); };
  JobStep step{count_in(given("nodes"), count_in(variable("SLURM_JOB_NUM_NODES"), 1))};
  const int64_t each = count_in(given("ntasks-per-node"), count_in(variable("SLURM_NTASKS_PER_NODE"), 1));
  const bool is_by_node = options.find("ntasks-per-node") || variable("SLURM_NTASKS").empty();
  step.tasks =
      count_in(given("ntasks"), is_by_node ? step.nodes * each : count_in(variable("SLURM_NTASKS"), 1));
  step.nodes = std::min(step.nodes, step.tasks);
  return step;
}

[[noreturn]] void become_task(const SlurmOptions& options, const JobStep& step, int64_t task,
                              const sigset_t& usual) {
  const int64_t each = (step.tasks + step.nodes - 1) / step.nodes;
  const std::map<std::string, int64_t> numbers = {
      {"SLURM_PROCID", task},        {"SLURM_LOCALID", task % each},
      {"SLURM_NODEID", task / each}, {"SLURM_NTASKS", step.tasks},
      {"SLURM_NPROCS", step.tasks},  {"SLURM_STEP_NUM_TASKS", step.tasks},
      {"SLURM_NNODES", step.nodes},  {"SLURM_STEP_NUM_NODES", step.nodes},
      {"SLURM_STEP_ID", 0},          {"SLURM_TASK_PID", getpid()}};
  for (const auto& [name, number] : numbers) setenv(name.c_str(), std::to_string(number).c_str(), 1);
  for (const char* name : {"SLURM_STEP_NODELIST", "SLURM_LAUNCH_NODE_IPADDR"}) setenv(name, "127.0.0.1", 1);
  const std::string exported = options.find("export").value_or("");
  for (const std::string_view pair : split(exported, ',')) {
    if (const size_t equals = pair.find('='); equals != std::string_view::npos)
      setenv(std::string(pair.substr(0, equals)).c_str(), std::string(pair.substr(equals + 1)).c_str(), 1);
  }
  // A script has what it starts with "&" ignore some, and Slurm starts its tasks afresh.
  for (const int signal : warning_signals()) std::signal(signal, SIG_DFL);
  sigprocmask(SIG_SETMASK, &usual, nullptr);
  Command command = options.rest;
  if (const auto folder = options.find("chdir"); !folder || chdir(folder->c_str()) == 0)
    execvp(command[0].c_str(), pointers_to(command).data());
  fmt::print(stderr, "srun: {}\n", SystemError("run", command[0], errno).what());
  _exit(2);
}

// It passes each warning signal on, and ends with the highest status of its tasks.
int srun(const Command& words) {
  const SlurmOptions options(words, true);
  if (options.rest.empty() || options.find("multi-prog") || contains(options.rest, ":"))
    throw InputError("derail stands in for an srun with one command");
  const JobStep step = step_of(options);
  sigset_t awaited;
  sigset_t usual;
  sigemptyset(&awaited);
  for (const int signal : warning_signals()) sigaddset(&awaited, signal);
  sigaddset(&awaited, SIGCHLD);
  sigprocmask(SIG_BLOCK, &awaited, &usual);
  std::set<pid_t> tasks;
  for (int64_t task = 0; task < step.tasks; ++task) {
    const pid_t child = checked(fork(), "start a task");
    if (child == 0) become_task(options, step, task, usual);
    tasks.insert(child);
  }
  const auto signal_tasks = [&](int signal) {
    for (const pid_t task : tasks) kill(task, signal);
  };
  const bool kills_on_bad_exit =
      options.find("kill-on-bad-exit")
          .value_or(variable("SLURM_KILL_BAD_EXIT").empty() ? "0" : variable("SLURM_KILL_BAD_EXIT")) != "0";
  const int64_t patience = parse_integer(options.find("wait").value_or("")).value_or(0);
  sigaddset(&awaited, SIGALRM);
  sigprocmask(SIG_BLOCK, &awaited, nullptr);
  int highest = 0;
  while (!tasks.empty()) {
    const int signal = sigwaitinfo(&awaited, nullptr);
    if (signal > 0 && signal != SIGCHLD) signal_tasks(signal == SIGALRM ? SIGKILL : signal);
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (std::cmp_equal(tasks.size(), step.tasks) && patience > 0) alarm(patience);
      tasks.erase(ended);
      highest = std::max(highest, WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
      if (status != 0 && kills_on_bad_exit) signal_tasks(SIGKILL);
    }
  }
  return highest;
}

}  // namespace

std::optional<int> act_as_slurm_command(int argc, char** argv) {
  const std::string name = argc > 0 ? Path(argv[0]).filename().native() : "";
  if (!contains(slurm_commands(), name)) return std::nullopt;
  const Command words(argv + 1, argv + argc);
  try {
    if (name == "srun") return srun(words);
    if (name == "scontrol") return scontrol(words);
    return name == "sbatch" ? sbatch(words) : 0;
  } catch (const Error& error) {
    fmt::print(stderr, "{}: {}\n", name, error.what());
    return 1;
  }
}

}  // namespace derail::cli
