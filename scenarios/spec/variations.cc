// The other jobs of a scenario: a baseline that differs from the run, and what comes before and after it.
#include <fmt/core.h>

#include <algorithm>

#include "derail/scenarios/spec/programs.h"
#include "derail/scenarios/spec/sections.h"

namespace derail {
namespace {

constexpr size_t most_phases = 64;

void change_role(const Field& field, const Job& job, Role& role) {
  if (const auto count = field.find("count")) role.count = count->small_integer(0, max_tasks);
  if (const auto command = field.find("command")) {
    role.command = read_command(*command);
    command->checking([&] { check_program(role.command, job, role); });
  }
  if (const auto environment = field.find("env")) {
    for (const auto& [name, value] : read_environment(*environment)) role.environment[name] = value;
  }
}

// A command, or a map with the keys of one role or with `roles`.
std::vector<Role> read_phase(const Field& field, const Job& job, const std::string& name) {
  if (field.is_map() && field.find("roles")) {
    field.allow({"roles"});
    return read_roles(field.get("roles"), job);
  }
  Role role{name};
  if (field.is_map()) {
    field.allow({"name", "count", "command", "env"});
    if (const auto given = field.find("name")) role.name = read_role_name(*given, given->text());
    field.get("command");
    change_role(field, job, role);
    if (role.count == 0) field.refuse("a phase needs a task");
  } else {
    role.command = read_command(field);
  }
  return {role};
}

}  // namespace

Job read_baseline(const Field& field, const Job& job) {
  field.allow({"count", "command", "env", "roles"});
  Job baseline = job;
  std::vector<std::string> names;
  for (Role& role : baseline.roles) {
    names.push_back(role.name);
    role.resume_count.reset();
    if (!role.service) change_role(field, job, role);
  }
  // For the servers and the other phases too.
  if (const auto environment = field.find("env")) {
    for (const auto& [name, value] : read_environment(*environment)) {
      baseline.environment[name] = value;
      for (Role& role : baseline.roles) role.environment[name] = value;
    }
  }
  const auto roles = field.find("roles");
  if (roles) roles->allow(names);
  for (Role& role : baseline.roles) {
    const auto changes = roles ? roles->find(role.name) : std::nullopt;
    if (changes) changes->allow({"count", "command", "env"});
    if (changes) change_role(*changes, job, role);
  }
  std::erase_if(baseline.roles, [](const Role& role) { return role.count == 0; });
  const std::vector<TaskInfo> tasks = tasks_of(baseline);
  if (tasks.empty() || tasks[0].service || tasks.size() > max_tasks)
    field.refuse(fmt::format("a baseline needs 1 to {} tasks, and one that is not a service", max_tasks));
  return baseline;
}

std::vector<Phase> read_phases(const Field& field, const Job& job, std::set<std::string>& role_names) {
  std::vector<Phase> phases;
  for (const Field& item : field.items()) {
    if (phases.size() == most_phases) item.refuse(fmt::format("there are at most {} of these", most_phases));
    const std::string name =
        phases.empty() ? field.key() : fmt::format("{}{}", field.key(), phases.size() + 1);
    for (const Role& role : phases.emplace_back(read_phase(item, job, name))) {
      if (!role_names.insert(role.name).second)
        item.refuse(fmt::format("the role '{}' is in another phase too; give each its own name", role.name));
    }
  }
  return phases;
}

}  // namespace derail
