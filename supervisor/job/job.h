// What to run and how to supervise it.
#pragma once

#include <csignal>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "derail/checkpoint/storage/storage_settings.h"
#include "derail/core/files.h"
#include "derail/core/history.h"
#include "derail/inject/fault.h"
#include "derail/supervisor/restart_policy.h"

namespace derail {

using Command = std::vector<std::string>;
using Environment = std::map<std::string, std::string>;

inline constexpr int max_tasks = 4096;

struct Role {
  std::string name;
  int count = 1;
  Command command;
  Command resume_command;  // For later attempts, if not empty.
  Environment environment;
  bool service = false;             // Stopped once the other roles have ended.
  bool chief = false;               // Its end ends the job.
  std::optional<int> resume_count;  // After a restart of the group. Only for the role with the last ranks.
  Command resume_with;              // Arguments that are added for later attempts.

  bool has_own_resume() const { return !resume_command.empty() || !resume_with.empty(); }
};

enum class Convention { torch, tensorflow, paddle, jax, kubeflow };
const std::vector<std::pair<std::string, Convention>>& all_conventions();
const std::string& name_of(Convention convention);

enum class Scheduler { slurm, kubernetes };

// Where the job really runs, and so how it is warned and when it is started again.
struct Deployment {
  Scheduler scheduler = Scheduler::slurm;
  int signal = SIGTERM;
  ProcessChoice process = ProcessChoice::workload;
  bool may_requeue = true;
  std::vector<std::pair<int, int>> final_exit_codes;  // Ranges of those after which it is not started again.
  std::vector<std::string> ephemeral;                 // Paths that the pod after a preemption does not find.
  std::vector<std::string> lasting;  // And those that it does. The longest path that holds a file decides.
  bool has_volumes = true;
};

struct Job {
  std::vector<Role> roles;
  Environment environment;
  std::optional<std::vector<Convention>> conventions;  // By default torch, if there are several tasks.
  std::optional<uint64_t> seed;
  bool private_network = false;
  std::vector<std::string> gpus;  // If not empty, they are divided among the tasks in CUDA_VISIBLE_DEVICES.

  // The job runs in a fresh copy of `source`, or in the current folder itself if that is empty.
  Path source;
  std::vector<std::string> checkpoints;
  std::vector<std::string> outputs;  // Like the checkpoints, these start absent.
  std::optional<std::string> progress;

  RestartPolicy restart = RestartPolicy::none;
  int max_restarts = 3;
  std::optional<bool> relaunch;  // By default as the kind of fault says.

  std::optional<Duration> timeout = std::chrono::minutes(10);
  std::optional<Duration> hang_timeout;
  std::optional<Duration> start_timeout;  // By default `hang_timeout`.
  Duration grace = std::chrono::seconds(5);

  std::vector<Fault> faults;

  std::optional<std::vector<std::string>>
      inherited;  // Globs for the variables of derail's that tasks get. By default all.

  bool separate_networks = false;  // A private one for each task, as network faults need.

  // If this is not 0, the launcher is to start so many agents, and the tasks run on their nodes.
  int nodes = 0;
  Command launcher;
  Path shared_folder;  // Where the workspace goes, for all nodes to see.

  // Like `outputs`. Of the first only the training state is compared, and the second only give a warning.
  std::vector<std::string> state_outputs;
  std::vector<std::string> records;
  std::vector<std::string> writable;  // The user's files and folders that the job may change.

  std::optional<uint64_t> entropy;  // Seeds the random bytes that the first attempt gets.
  std::optional<Deployment> deployment;

  StorageSettings storage;
  bool wants_host_network = false;  // It was asked for. Otherwise a job with a bucket gets a private one.
  bool guards_buckets = false;      // Without a bucket of its own, the job is kept from the user's real ones.

  bool runs_under(Scheduler scheduler) const { return deployment && deployment->scheduler == scheduler; }
};

// True if `separate_networks` is set, or the job has a network fault.
bool has_separate_networks(const Job& job);

// Those that its checkpoints and outputs are in. Throws an InputError for a URL that derail cannot serve.
std::set<std::string> buckets_of(const Job& job);

bool has_private_network(const Job& job);

// As a time-out: longer than any job runs, and still safe to add to a time.
inline constexpr Duration forever = std::chrono::hours(24 * 365 * 100);

// In the order of their ranks: the chief, the other roles as they are listed, the services.
std::vector<TaskInfo> tasks_of(const Job& job, int attempt = 0);

// Those of any attempt.
std::vector<TaskInfo> all_tasks_of(const Job& job);

const Role& role_of(const Job& job, const TaskInfo& task);

Command shell_command(const std::string& script);

// What a later attempt runs in `folder`. Empty if that is `command`, as when a `{newest:GLOB}` has no match.
Command resume_command_of(const Role& role, const Path& folder);

}  // namespace derail
