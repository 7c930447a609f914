#include "derail/supervisor/job.h"

#include <algorithm>

#include "derail/inject/kinds.h"

namespace derail {

const std::vector<std::pair<std::string, Convention>>& all_conventions() {
  static const std::vector<std::pair<std::string, Convention>> names = {
      {"torch", Convention::torch},
      {"tensorflow", Convention::tensorflow},
      {"paddle", Convention::paddle},
      {"jax", Convention::jax}};
  return names;
}

const std::string& name_of(Convention convention) {
  return all_conventions()[static_cast<size_t>(convention)].first;
}

std::vector<TaskInfo> all_tasks_of(const Job& job) {
  return std::max(tasks_of(job), tasks_of(job, 1),
                  [](const auto& left, const auto& right) { return left.size() < right.size(); });
}

std::vector<TaskInfo> tasks_of(const Job& job, int attempt) {
  std::vector<TaskInfo> tasks;
  for (const Role& role : job.roles) {
    for (int index = 0; index < (attempt > 0 ? role.resume_count.value_or(role.count) : role.count);
         ++index) {
      tasks.push_back(
          {role.name + "-" + std::to_string(index), role.name, index, 0, role.service, role.chief});
    }
  }
  std::stable_sort(tasks.begin(), tasks.end(), [](const TaskInfo& left, const TaskInfo& right) {
    return std::pair(left.service, !left.chief) < std::pair(right.service, !right.chief);
  });
  int rank = 0;
  for (TaskInfo& task : tasks) task.rank = rank++;
  return tasks;
}

const Role& role_of(const Job& job, const TaskInfo& task) {
  return *std::find_if(job.roles.begin(), job.roles.end(),
                       [&](const Role& role) { return role.name == task.role; });
}

bool has_separate_networks(const Job& job) {
  return job.separate_networks || std::any_of(job.faults.begin(), job.faults.end(), is_network_fault);
}

Command shell_command(const std::string& script) { return {"/bin/sh", "-c", script}; }

}  // namespace derail
