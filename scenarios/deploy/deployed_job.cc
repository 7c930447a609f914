#include "derail/scenarios/deploy/deployed_job.h"

#include <fstream>

#include "derail/core/text.h"

namespace derail {
namespace {

constexpr size_t bytes_with_directives = size_t{64} << 10;

bool is_a_manifest(const Path& file) {
  const std::string extension = lowercase(file.extension().native());
  return extension == ".yaml" || extension == ".yml" || extension == ".json";
}

}  // namespace

bool is_a_deployment_file(const Path& file) {
  if (is_a_manifest(file) || file.extension() == ".sbatch" || file.extension() == ".slurm") return true;
  std::error_code error;
  if (!std::filesystem::is_regular_file(file, error)) return false;
  std::string start(bytes_with_directives, '\0');
  start.resize(std::ifstream(file).read(start.data(), std::ssize(start)).gcount());
  return start.starts_with("#SBATCH") ||
         (start.starts_with("#") && start.find("\n#SBATCH") != std::string::npos);
}

DeployedJob read_deployment(const Command& words, const Path& source, int tasks) {
  DeployedJob deployed = is_a_manifest(words.at(0)) ? read_manifest(words[0], source, tasks)
                                                    : read_batch_script(words, source, tasks);
  deployed.job.source = source;
  deployed.job.restart = RestartPolicy::group;
  if (!deployed.unused.empty())
    add_fact(deployed, "not used", join(deployed.unused),
             "they have no meaning on one machine, or derail does not know them");
  return deployed;
}

void add_fact(DeployedJob& deployed, const std::string& topic, const std::string& text,
              const std::string& evidence) {
  deployed.facts.push_back({topic, text, evidence});
}

}  // namespace derail
