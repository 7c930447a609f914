#include "derail/supervisor/job/job.h"

#include <algorithm>

#include "derail/core/error.h"
#include "derail/core/paths.h"
#include "derail/core/storage_paths.h"
#include "derail/core/text.h"
#include "derail/inject/kinds.h"

namespace derail {

const std::vector<std::pair<std::string, Convention>>& all_conventions() {
  static const std::vector<std::pair<std::string, Convention>> names = {
      {"torch", Convention::torch},
      {"tensorflow", Convention::tensorflow},
      {"paddle", Convention::paddle},
      {"jax", Convention::jax},
      {"kubeflow", Convention::kubeflow}};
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
  return *std::ranges::find_if(job.roles, [&](const Role& role) { return role.name == task.role; });
}

bool has_separate_networks(const Job& job) {
  return job.separate_networks || std::ranges::any_of(job.faults, is_network_fault);
}

std::set<std::string> buckets_of(const Job& job) {
  std::set<std::string> buckets;
  for (const auto* list : {&job.checkpoints, &job.outputs, &job.state_outputs, &job.records}) {
    for (const std::string& given : *list) {
      const std::string path = newest_glob_in(given).value_or(given);
      if (is_s3_url(path)) {
        buckets.insert(bucket_of(path));
      } else if (path.find("://") != std::string::npos) {
        throw InputError(path + " is in an object store that derail does not serve; it serves s3:// only");
      }
    }
  }
  return buckets;
}

bool has_private_network(const Job& job) {
  return job.private_network || (!job.wants_host_network && !buckets_of(job).empty());
}

Command shell_command(const std::string& script) { return {"/bin/sh", "-c", script}; }

Command resume_command_of(const Role& role, const Path& folder) {
  if (!role.has_own_resume()) return {};
  const auto newest = [&](const std::string& glob) -> std::optional<std::string> {
    const Path pattern = expand_home(glob);
    const Path match = newest_among(expand_glob(folder, pattern));
    if (match.empty()) return std::nullopt;
    if (is_s3_url(glob)) return job_name_of(match, folder);
    return pattern.is_absolute() ? match : match.lexically_relative(folder);
  };
  const auto quoted_newest = [&](const std::string& glob) {
    const auto match = newest(glob);
    return match ? std::optional(shell_quoted(*match)) : std::nullopt;
  };
  Command command = role.resume_command.empty() ? role.command : role.resume_command;
  const bool is_script = command == shell_command(command.back());
  for (std::string& word : command) {
    const auto replaced = is_script ? replace_newest(word, quoted_newest) : replace_newest(word, newest);
    if (!replaced) return {};
    word = *replaced;
  }
  for (const std::string& argument : role.resume_with) {
    const auto replaced = replace_newest(expand_home(argument), newest);
    if (!replaced) return {};
    if (is_script) {
      command.back() = std::string(trim(command.back())) + " " + shell_quoted(*replaced);
    } else {
      command.push_back(*replaced);
    }
  }
  return command;
}

}  // namespace derail
