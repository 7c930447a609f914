#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "derail/core/text.h"
#include "derail/inject/pattern.h"
#include "derail/scenarios/spec/programs.h"
#include "derail/scenarios/spec/sections.h"

namespace derail {

Command read_command(const Field& field) {
  Command command = field.is_list() ? field.texts() : shell_command(field.text());
  if (command.empty() || trim(field.is_list() ? command[0] : field.text()).empty())
    field.refuse("it is empty");
  return command;
}

std::string read_role_name(const Field& field, const std::string& name) {
  static const Pattern valid_name(R"(^[A-Za-z][A-Za-z0-9_-]{0,47}$)");
  if (!valid_name.is_found_in(name) || name == "all" || name == "rank") {
    field.refuse(
        "a role's name is up to 48 letters, digits, - and _, starts with a letter, and is not 'all' or "
        "'rank'");
  }
  return name;
}

namespace {

Role read_role(const Field& field, const Job& job) {
  Role role{.name = read_role_name(field, field.key()), .chief = field.key() == "chief"};
  field.allow(
      {"count", "command", "resume_command", "resume_with", "resume_count", "env", "service", "chief"});
  if (const auto count = field.find("resume_count")) {
    if (job.restart != RestartPolicy::group) count->refuse("it needs restart: group");
    role.resume_count = count->small_integer(1, max_tasks);
  }
  if (const auto count = field.find("count")) role.count = count->small_integer(1, max_tasks);
  if (const auto environment = field.find("env")) role.environment = read_environment(*environment);
  if (const auto service = field.find("service")) role.service = service->flag();
  if (const auto chief = field.find("chief")) role.chief = chief->flag();
  if (role.chief && role.service) field.refuse("a chief cannot be a service");

  const Field command = field.get("command");
  role.command = read_command(command);
  command.checking([&] { check_program(role.command, job, role); });
  if (const auto resume = field.find("resume_command")) {
    role.resume_command = read_command(*resume);
    resume->checking([&] { check_program(role.resume_command, job, role); });
  }
  if (const auto arguments = field.find("resume_with"))
    arguments->checking([&] {
      role.resume_with = arguments->is_list() ? arguments->texts() : split_words(arguments->text());
    });
  return role;
}

}  // namespace

Environment read_environment(const Field& field) {
  Environment environment;
  for (const Field& variable : field.members()) {
    if (variable.key().empty() || variable.key().find('=') != std::string::npos)
      variable.refuse("this is no name for a variable");
    environment[variable.key()] = variable.is_null() ? "" : variable.text();
  }
  return environment;
}

std::vector<Role> read_roles(const Field& field, const Job& job) {
  std::vector<Role> roles;
  std::set<std::string> names;
  int tasks = 0;
  int chiefs = 0;
  for (const Field& member : field.members()) {
    const Role& role = roles.emplace_back(read_role(member, job));
    if ((tasks += std::max(role.count, role.resume_count.value_or(0))) > max_tasks)
      member.refuse(fmt::format("the count of all tasks is above {}", max_tasks));
    if (role.chief && (chiefs += role.count) > 1) member.refuse("a job has at most one chief");
    bool is_distinct = names.insert(role.name).second;
    for (int index = 0; index < role.count; ++index)
      is_distinct &= names.insert(fmt::format("{}-{}", role.name, index)).second;
    if (!is_distinct) member.refuse("a role and a task would have the same name");
  }
  if (std::all_of(roles.begin(), roles.end(), [](const Role& role) { return role.service; })) {
    field.refuse("a job needs at least one role that is not a service");
  }
  const std::string last = tasks_of({.roles = roles}).back().role;
  for (const Role& role : roles) {
    if (role.resume_count && (role.name != last || role.service || role.chief))
      field.get(role.name)
          .get("resume_count")
          .refuse("only the role with the last ranks can change its count, in a job without services");
  }
  return roles;
}

std::string read_target(const Field& field, const Job& job) {
  const std::string& target = field.text();
  std::vector<std::string> known = {"all"};
  for (const Role& role : job.roles) {
    const std::string prefix = role.name + "-";
    const int64_t index =
        target.starts_with(prefix) ? parse_integer(target.substr(prefix.size())).value_or(-1) : -1;
    if (target == role.name || (index >= 0 && index < std::max(role.count, role.resume_count.value_or(0)) &&
                                target == prefix + std::to_string(index)))
      return target;
    known.push_back(role.name);
    known.push_back(role.count == 1 ? prefix + "0" : fmt::format("{0}0 to {0}{1}", prefix, role.count - 1));
  }
  if (lowercase(target) == "all") return "all";
  field.refuse(
      fmt::format("there is no task or role '{}'. This job has: {}.", target.substr(0, 80), join(known)));
}

}  // namespace derail
