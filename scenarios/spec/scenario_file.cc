#include "derail/scenarios/spec/scenario_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <climits>

#include "derail/core/error.h"
#include "derail/core/paths.h"
#include "derail/core/text.h"
#include "derail/inject/pattern.h"
#include "derail/scenarios/report/report_folder.h"
#include "derail/scenarios/spec/matrix.h"
#include "derail/scenarios/spec/sections.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

constexpr int format_version = 1;
constexpr size_t most_list_weight = size_t{4} << 20;
constexpr size_t most_paths_weight = size_t{64} << 20;  // Of all variants together.

size_t weight_of_paths(const Scenario& scenario) {
  const Expectations& expect = scenario.expect;
  size_t weight = 0;
  for (const auto* list : {&scenario.job.checkpoints, &scenario.job.outputs, &scenario.job.state_outputs,
                           &scenario.job.records, &expect.files.present, &expect.files.absent,
                           &expect.files_after_fault.present, &expect.files_after_fault.absent}) {
    for (const std::string& path : *list) weight += Node::own_weight + path.size();
  }
  return weight;
}

Path read_source(const Field& top, const Path& file) {
  const auto field = top.find("source");
  // A file that comes through a pipe has no folder of its own.
  const Path home = fs::is_regular_file(file) ? fs::absolute(file).parent_path() : fs::current_path();
  const Path source = home / (field ? expand_home(field->text()) : "");
  std::error_code error;
  if (!fs::is_directory(source, error))
    field.value_or(top).refuse(fmt::format("{} is not a folder", normalized(source).native()));
  return fs::canonical(source);
}

void read_supervision(const Field& top, Job& job) {
  if (const auto restart = top.find("restart"); restart && restart->as_flag() != false) {
    job.restart = restart->choice<RestartPolicy>(
        {{"none", RestartPolicy::none}, {"task", RestartPolicy::task}, {"group", RestartPolicy::group}});
  }
  if (const auto most = top.find("max_restarts")) job.max_restarts = most->small_integer(0, 1000000);
  if (const auto relaunch = top.find("relaunch")) job.relaunch = relaunch->flag();
  if (const auto timeout = top.find("timeout")) job.timeout = timeout->limit();
  if (const auto timeout = top.find("hang_timeout")) job.hang_timeout = timeout->limit();
  if (const auto timeout = top.find("start_timeout")) job.start_timeout = timeout->limit().value_or(forever);
  if (const auto grace = top.find("grace")) job.grace = grace->duration();
  if (const auto progress = top.find("progress")) job.progress = progress->pattern();
}

void read_surroundings(const Field& top, Job& job) {
  if (const auto environment = top.find("env")) job.environment = read_environment(*environment);
  if (const auto inherited = top.find("inherit_env")) job.inherited = inherited->texts();
  if (const auto seed = top.find("seed")) job.seed = seed->integer(0, INT64_MAX);
  if (const auto network = top.find("network")) {
    std::tie(job.private_network, job.separate_networks) = network->choice<std::pair<bool, bool>>(
        {{"private", {true, false}}, {"host", {false, false}}, {"separate", {true, true}}});
    network->checking([&] { check_workspace(job); });
  }
  if (const auto conventions = top.find("conventions")) {
    job.conventions.emplace();
    for (const Field& item : conventions->items()) {
      std::vector<std::pair<std::string, std::optional<Convention>>> choices(all_conventions().begin(),
                                                                             all_conventions().end());
      choices.emplace_back("none", std::nullopt);
      if (const auto convention = item.choice(choices)) job.conventions->push_back(*convention);
    }
  }
}

std::string replay_of(Node document, const Scenario& scenario) {
  for (const auto& [key, text] :
       {std::pair("source", scenario.job.source.native()), std::pair("name", scenario.name)}) {
    std::erase_if(document.members, [key = key](const Node::Member& member) { return member.key == key; });
    document.members.insert(document.members.begin(),
                            {key, 0, std::make_shared<const Node>(Node{Node::Kind::scalar, 0, text})});
  }
  return to_yaml(document);
}

bool has_roles(const Path& file) {
  static const Pattern key(R"((?m)^roles\s*:|"roles"\s*:\s*\{)");
  std::error_code error;
  std::string text = fs::file_size(file, error) <= (size_t{1} << 20) ? try_read_file(file).value_or("") : "";
  std::erase_if(text, [](char c) { return c <= 0; });  // Which undoes UTF-16 and a byte order mark.
  return key.is_found_in(text);
}

void collect(const Path& folder, bool is_top, std::vector<Path>& files) {
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    const Path& path = entry.path();
    const std::string extension = lowercase(path.extension().native());
    const bool is_yaml = extension == ".yaml" || extension == ".yml";
    if (path.filename().native().starts_with('.')) continue;
    if (entry.is_directory(error)) {
      // A report's folder holds replay files.
      if (!entry.is_symlink(error) && !holds_a_report(path)) collect(path, false, files);
    } else if ((is_yaml && is_top) || ((is_yaml || extension == ".json") && has_roles(path))) {
      files.push_back(path);
    }
  }
}

}  // namespace

