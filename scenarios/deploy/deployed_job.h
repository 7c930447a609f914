// A job as the user's own deployment describes it: an sbatch script, or a Kubernetes manifest.
#pragma once

#include "derail/scenarios/result/job_profile.h"
#include "derail/supervisor/job/job.h"

namespace derail {

struct DeployedJob {
  Job job;
  std::vector<JobProfile::Fact> facts;  // What was derived from which line.
  std::vector<std::string> unused;      // What derail cannot use, each with its line.
};

// Above this many processes a job is not meant for one machine, and the user has to give a count.
inline constexpr int most_deployed_ranks = 32;

// Whether the file is meant as one of these, by its extension or its directives.
bool is_a_deployment_file(const Path& file);

// `words` are the file and a script's arguments. `tasks` replaces the file's count unless it is 0. The job is
// to run in a copy of `source`. Throws an InputError with file, line and cause.
DeployedJob read_deployment(const Command& words, const Path& source, int tasks);

DeployedJob read_batch_script(const Command& words, const Path& source, int tasks);
DeployedJob read_manifest(const Path& file, const Path& source, int tasks);

// "signal", "grace" and so on, as facts. `evidence` is where the file says so.
void add_fact(DeployedJob& deployed, const std::string& topic, const std::string& text,
              const std::string& evidence);

}  // namespace derail
