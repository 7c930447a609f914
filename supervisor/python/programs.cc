#include "derail/supervisor/python/programs.h"

#include <algorithm>

#include "derail/core/text.h"
#include "derail/supervisor/process/proc.h"
#include "derail/supervisor/python/hooks.h"

namespace derail {
namespace {

// The variables with which launchers and shells tell one process from another.
bool is_varying(std::string_view name) {
  static const std::set<std::string_view> names = {
      "_",           "GROUP_RANK", "GROUP_WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE",
      "MASTER_PORT", "NODE_RANK",  "OLDPWD",           "RANK",       "ROLE_RANK",
      "SHLVL",       "TF_CONFIG"};
  const auto prefixes = {"AWS_ENDPOINT_URL",
                         "S3_ENDPOINT_URL",
                         "DERAIL_",
                         "JAX_COORDINATOR_",
                         "OMPI_",
                         "PADDLE_",
                         "PMI_",
                         "PMIX_",
                         "SLURM_",
                         "TORCHELASTIC_"};
  return names.contains(name) ||
         std::ranges::any_of(prefixes, [&](auto prefix) { return name.starts_with(prefix); });
}

std::string name_in(std::string_view setting) { return std::string(setting.substr(0, setting.find('='))); }

void set_variable(std::string_view setting, Environment& environment) {
  const size_t equals = setting.find('=');
  if (equals != std::string_view::npos) environment[name_in(setting)] = setting.substr(equals + 1);
}

std::optional<PythonProgram> read_record(const Path& file) {
  PythonProgram program;
  ProcessStart& start = program.start;
  const std::string text = read_file(file);
  for (const std::string_view field : split(text, '\0')) {
    const char letter = field.empty() ? ' ' : field[0];
    const std::string rest(field.substr(field.empty() ? 0 : 1));
    if (letter == 'x' && !start.executable.empty()) break;  // The process has executed Python again.
    if (letter == 'x') start.executable = rest;
    if (letter == 'd') start.folder = rest;
    if (letter == 'a') start.command.push_back(rest);
    if (letter == 'e') set_variable(rest, start.environment);
    if (letter == 'n') program.own_words = start.command.size() - parse_integer(rest).value_or(0);
    if (letter == 't') program.importing = std::chrono::milliseconds(parse_integer(rest).value_or(0));
    if (letter == 'h') program.uses_hashes = true;
    if (letter == 'o') program.own_modules.insert(rest);
    const bool is_setting = letter == 'e' || letter == 's' || letter == 'u';
    if (is_setting && is_varying(name_in(rest))) {
      program.varying.insert(name_in(rest));
    } else if (letter == 'm' || letter == 's' || letter == 'u') {
      program.steps.emplace_back(field);
    }
  }
  remove_hook(file.parent_path(), start.environment);
  const bool is_whole = program.own_words > 0 && program.own_words <= start.command.size();
  return is_whole ? std::optional(std::move(program)) : std::nullopt;
}

// For each library, a digest of the variables that had been set when it was imported.
std::map<std::string, size_t> surroundings_of(const PythonProgram& program) {
  std::map<std::string, size_t> found;
  Environment settings;
  size_t digest = 0;
  for (const std::string& step : program.steps) {
    if (step[0] == 'm') {
      found.emplace(step, digest);
      continue;
    }
    settings[name_in(step.substr(1))] = step;
    digest = 0;
    for (const auto& [name, setting] : settings) digest += std::hash<std::string>()(setting);
  }
  return found;
}

void merge(PythonProgram& known, PythonProgram other) {
  const auto own = surroundings_of(known);
  const auto theirs = surroundings_of(other);
  const auto differs = [&](const std::string& step) {
    return step[0] == 'm' && theirs.contains(step) && theirs.at(step) != own.at(step);
  };
  known.steps.erase(std::ranges::find_if(known.steps, differs), known.steps.end());
  std::erase_if(known.steps,
                [&](const std::string& step) { return step[0] == 'm' && !theirs.contains(step); });
  known.own_modules.merge(other.own_modules);
  known.varying.merge(other.varying);
  known.uses_hashes = known.uses_hashes || other.uses_hashes;
}

}  // namespace

ProcessStart start_of(pid_t process) {
  std::error_code ignored;
  ProcessStart start{std::filesystem::read_symlink(proc::path(process, "exe"), ignored),
                     std::filesystem::read_symlink(proc::path(process, "cwd"), ignored)};
  const std::string words = try_read_file(proc::path(process, "cmdline")).value_or("");
  for (const std::string_view word : split(words, '\0')) start.command.emplace_back(word);
  const std::string variables = try_read_file(proc::path(process, "environ")).value_or("");
  for (const std::string_view setting : split(variables, '\0')) set_variable(setting, start.environment);
  return start;
}

bool PythonProgram::is_started_by(const ProcessStart& other) const {
  const auto is_alike = [](const auto& left, const auto& right) {
    return left.first == right.first && (left.second == right.second || is_varying(left.first));
  };
  return start.executable == other.executable && start.folder == other.folder &&
         other.command.size() >= own_words &&
         std::ranges::equal(std::span(start.command).first(own_words),
                            std::span(other.command).first(own_words)) &&
         std::ranges::equal(start.environment, other.environment, is_alike);
}

std::vector<PythonProgram> learn_programs(const Path& fresh_run, const Path& resumed_run) {
  std::vector<PythonProgram> programs;
  for (const Path* run : {&fresh_run, &resumed_run}) {
    for (const Path& file : run->empty() ? std::vector<Path>() : expand_glob(*run, "*.imports")) {
      std::optional<PythonProgram> program = read_record(file);
      if (!program) continue;
      auto known = std::ranges::find_if(
          programs, [&](const PythonProgram& one) { return one.is_started_by(program->start); });
      if (known == programs.end()) {
        known = programs.insert(known, std::move(*program));
      } else {
        merge(*known, std::move(*program));
      }
      (run == &fresh_run ? known->is_in_first_attempt : known->is_in_resume) = true;
    }
  }
  return programs;
}

}  // namespace derail
