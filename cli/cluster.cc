#include "derail/cli/cluster.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/checkpoint/storage/disk_state.h"
#include "derail/core/error.h"
#include "derail/core/text.h"
#include "derail/scenarios/report/report.h"
#include "derail/scenarios/spec/writer.h"
#include "derail/supervisor/remote/job_spec.h"

namespace derail::cli {
namespace {

std::optional<int64_t> number_in_variable(const char* variable) {
  const char* value = std::getenv(variable);
  return parse_integer(value != nullptr ? value : "");
}

// Logs and reports in a source folder change between shards, so only the scripts near its top count.
uint64_t digest_of_scripts(const Path& source) {
  uint64_t digest = 0;
  for (const char* pattern : {"*.py", "*.sh", "*/*.py", "*/*.sh", "*/*/*.py"}) {
    std::vector<Path> files = expand_glob(source, pattern);
    std::sort(files.begin(), files.end());
    for (const Path& file : files) digest = digest_of(try_read_file(file).value_or(""), digest);
  }
  return digest;
}

Command launcher_for(const NodeOptions& options) {
  const std::string count = std::to_string(options.count);
  if (options.launcher == "mpirun") return {"mpirun", "-n", count, "--map-by", "node", "--bind-to", "none"};
  if (!options.launcher.empty() && options.launcher != "srun")
    return {"sh", "-c", "exec " + options.launcher + " \"$@\"", "sh"};
  if (!number_in_variable("SLURM_JOB_ID"))
    throw InputError("--nodes needs a Slurm allocation, as from salloc or sbatch, or else a --launcher");
  if (const auto allocated = number_in_variable("SLURM_JOB_NUM_NODES");
      allocated && *allocated < options.count)
    throw InputError(fmt::format("--nodes asks for {}, and the allocation has {}", count, *allocated));
  // The last three keep the other agents alive when one is lost.
  return {"srun",      "--nodes=" + count,     "--ntasks=" + count, "--ntasks-per-node=1",
          "--overlap", "--cpu-bind=none",      "--input=none",      "--export=ALL",
          "--no-kill", "--kill-on-bad-exit=0", "--wait=0"};
}

}  // namespace

void place_on_nodes(Job& job, const NodeOptions& options) {
  if (options.count > 0) {
    job.nodes = options.count;
    job.launcher = launcher_for(options);
    job.shared_folder =
        std::filesystem::absolute(options.shared_folder.empty() ? "." : options.shared_folder);
  }
  check_nodes(job);
}

std::string shard_work_of(Scenario scenario) {
  const uint64_t scripts = digest_of_scripts(std::exchange(scenario.job.source, {}));
  return fmt::format("{} {}", scripts, write_scenario(scenario, ""));
}

Shard parse_shard(const std::string& text) {
  const auto parts = split(text, '/');
  int64_t number = parts.size() == 2 ? parse_integer(parts[0]).value_or(0) : 0;
  int64_t count = parts.size() == 2 ? parse_integer(parts[1]).value_or(0) : 0;
  if (lowercase(text) == "auto") {
    const int64_t first = number_in_variable("SLURM_ARRAY_TASK_MIN").value_or(0);
    number = number_in_variable("SLURM_ARRAY_TASK_ID").value_or(first - 1) - first + 1;
    count = number_in_variable("SLURM_ARRAY_TASK_COUNT").value_or(0);
    if (count != number_in_variable("SLURM_ARRAY_TASK_MAX").value_or(0) - first + 1 || number < 1)
      throw InputError("--shard auto needs a Slurm job array without gaps, such as --array=1-8");
  }
  if (number < 1 || number > count || count > most_shards)
    throw InputError("--shard: expected something like 2/5, counting from 1");
  return {static_cast<int>(number), static_cast<int>(count)};
}

}  // namespace derail::cli
