#include "derail/scenarios/explain/next_save.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "derail/checkpoint/compare/values.h"
#include "derail/core/storage_paths.h"
#include "derail/core/text.h"
#include "derail/scenarios/engine/compare_rules.h"
#include "derail/scenarios/engine/outputs.h"

namespace derail {
namespace {

constexpr size_t most_saves_compared = 4;
constexpr size_t most_keys_named = 6;

struct SavedFiles {
  std::vector<std::string> names;
  Path snapshot;
};

std::vector<Save> saves_of_last_attempt(const Timeline& timeline) {
  const std::vector<Event>& events = timeline.history.events;
  size_t restart = events.size();
  while (restart > 0 && !std::holds_alternative<Restarted>(events[restart - 1].data)) --restart;
  std::vector<Save> saves = timeline.saves;
  std::erase_if(saves, [&](const Save& save) {
    return !save.has_data || timeline.first_event + timeline.journal.operations[save.begin].events < restart;
  });
  return saves;
}

SavedFiles files_of(const Timeline& timeline, const Save& save, Workspace& workspace) {
  workspace.reset();
  build_crash_state(timeline, {save.end});
  std::set<std::string> names;
  for (size_t index = save.begin; index < save.end; ++index) {
    const FileOperation& operation = timeline.journal.operations[index];
    const FileCall& call = operation.call;
    if (!is_saving(operation) || (call.op != FileOp::write && call.op != FileOp::rename)) continue;
    for (const Path& file :
         files_below(workspace.resolve(call.destination.empty() ? call.path : call.destination)))
      names.insert(job_name_of(file, workspace.folder()));
  }
  const std::vector<std::string> listed(names.begin(), names.end());
  return {listed, workspace.keep(listed)};
}

// What is ignored in the last save is ignored in each.
CompareRules rules_for_saves(const Scenario& scenario) {
  CompareRules rules = compare_rules_of(scenario);
  for (const std::string& entry : rules.ignore) {
    if (const size_t colon = entry.rfind(':'); colon != std::string::npos)
      rules.whole_names.push_back(entry.substr(colon + 1));
  }
  return rules;
}

std::string compare_saves(const SavedFiles& expected, const SavedFiles& actual, const Workspace& workspace,
                          const CompareRules& rules) {
  std::vector<std::string> differing;
  std::vector<std::string> equal;
  std::vector<std::string> files;
  for (const std::string& file : expected.names) {
    if (std::ranges::count(actual.names, file) == 0) continue;
    bool has_differed = false;
    for (const ComparedValue& value :
         compare_each_value(output_in(workspace, expected.snapshot, file),
                            output_in(workspace, actual.snapshot, file), rules)) {
      if (value.kind == ValueKind::text) continue;
      has_differed = has_differed || value.differs();
      std::vector<std::string>& names = value.differs() ? differing : equal;
      const std::string& name = value.name.empty() ? value.detail : value.name;
      if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
    }
    if (has_differed) files.push_back(file);
  }
  if (differing.empty()) return "";
  return fmt::format("({}) differs in {}{}", join_some(files), join_some(differing, most_keys_named),
                     equal.empty() ? "" : ", and not in " + join_some(equal, most_keys_named));
}

}  // namespace

std::string describe_next_save(Workspace& workspace, const Baseline& baseline, Timeline clean,
                               Timeline resumed) {
  const SaveLayout layout = baseline.clean.layout
                                ? *baseline.clean.layout
                                : learn_layout(clean.history, files_restored_in(resumed.history));
  mark_saves(clean, layout);
  mark_saves(resumed, layout);
  const std::vector<Save> expected = saves_of_last_attempt(clean);
  const std::vector<Save> actual = saves_of_last_attempt(resumed);
  if (layout.is_regular == false || actual.size() > expected.size()) return "";
  for (size_t index = 0; index < std::min(actual.size(), most_saves_compared); ++index) {
    const SavedFiles wanted = files_of(clean, expected[expected.size() - actual.size() + index], workspace);
    const SavedFiles found = files_of(resumed, actual[index], workspace);
    const std::string text = compare_saves(wanted, found, workspace, rules_for_saves(baseline.scenario));
    if (!text.empty())
      return fmt::format("{} after the resume {}",
                         index == 0 ? "the first save" : fmt::format("save {}", index + 1), text);
  }
  return "";
}

}  // namespace derail
