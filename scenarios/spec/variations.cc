// The keys of a scenario's other jobs: the phases before and after it, and a baseline that differs from it.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "derail/scenarios/spec/tables.h"

namespace derail::spec {
namespace {

constexpr size_t max_phases = 64;

void add_variables(const Field& field, Environment& environment) {
  for (const auto& [name, value] : variables().read(field)) environment[name] = value;
}

[[gnu::cold]] Table phase_table(Role& role, const Job& job) {
  std::vector<Key> keys = {
      {"name", role.name, text(), "",
       "The name of its role. By default `setup`, `setup2`, ... or `then`, `then2`, ...",
       [](const Field& field) { check_role_name(field, field.text()); }},
      {"count", role.count, whole(0, max_tasks), "1", "How many tasks, at least one"},
      {"env", role.environment, variables(), "", "Variables on top of the job's"},
      {"command", role.command, command_of(role, job), required, "What each task runs"},
  };
  return {"Phase",
          "A job of its own in the same folder, with the main job's environment and time-outs and without "
          "faults. It runs in the baseline's run too. Across nodes, it runs on the coordinator's machine.",
          std::move(keys),
          [&role](const Field& map) { map.require(role.count > 0, "a phase needs a task"); }};
}

[[gnu::cold]] Codec<Phase> phase_with_roles(const Job& job) {
  return record<Phase>([&job](Phase& phase) {
    return Table{"Phase with roles",
                 "",
                 {{"roles", phase, roles(job), required, "Each with a name that no other phase has"}}};
  });
}

Phase read_phase(const Field& field, const Job& job, const std::string& name) {
  if (!field.is_map()) return {{.name = name, .command = command_line().read(field)}};
  if (field.find("roles")) return phase_with_roles(job).read(field);
  Role role{name};
  read_table(field, phase_table(role, job));
  return {role};
}

std::vector<Phase> read_phases(const Field& field, const Scenario& scenario) {
  std::set<std::string> names;
  for (const Role& role : scenario.job.roles) names.insert(role.name);
  for (const Phase& earlier : scenario.setup) {
    for (const Role& role : earlier) names.insert(role.name);
  }
  std::vector<Phase> all;
  for (const Field& item : field.items()) {
    if (all.size() == max_phases) item.refuse(fmt::format("there are at most {} of these", max_phases));
    const std::string name = all.empty() ? field.key() : fmt::format("{}{}", field.key(), all.size() + 1);
    for (const Role& role : all.emplace_back(read_phase(item, scenario.job, name))) {
      if (!names.insert(role.name).second)
        item.refuse(fmt::format("the role '{}' is in another phase too; give each its own name", role.name));
    }
  }
  return all;
}

[[gnu::cold]] Table baseline_role_table(Role& role, const Job& job) {
  Binding added(role.environment, variables());
  added.read = [&role](const Field& field) { add_variables(field, role.environment); };
  std::vector<Key> keys = {
      {"count", role.count, whole(0, max_tasks), "", "Replaces the role's. 0 leaves the role out"},
      {"env", added, "", "Is added to the role's"},
      {"command", role.command, command_of(role, job), "", "Replaces the role's"},
  };
  return {"Baseline role", "", std::move(keys)};
}

// `baseline` has each role of `job`, with a count of 0 if it is left out. What differs is written role by
// role.
[[gnu::cold]] Table baseline_table(Job& baseline, const Job& job) {
  const auto one = record<Role>([&job](Role& role) { return baseline_role_table(role, job); });
  const auto read_count = [&baseline](const Field& field) {
    for (Role& role : baseline.roles)
      role.count = role.service ? role.count : field.small_integer(0, max_tasks);
  };
  const auto read_command = [&baseline, &job](const Field& field) {
    for (Role& role : baseline.roles) {
      if (!role.service) role.command = command_of(role, job).read(field);
    }
  };
  const auto read_variables = [&baseline](const Field& field) {
    add_variables(field, baseline.environment);
    for (Role& role : baseline.roles) add_variables(field, role.environment);
  };
  const auto write_variables = [&baseline, &job] {
    Environment changed;
    std::set_difference(baseline.environment.begin(), baseline.environment.end(), job.environment.begin(),
                        job.environment.end(), std::inserter(changed, changed.end()));
    return variables().write(changed);
  };
  const auto read_each_role = [&baseline, &job](const Field& field) {
    std::vector<std::string> names;
    for (const Role& role : baseline.roles) names.push_back(role.name);
    field.allow(names);
    for (Role& role : baseline.roles) {
      if (const auto changes = field.find(role.name)) read_table(*changes, baseline_role_table(role, job));
    }
  };
  const auto write_each_role = [&baseline, one] {
    Node map{Node::Kind::map};
    for (const Role& role : baseline.roles) map.add(role.name, one.write(role));
    return map;
  };
  std::vector<Key> keys = {
      {"count",
       {whole(0, max_tasks).type, read_count},
       "",
       "Replaces that of each role that is not a service"},
      {"env", {variables().type, read_variables, write_variables}, "", "Is added for all tasks and phases"},
      {"command",
       {command_line().type, read_command},
       "",
       "Replaces that of each role that is not a service"},
      {"roles", {map_of(one.type), read_each_role, write_each_role}, "", "Changes to single roles"},
  };
  return {"Baseline", "Steps are compared between tasks of the same name.", std::move(keys)};
}

}  // namespace

Codec<std::vector<Phase>> phases(const Scenario& scenario) {
  const Job& job = scenario.job;
  const auto single = record<Role>([&job](Role& role) { return phase_table(role, job); });
  return {list_of(either({command_line().type, single.type, phase_with_roles(job).type})),
          [&scenario](const Field& field) { return read_phases(field, scenario); },
          list_of(phase_with_roles(job)).write};
}

Codec<Job> baseline_of(const Job& job) {
  return {
      record<Job>([&job](Job& baseline) { return baseline_table(baseline, job); }).type,
      [&job](const Field& field) {
        Job baseline = job;
        for (Role& role : baseline.roles) role.resume_count.reset();
        read_table(field, baseline_table(baseline, job));
        std::erase_if(baseline.roles, [](const Role& role) { return role.count == 0; });
        const std::vector<TaskInfo> tasks = tasks_of(baseline);
        if (tasks.empty() || tasks[0].service || tasks.size() > max_tasks)
          field.refuse(
              fmt::format("a baseline needs 1 to {} tasks, and one that is not a service", max_tasks));
        return baseline;
      },
      [&job](Job baseline) {
        for (const Role& role : job.roles) {
          if (std::ranges::none_of(baseline.roles, [&](const Role& kept) { return kept.name == role.name; }))
            baseline.roles.push_back({role.name, 0});
        }
        return write_table(baseline_table(baseline, job));
      }};
}

}  // namespace derail::spec
