#include "derail/scenarios/spec/scenario.h"

namespace derail {

std::vector<std::string> for_each_rank(const std::string& path, const Job& job) {
  constexpr std::string_view marker = "{rank}";
  if (path.find(marker) == std::string::npos) return {path};
  std::vector<std::string> paths;
  for (const TaskInfo& task : tasks_of(job, job.faults.empty() ? 0 : 1)) {
    if (task.service) continue;
    std::string& one = paths.emplace_back(path);
    for (size_t at = 0; (at = one.find(marker)) != std::string::npos;)
      one.replace(at, marker.size(), std::to_string(task.rank));
  }
  return paths;
}

std::vector<std::string> final_outputs(const Job& job) {
  std::vector<std::string> paths = job.outputs;
  paths.insert(paths.end(), job.state_outputs.begin(), job.state_outputs.end());
  std::erase_if(paths, [](const std::string& path) { return path.find('{') != std::string::npos; });
  return paths;
}

}  // namespace derail
