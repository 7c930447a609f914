#include "derail/supervisor/job/slurm.h"

#include <algorithm>
#include <fstream>

#include "derail/core/error.h"
#include "derail/core/text.h"

namespace derail {
namespace {

constexpr const char* commands_variable = "DERAIL_SLURM_COMMANDS";

// As in the manual pages of Slurm 22.05, with the later options that jobs use.
constexpr std::string_view with_values =
    "A:account a:array b:begin B:extra-node-info c:cpus-per-task C:constraint d:dependency D:chdir e:error "
    "F:nodefile G:gpus i:input J:job-name L:licenses m:distribution M:clusters n:ntasks N:nodes o:output "
    "p:partition q:qos r:relative S:core-spec t:time T:threads w:nodelist x:exclude";
constexpr std::string_view without_values =
    "E:preserve-env H:hold I:immediate k:no-kill K:kill-on-bad-exit l:label O:overcommit Q:quiet "
    "s:oversubscribe u:unbuffered v:verbose X:disable-status Z:no-allocate :bcast :compress :contiguous "
    ":exact :exclusive :get-user-env :ignore-pbs :multi-prog :nice :no-requeue :overlap :parsable "
    ":propagate :pty :quit-on-interrupt :reboot :requeue :resv-ports :send-libs :spread-job :test-only "
    ":use-min-nodes :whole :x11 :no-container-mount-home :container-writable";

std::optional<std::string> long_name_in(std::string_view table, char letter) {
  for (const std::string_view entry : split(table, ' ')) {
    if (entry[0] == letter) return std::string(entry.substr(2));
  }
  return std::nullopt;
}

bool takes_no_value(const std::string& name, bool is_for_srun) {
  return (name == "wait" && !is_for_srun) ||
         std::ranges::any_of(split(without_values, ' '), [&](std::string_view entry) {
           return entry.substr(entry.find(':') + 1) == name;
         });
}

}  // namespace

SlurmOptions::SlurmOptions(const Command& words, bool is_for_srun) {
  size_t next = 0;
  const auto value_for = [&](const std::string& name) {
    if (next == words.size()) throw InputError("--" + name + " needs a value");
    return words[next++];
  };
  while (next < words.size() && words[next].size() > 1 && words[next][0] == '-') {
    const std::string& word = words[next++];
    if (word == "--") break;
    if (word.starts_with("--")) {
      const size_t equals = word.find('=');
      const std::string name = word.substr(2, equals - 2);
      all.emplace_back(name, equals != std::string::npos         ? word.substr(equals + 1)
                             : takes_no_value(name, is_for_srun) ? ""
                                                                 : value_for(name));
      continue;
    }
    const auto with_a_value = word[1] == 'W' && is_for_srun ? "wait" : long_name_in(with_values, word[1]);
    const std::string name =
        with_a_value.value_or(long_name_in(without_values, word[1]).value_or(word.substr(1)));
    all.emplace_back(name, word.size() > 2 || !with_a_value ? word.substr(2) : value_for(name));
  }
  rest.assign(words.begin() + static_cast<ptrdiff_t>(next), words.end());
}

std::optional<std::string> SlurmOptions::find(const std::string& name) const {
  const auto found =
      std::find_if(all.rbegin(), all.rend(), [&](const auto& option) { return option.first == name; });
  return found != all.rend() ? std::optional(found->second) : std::nullopt;
}

const std::vector<std::string>& slurm_commands() {
  static const std::vector<std::string> names = {"srun",   "scontrol", "sbatch", "scancel",
                                                 "squeue", "sacct",    "module"};
  return names;
}

void enter_slurm_job(const Path& root, const Path& folder, Environment& environment) {
  const Path commands = root / "slurm";
  std::filesystem::create_directories(commands);
  for (const std::string& name : slurm_commands()) {
    if (!std::filesystem::is_symlink(commands / name))
      std::filesystem::create_symlink(programs_folder() / "derail", commands / name);
  }
  std::erase_if(environment, [](const auto& variable) { return variable.first.starts_with("SLURM"); });
  environment[commands_variable] = commands;
  // A real command that is called by its path finds no cluster either.
  environment["SLURM_CONF"] = commands / "no-cluster.conf";
  environment["SLURM_JOB_ID"] = environment["SLURM_JOBID"] = slurm_job_id;
  environment["SLURM_JOB_NODELIST"] = environment["SLURM_NODELIST"] = environment["SLURMD_NODENAME"] =
      "127.0.0.1";
  environment["SLURM_SUBMIT_DIR"] = folder;
  environment["SLURM_PROCID"] = environment["SLURM_NODEID"] = environment["SLURM_LOCALID"] = "0";
}

void put_slurm_commands_first(Environment& environment) {
  environment["PATH"] = environment[commands_variable] + ":" + environment["PATH"];
}

void note_batch_script(const Path& folder, Command& command, Environment& environment) {
  const auto script = std::ranges::find_if(command, [&](const std::string& word) {
    std::error_code error;
    std::string start(2, '\0');
    return std::filesystem::is_regular_file(folder / word, error) &&
           std::ifstream(folder / word).read(start.data(), 2) && start == "#!";
  });
  if (script == command.end()) return;
  *script = folder / *script;
  environment[slurm_command_variable] = join(Command(script, command.end()), "\n");
}

}  // namespace derail
