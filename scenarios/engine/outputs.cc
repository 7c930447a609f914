#include "derail/scenarios/engine/outputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "derail/checkpoint/compare/lines.h"
#include "derail/checkpoint/compare/values.h"
#include "derail/core/folded_steps.h"
#include "derail/core/glob.h"
#include "derail/core/paths.h"
#include "derail/core/storage_paths.h"
#include "derail/core/text.h"
#include "derail/scenarios/analysis/file_trace.h"

namespace derail {
namespace {

using Scope = Compared::Scope;
using Values = std::vector<ComparedValue>;

constexpr size_t most_names = 8;

struct Pair {
  std::string name;
  Path expected;
  Path actual;
  CompareRules rules;
};

bool has_equal_tensors(const Values& values) {
  return std::ranges::any_of(
      values, [](const ComparedValue& one) { return one.kind == ValueKind::tensor && !one.differs(); });
}

// "a is 1 instead of 2 (and 3 more: b, c, d)".
std::string describe(const std::vector<const ComparedValue*>& values) {
  if (values.empty()) return "";
  std::vector<std::string> others;
  for (size_t index = 1; index < values.size(); ++index) others.push_back(values[index]->name);
  return values[0]->detail + (others.empty() ? "" : fmt::format(" (also different: {})", join_some(others)));
}

// If it `may_lack_metrics`, a single number that is missing beside equal tensors does not count.
Compared compare_whole(const Pair& pair, bool may_lack_metrics) {
  const Comparison comparison = compare_paths(pair.expected, pair.actual, pair.rules);
  Compared compared{pair.name, comparison.result, comparison.detail};
  if (comparison.result != Likeness::different) return compared;
  const Values values = compare_each_value(pair.expected, pair.actual, pair.rules);
  compared.are_tensors_equal = has_equal_tensors(values);
  const auto is_equal_or_a_missing_number = [](const ComparedValue& value) {
    const bool is_one_number = value.kind == ValueKind::real || value.kind == ValueKind::integer ||
                               (value.kind == ValueKind::tensor && value.length == 1);
    return !value.differs() || (is_one_number && value.is_absent && !value.is_extra);
  };
  if (may_lack_metrics && compared.are_tensors_equal &&
      std::ranges::all_of(values, is_equal_or_a_missing_number))
    return {pair.name, pair.rules.tolerance > 0 ? Likeness::close : Likeness::identical};
  for (const ComparedValue& value : values) {
    if (!value.differs()) continue;
    compared.values.push_back(value.name);
    if (value.may_hold_weights() || value.name.empty()) compared.are_tensors_equal = false;
  }
  if (compared.values.size() > most_names) {
    compared.values.resize(most_names);
    compared.are_tensors_equal = false;
  }
  return compared;
}

// Training goes on from the weights. So where there are tensors, a number beside them that differs while they
// are equal has had no effect. A list that has lost rows is a history.
bool decides(const ComparedValue& value, bool has_weights, bool has_tensors_beside) {
  if (value.kind == ValueKind::text) return false;
  if (value.may_hold_weights()) return !value.is_resized || value.is_absent || !has_tensors_beside;
  return !has_weights && (!value.is_resized || value.is_absent);
}

Compared sort_values(const Pair& pair, Scope scope, const Values& values, bool has_weights) {
  Compared compared{.path = pair.name, .scope = scope};
  std::vector<const ComparedValue*> deciding;
  std::vector<const ComparedValue*> records;
  const bool has_tensors_beside = has_equal_tensors(values);
  for (const ComparedValue& value : values) {
    const bool counts = scope == Scope::state && decides(value, has_weights, has_tensors_beside);
    if (counts) compared.likeness = std::max(compared.likeness, value.likeness);
    if (!value.differs()) continue;
    if (counts) {
      deciding.push_back(&value);
    } else if (value.kind != ValueKind::text || value.names_another_save) {
      records.push_back(&value);
    } else if (compared.texts.size() < most_names) {
      compared.texts.push_back(value.name);
    }
  }
  compared.detail = describe(deciding);
  if (const std::string summary = summarize_tensors(values); !deciding.empty() && !summary.empty())
    compared.detail += "; " + summary;
  compared.records = describe(records);
  return compared;
}

std::vector<Compared> compare_state(const std::vector<Pair>& pairs) {
  const bool is_same = std::ranges::all_of(pairs, [&](const Pair& pair) {
    return compare_paths(pair.expected, pair.actual, pair.rules).result == Likeness::identical;
  });
  std::vector<Values> all(pairs.size());
  bool has_weights = false;
  bool has_counters = false;
  bool do_counters_differ = false;
  bool do_names_differ = false;
  for (size_t index = 0; !is_same && index < pairs.size(); ++index) {
    const Pair& pair = pairs[index];
    all[index] = compare_each_value(pair.expected, pair.actual, pair.rules);
    for (const ComparedValue& value : all[index]) {
      has_weights = has_weights || (value.may_hold_weights() && !value.is_resized);
      has_counters = has_counters || value.kind == ValueKind::integer;
      do_counters_differ = do_counters_differ || (value.kind == ValueKind::integer && value.differs());
    }
    do_names_differ = do_names_differ || !pair.expected.native().ends_with(pair.actual.native());
  }
  std::vector<Compared> compared;
  for (size_t index = 0; index < pairs.size(); ++index) {
    compared.push_back(sort_values(pairs[index], Scope::state, all[index], has_weights));
    compared.back().may_be_of_another_step =
        !is_same && (do_counters_differ || do_names_differ || !has_counters);
  }
  return compared;
}

// A job that numbers or dates its runs leaves the rest of its rows in a file of the same shape.
std::string second_folder_of(const Pair& pair, const Workspace& workspace, const Path& expected) {
  const std::string shape = PathShape(pair.actual.lexically_relative(workspace.folder())).shape;
  std::string glob = literal_glob(shape);
  std::replace(glob.begin(), glob.end(), '#', '*');
  const std::vector<Path> found = expand_glob(workspace.folder(), glob);
  // Saves are numbered too, and the baseline has the same ones.
  const auto is_new = [&](const Path& file) {
    return !is_present(expected / file.parent_path().relative_path());
  };
  for (const Path& other : std::ranges::any_of(found, is_new) ? found : std::vector<Path>()) {
    if (other.parent_path() != pair.actual.parent_path())
      return fmt::format("; there is a second run folder, {}",
                         other.parent_path().lexically_relative(workspace.folder()).native());
  }
  return "";
}

// "is missing", "is cut short" or nothing. A power loss may leave zeros in place of the end.
std::string describe_damage(const Pair& pair) {
  if (!is_present(pair.actual)) return "is missing";
  std::error_code error;
  const auto size_of = [&](const Path& file) { return std::filesystem::file_size(file, error); };
  if (std::max(size_of(pair.expected), size_of(pair.actual)) > largest_text) return "";
  const std::string expected = read_file(pair.expected);
  std::string actual = read_file(pair.actual);
  actual.erase(actual.find_last_not_of('\0') + 1);
  return actual.size() < expected.size() && expected.starts_with(actual) ? "is cut short" : "";
}

Compared compare_record(const Pair& pair, const Workspace& workspace, const Path& expected) {
  if (compare_paths(pair.expected, pair.actual, pair.rules).result <= Likeness::close)
    return {.path = pair.name, .scope = Scope::record};
  Values values = compare_each_value(pair.expected, pair.actual, pair.rules);
  // A log may well say that it has resumed.
  std::erase_if(values, [&](const ComparedValue& value) {
    const auto rows =
        value.kind == ValueKind::lines ? compare_lines(pair.expected, pair.actual) : std::nullopt;
    return rows && rows->lost + rows->doubled == 0;
  });
  Compared compared = sort_values(pair, Scope::record, values, false);
  if (!compared.records.empty()) compared.records += second_folder_of(pair, workspace, expected);
  compared.detail = describe_damage(pair);
  return compared;
}

// Saves that are written side by side may be finished in any order, so an earlier one can be the newest.
// That is so only if both runs have both, and not for a folder with a random name.
Path last_save_among(const Path& newest, const Path& other_runs) {
  const PathShape own(newest);
  const PathShape other(other_runs);
  const auto is_less = [](const std::string& left, const std::string& right) {
    return std::pair(left.size(), left) < std::pair(right.size(), right);
  };
  return own.shape == other.shape && std::ranges::lexicographical_compare(own.numbers, other.numbers, is_less)
             ? other_runs
             : newest;
}

}  // namespace

std::vector<std::string> compared_paths(const Job& job) {
  std::vector<std::string> paths;
  for (const auto* list : {&job.outputs, &job.state_outputs, &job.records})
    paths.insert(paths.end(), list->begin(), list->end());
  return paths;
}

bool is_compared(const std::string& name, const Job& job) {
  const auto holds_it = [&](const std::string& output) {
    return is_within_match(name, normalized(newest_glob_in(output).value_or(output)));
  };
  return std::ranges::any_of(job.outputs, holds_it) || std::ranges::any_of(job.state_outputs, holds_it);
}

Path keep_outputs(Workspace& workspace, const Job& job) {
  std::vector<std::string> paths = compared_paths(job);
  for (const std::string& path : compared_paths(job)) {
    for (const Path& match : newest_glob_in(path) ? workspace.matches(path) : std::vector<Path>())
      paths.push_back(job_name_of(match, workspace.folder()));
    for (const Path& part : parts_of(workspace.output(path)))
      paths.push_back(job_name_of(part, workspace.folder()));
  }
  return workspace.keep(paths);
}

Path output_in(const Workspace& workspace, const Path& snapshot, const std::string& path) {
  const Path newest = newest_among(workspace.matches(path, snapshot));
  return newest.empty() ? snapshot / workspace.resolve(path).relative_path() : newest;
}

bool has_ended_idle(const History& history) {
  const auto restarts = history.all<Restarted>();
  const auto is_last = [&](const auto& event) {
    return restarts.empty() || event.time > restarts.back().time;
  };
  const auto is_a_last_write = [&](const auto& call) { return is_last(call) && call->op == FileOp::write; };
  bool has_stepped = false;
  // History::all() would keep every folded step in memory.
  for_each_event(history, [&](const Event& event, size_t /*index*/) {
    if (const auto* step = std::get_if<StepReported>(&event.data))
      has_stepped = has_stepped || is_last(Timed<StepReported>{event.time, step});
    if (const auto* step = std::get_if<RankStepped>(&event.data))
      has_stepped = has_stepped || is_last(Timed<RankStepped>{event.time, step});
  });
  return !has_stepped && std::ranges::none_of(history.all<FileCalled>(), is_a_last_write);
}

std::vector<Compared> compare_outputs(const Workspace& workspace, const Job& job, const CompareRules& rules,
                                      const Path& expected, const Path& actual, bool was_idle) {
  const auto pair_of = [&](const std::string& path) {
    const Path wanted = output_in(workspace, expected, path);
    const Path found = actual.empty() ? workspace.output(path) : output_in(workspace, actual, path);
    const Path root = actual.empty() ? "/" : actual;
    const Path found_in_expected = expected / found.lexically_relative(root);
    const Path wanted_in_actual = root / wanted.lexically_relative(expected);
    if (!is_present(found_in_expected) || !is_present(wanted_in_actual))
      return Pair{path, wanted, found, rules.for_file(path)};
    return Pair{path, last_save_among(wanted, found_in_expected), last_save_among(found, wanted_in_actual),
                rules.for_file(path)};
  };
  std::vector<Compared> all;
  for (const std::string& path : job.outputs)
    all.push_back(compare_whole(pair_of(path), was_idle && std::ranges::count(job.records, path) > 0));
  std::vector<Pair> states;
  std::transform(job.state_outputs.begin(), job.state_outputs.end(), std::back_inserter(states), pair_of);
  for (Compared& compared : compare_state(states)) all.push_back(std::move(compared));
  for (const std::string& path : job.records)
    all.push_back(compare_record(pair_of(path), workspace, expected));
  return all;
}

double spread_of_outputs(const Workspace& workspace, const std::vector<std::string>& paths,
                         const CompareRules& rules, const Path& expected, const Path& actual) {
  enum Form { arrays, lists, numbers };
  std::map<Form, std::vector<double>> distances;
  for (const std::string& path : paths) {
    const Path other = actual.empty() ? workspace.output(path) : output_in(workspace, actual, path);
    for (const ComparedValue& value :
         compare_each_value(output_in(workspace, expected, path), other, rules.for_file(path))) {
      if (value.kind == ValueKind::real) distances[numbers].push_back(value.distance);
      if (value.kind == ValueKind::tensor)
        distances[value.is_array ? arrays : lists].push_back(value.distance);
    }
  }
  if (distances.empty()) return 0;
  const auto& [form, all] = *distances.begin();
  // Noise reaches most of a job's numbers, and a time is only one of them.
  const bool do_most_repeat = 2 * std::ranges::count(all, 0.0) >= std::ssize(all);
  return form != arrays && do_most_repeat ? 0 : *std::ranges::max_element(all);
}

}  // namespace derail
