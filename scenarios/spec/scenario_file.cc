#include "derail/scenarios/spec/scenario_file.h"

#include <algorithm>

#include "derail/core/error.h"
#include "derail/core/text.h"
#include "derail/inject/pattern.h"
#include "derail/scenarios/spec/matrix.h"
#include "derail/scenarios/spec/tables.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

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

std::string replay_of(Node document, const Scenario& scenario) {
  for (const auto& [key, text] :
       {std::pair("source", scenario.job.source.native()), std::pair("name", scenario.name)}) {
    std::erase_if(document.members, [key = key](const Node::Member& member) { return member.key == key; });
    document.members.insert(document.members.begin(),
                            {key, 0, std::make_shared<const Node>(Node::scalar(text))});
  }
  return to_yaml(document);
}

// The pattern finds the key after a mistake too, so that such a file is refused and not passed over.
bool has_roles(const Path& file) {
  static const Pattern key(R"((?m)^roles\s*:|"roles"\s*:\s*\{)");
  std::error_code error;
  const std::string text =
      fs::file_size(file, error) <= (size_t{1} << 20) ? try_read_file(file).value_or("") : "";
  return key.is_found_in(text) || has_map_under("roles", text);
}

// Its replay files are not the user's scenarios. The second file is there while the report is being written.
bool is_report_folder(const Path& folder) {
  return is_present(folder / "report.json") || is_present(folder / "report.results.jsonl");
}

void collect_scenario_files(const Path& folder, bool is_top, std::vector<Path>& files) {
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    const Path& path = entry.path();
    const std::string extension = lowercase(path.extension().native());
    const bool is_yaml = extension == ".yaml" || extension == ".yml";
    if (path.filename().native().starts_with('.')) continue;
    if (entry.is_directory(error)) {
      if (!entry.is_symlink(error) && !is_report_folder(path)) collect_scenario_files(path, false, files);
    } else if ((is_yaml && is_top) || ((is_yaml || extension == ".json") && has_roles(path))) {
      files.push_back(path);
    }
  }
}

Scenario read_variant(const Path& file, const Variant& variant) {
  const Field top(file, *variant.document, "", variant.document->line);
  // A newer format may have keys that are unknown here.
  if (const auto format = top.find("format"))
    format->require(format->integer(1, INT64_MAX) <= spec::format_version, "this file needs a newer derail");
  Scenario scenario{.name = file.stem(), .skipped_because = variant.skipped_because};
  spec::Table table = spec::scenario_table(scenario);
  top.allow(names_in(table));
  if (variant.skipped_because.empty()) {
    // A file that comes through a pipe has no folder of its own.
    scenario.job.source =
        fs::canonical(fs::is_regular_file(file) ? fs::absolute(file).parent_path() : fs::current_path());
  } else {
    std::erase_if(table.keys, [](const spec::Key& key) { return std::string_view(key.name) != "name"; });
  }
  read_known_keys(top, table);
  scenario.name += variant.label;
  if (variant.skipped_because.empty()) scenario.replay = replay_of(*variant.document, scenario);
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
  collect_scenario_files(file_or_folder, true, files);
  if (files.empty()) throw InputError(file_or_folder.native() + " holds no scenario file");
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace derail