std::vector<std::string> read_paths(const Field& field, const Job& job) {
  std::vector<std::string> paths;
  size_t weight = 0;
  for (const Field& item : field.items()) {
    if (item.text().size() >= PATH_MAX) item.refuse(fmt::format("a path has at most {} bytes", PATH_MAX - 1));
    std::string whole;
    item.checking([&] { whole = expand_home(item.text()); });
    for (std::string& path : for_each_rank(whole, job)) {
      if ((weight += Node::own_weight + path.size()) > most_list_weight)
        item.refuse("with a path for each rank, this is larger than 4 MiB");
      paths.push_back(std::move(path));
    }
  }
  return paths;
}

std::vector<std::string> read_owned_paths(const Field& field, const Job& job) {
  std::vector<std::string> paths = read_paths(field, job);
  for (const Field& item : field.items()) {
    Job only_this{.source = job.source};
    (field.key() == "checkpoints" ? only_this.checkpoints : only_this.outputs) = {expand_home(item.text())};
    item.checking([&] { check_workspace(only_this); });
  }
  return paths;
}

namespace {

Scenario read_variant(const Path& file, const Variant& variant) {
  const std::shared_ptr<const Node>& document = variant.document;
  const Field top(file, *document, "", document->line);
  if (const auto format = top.find("format"); format && format->integer(1, INT64_MAX) > format_version) {
    format->refuse("this file needs a newer derail");
  }
  top.allow({"name",         "description", "format",      "roles",        "source",        "env",
             "conventions",  "seed",        "network",     "checkpoints",  "progress",      "restart",
             "max_restarts", "relaunch",    "timeout",     "hang_timeout", "start_timeout", "grace",
             "faults",       "expect",      "inherit_env", "baseline",     "setup",         "then",
             "matrix",       "skip",        "writable"});
  Scenario scenario{file.stem()};
  if (const auto name = top.find("name")) scenario.name = name->text();
  scenario.name += variant.label;
  scenario.skipped_because = variant.skipped_because;
  if (!scenario.skipped_because.empty()) return scenario;
  Job& job = scenario.job;
  job.source = read_source(top, file);
  read_supervision(top, job);
  read_surroundings(top, job);
  job.roles = read_roles(top.get("roles"), job);
  if (const auto checkpoints = top.find("checkpoints")) job.checkpoints = read_owned_paths(*checkpoints, job);
  if (const auto writable = top.find("writable")) job.writable = read_paths(*writable, job);
  if (const auto faults = top.find("faults")) job.faults = read_faults(*faults, job);
  if (has_separate_networks(job) && !job.separate_networks) {
    if (top.find("network") && !job.private_network)
      top.get("network").refuse(
          "network faults need networks of derail's own; leave this out, or say `separate`");
    job.private_network = job.separate_networks = true;
    top.get("faults").checking([&] { check_workspace({.separate_networks = true}); });
  }
  std::set<std::string> role_names;
  for (const Role& role : job.roles) role_names.insert(role.name);
  if (const auto setup = top.find("setup")) scenario.setup = read_phases(*setup, job, role_names);
  if (const auto then = top.find("then")) scenario.then = read_phases(*then, job, role_names);
  if (const auto expect = top.find("expect")) read_expectations(*expect, scenario);
  if (const auto baseline = top.find("baseline")) {
    if (!scenario.expect.same_as_baseline)
      baseline->refuse("it goes only with `same_as_baseline` under `expect`");
    scenario.baseline = read_baseline(*baseline, job);
  }
  scenario.replay = replay_of(*document, scenario);
  return scenario;
}

}  // namespace

std::vector<Scenario> read_scenarios(const Path& file) {
  std::vector<Scenario> scenarios;
  size_t weight = 0;
  for (const Variant& variant : expand_matrix(file, read_document(file))) {
    if ((weight += weight_of_paths(scenarios.emplace_back(read_variant(file, variant)))) >
        most_paths_weight) {
      Field(file, *variant.document, "", variant.document->line)
          .refuse("with a path for each rank and each variant, this is larger than 64 MiB");
    }
  }
  return scenarios;
}

Scenario read_scenario(const Path& file) {
  std::vector<Scenario> scenarios = read_scenarios(file);
  if (scenarios.size() > 1 || !scenarios[0].skipped_because.empty())
    throw InputError(file.native() + ": this takes one scenario, and the file has a matrix or a skip");
  return std::move(scenarios[0]);
}

std::vector<Path> find_scenario_files(const Path& file_or_folder) {
  std::error_code error;
  if (!fs::is_directory(file_or_folder, error)) return {file_or_folder};
  std::vector<Path> files;
  collect(file_or_folder, true, files);
  if (files.empty()) throw InputError(file_or_folder.native() + " holds no scenario file");
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace derail
