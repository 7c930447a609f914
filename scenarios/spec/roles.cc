// The keys of a role, and the values that name its tasks, commands and variables.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "derail/core/text.h"
#include "derail/inject/pattern.h"
#include "derail/scenarios/spec/programs.h"
#include "derail/scenarios/spec/tables.h"

namespace derail::spec {
namespace {

Command read_arguments(const Field& field) {
  Command arguments;
  field.checking([&] { arguments = field.is_list() ? field.texts() : split_words(field.text()); });
  return arguments;
}

[[gnu::cold]] Table role_table(Role& role, const Job& job) {
  std::vector<Key> keys = {
      {"count", role.count, whole(1, max_tasks), "1", "How many tasks"},
      {"env", role.environment, variables(), "", "Variables on top of the job's"},
      {"command", role.command, command_of(role, job), required,
       "What each task runs. `derail-trainer` is the reference trainer"},
      {"resume_command", role.resume_command, command_of(role, job), "",
       "For later attempts; by default `command`. If it fails before any save has completed, `command` is "
       "tried, which costs no restart"},
      {"resume_with", role.resume_with, texts().reading(read_arguments), "",
       "Arguments that are added for later attempts. A single string is split as a shell would"},
      {"resume_count", role.resume_count, whole(1, max_tasks), "",
       "How many tasks after a restart. It needs `restart: group`, the role with the last ranks, and a job "
       "without services",
       [&job](const Field& field) {
         field.require(job.restart == RestartPolicy::group, "it needs restart: group");
       }},
      {"service", role.service, flag(), "false",
       "A server. It is stopped when the other roles have ended, and does not count in the world size"},
      {"chief", role.chief, flag(), role.name == "chief" ? "true" : "false",
       "Its end ends the job. It has rank 0, and there is at most one. By default true for a role named "
       "`chief`"},
  };
  return {
      "Role",
      "Its name is up to 48 letters, digits, `-` and `_`, starts with a letter, and is not `all` or `rank`.",
      std::move(keys), [&role](const Field& map) {
        map.require(!role.chief || !role.service, "a chief cannot be a service");
      }};
}

std::vector<Role> read_roles(const Field& field, const Job& job) {
  std::vector<Role> all;
  std::set<std::string> names;
  int tasks = 0;
  int chiefs = 0;
  for (const Field& member : field.members()) {
    check_role_name(member, member.key());
    Role& role = all.emplace_back(Role{.name = member.key(), .chief = member.key() == "chief"});
    read_table(member, role_table(role, job));
    if ((tasks += std::max(role.count, role.resume_count.value_or(0))) > max_tasks)
      member.refuse(fmt::format("the count of all tasks is above {}", max_tasks));
    if (role.chief && (chiefs += role.count) > 1) member.refuse("a job has at most one chief");
    bool is_distinct = names.insert(role.name).second;
    for (int index = 0; index < role.count; ++index)
      is_distinct &= names.insert(fmt::format("{}-{}", role.name, index)).second;
    member.require(is_distinct, "a role and a task would have the same name");
  }
  if (std::ranges::all_of(all, [](const Role& role) { return role.service; }))
    field.refuse("a job needs at least one role that is not a service");
  const std::string last = tasks_of({.roles = all}).back().role;
  for (const Role& role : all) {
    if (role.resume_count && (role.name != last || role.service || role.chief))
      field.get(role.name)
          .get("resume_count")
          .refuse("only the role with the last ranks can change its count, in a job without services");
  }
  return all;
}

std::string read_target(const Field& field, const Job& job) {
  const std::string& name = field.text();
  std::vector<std::string> known = {"all"};
  for (const Role& role : job.roles) {
    const std::string prefix = role.name + "-";
    const int64_t index =
        name.starts_with(prefix) ? parse_integer(name.substr(prefix.size())).value_or(-1) : -1;
    if (name == role.name || (index >= 0 && index < std::max(role.count, role.resume_count.value_or(0)) &&
                              name == prefix + std::to_string(index)))
      return name;
    known.push_back(role.name);
    known.push_back(role.count == 1 ? prefix + "0" : fmt::format("{0}0 to {0}{1}", prefix, role.count - 1));
  }
  if (lowercase(name) == "all") return "all";
  field.refuse(
      fmt::format("there is no task or role '{}'. This job has: {}.", name.substr(0, 80), join(known)));
}

}  // namespace

Codec<std::vector<Role>> roles(const Job& job) {
  const auto one = record<Role>([&job](Role& role) { return role_table(role, job); });
  return {map_of(one.type), [&job](const Field& field) { return read_roles(field, job); },
          [one](const std::vector<Role>& all) {
            Node map{Node::Kind::map};
            for (const Role& role : all) map.add(role.name, one.write(role));
            return map;
          }};
}

Codec<Environment> variables() {
  return {map_of(text().type),
          [](const Field& field) {
            Environment environment;
            for (const Field& variable : field.members()) {
              if (variable.key().empty() || variable.key().find('=') != std::string::npos)
                variable.refuse("this is no name for a variable");
              environment[variable.key()] = variable.is_null() ? "" : variable.text();
            }
            return environment;
          },
          [](const Environment& environment) {
            Node map{Node::Kind::map};
            for (const auto& [name, value] : environment) map.add(name, Node::scalar(value));
            return map;
          }};
}

Codec<Command> command_line() {
  Codec<Command> codec = texts();
  codec.type.name = "command";
  return codec.reading([](const Field& field) {
    Command command = field.is_list() ? field.texts() : shell_command(field.text());
    if (command.empty() || trim(field.is_list() ? command[0] : field.text()).empty())
      field.refuse("it is empty");
    return command;
  });
}

Codec<Command> command_of(const Role& role, const Job& job) {
  return command_line().reading([&role, &job](const Field& field) {
    Command command = command_line().read(field);
    field.checking([&] { check_program(command, job, role); });
    return command;
  });
}

Codec<std::string> target(const Job& job) {
  return text("target").reading([&job](const Field& field) { return read_target(field, job); });
}

void check_role_name(const Field& field, const std::string& name) {
  static const Pattern valid_name(R"(^[A-Za-z][A-Za-z0-9_-]{0,47}$)");
  field.require(
      valid_name.is_found_in(name) && name != "all" && name != "rank",
      "a role's name is up to 48 letters, digits, - and _, starts with a letter, and is not 'all' or 'rank'");
}

}  // namespace derail::spec
