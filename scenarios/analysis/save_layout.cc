#include "derail/scenarios/analysis/save_layout.h"

#include <algorithm>

#include "derail/core/text.h"
#include "derail/scenarios/analysis/saves.h"

namespace derail {
namespace {

using Action = TracedCall::Action;

// All versions of one file.
struct Series {
  std::vector<size_t> begins;
  std::vector<size_t> ends;
  std::map<std::string, int> counts;  // By caller.
  uint64_t bytes = 0;                 // Of the largest.
  int bursts = 0;                     // Likewise.
  size_t last_event = 0;
  bool is_in_background = false;  // Its last version.
  bool is_ever_in_background = false;

  int count() const {
    int most = 0;
    for (const auto& [caller, count] : counts) most = std::max(most, count);
    return most;
  }
  size_t span() const { return last_event - begins.front(); }
};

using AllSeries = std::map<std::string, Series>;

// A number tells parts apart if it comes back to an earlier value, or if each caller sticks to its own.
bool tells_parts_apart(const std::map<std::string, std::vector<std::string>>& by_caller) {
  std::set<std::string> own_values;
  bool does_each_stick = true;
  for (auto [caller, values] : by_caller) {
    values.erase(std::unique(values.begin(), values.end()), values.end());
    if (std::set(values.begin(), values.end()).size() < values.size()) return true;
    does_each_stick = does_each_stick && values.size() == 1;
    own_values.insert(values[0]);
  }
  return does_each_stick && own_values.size() > 1;
}

void find_parts(const FileTrace& trace, SaveLayout& layout) {
  std::map<std::pair<std::string, size_t>, std::map<std::string, std::vector<std::string>>> numbers;
  for (const FileVersion& version : trace.versions) {
    for (const std::string& path : std::set{version.name, version.first_name}) {
      const PathShape name(path);
      // A restart repeats numbers, and so has to count as another caller.
      for (size_t place = 0; version.attempt == trace.versions.back().attempt && place < name.numbers.size();
           ++place)
        numbers[{name.shape, place}][version.caller].push_back(name.numbers[place]);
    }
  }
  for (const auto& [place, by_caller] : numbers) {
    if (tells_parts_apart(by_caller)) layout.parts[place.first].insert(place.second);
  }
}

void find_temporary_names(const FileTrace& trace, SaveLayout& layout) {
  std::map<std::string, std::set<std::string>> leads_to;
  for (const FileVersion& version : trace.versions) {
    if (version.first_name == version.name) continue;
    leads_to[layout.key_of(version.first_name)].insert(layout.key_of(version.name));
    layout.drafts.insert(PathShape(version.first_name).shape);
  }
  for (const FileVersion& version : trace.versions) layout.drafts.erase(PathShape(version.name).shape);
  for (const auto& [temporary, keys] : leads_to) {
    if (keys.size() == 1) layout.staged_for[temporary] = *keys.begin();
  }
}

// Files that are always removed before the next is begun, and in the end, as a database's journal is.
std::set<std::string> transient_keys(const FileTrace& trace, const SaveLayout& layout) {
  std::map<std::string, int> open;
  std::set<std::string> lasting;
  for (const TracedCall& traced : trace.calls) {
    for (const int version : traced.versions) {
      const std::string key = layout.key_of(trace.versions[version].name);
      if (traced.action == Action::publish || (traced.action == Action::begin && open[key]++ > 0))
        lasting.insert(key);
      if (traced.action == Action::retire) --open[key];
    }
  }
  std::set<std::string> transient;
  for (const auto& [key, count] : open) {
    if (count <= 0 && !lasting.contains(key)) transient.insert(key);
  }
  return transient;
}

AllSeries series_in(const FileTrace& trace, const SaveLayout& layout) {
  AllSeries all;
  for (const FileVersion& version : trace.versions) {
    Series& series = all[layout.key_of(version.name)];
    series.begins.push_back(version.first_event);
    series.ends.push_back(version.last_event);
    series.is_in_background = version.is_in_background;
    series.is_ever_in_background = series.is_ever_in_background || version.is_in_background;
    ++series.counts[version.caller];
    series.bytes = std::max(series.bytes, version.bytes);
    series.bursts = std::max(series.bursts, version.bursts);
    series.last_event = std::max(series.last_event, version.last_event);
  }
  return all;
}

// The file whose versions count the saves. Taking two saves for one only blunts the checks, and taking one
// for two makes false alarms. So of those that a resume reads, it is the one that is written least often.
const AllSeries::value_type* choose_anchor(const AllSeries& all, const std::set<std::string>& restored,
                                           const std::set<std::string>& transient) {
  const bool has_database = std::ranges::any_of(all, [&](const auto& entry) {
    return entry.second.count() == 1 && entry.second.bursts > 1 &&
           (restored.empty() || restored.contains(entry.first));
  });
  size_t longest = 0;
  for (const auto& [key, series] : all) longest = std::max(longest, series.count() > 1 ? series.span() : 0);
  const auto rank = [&](const AllSeries::value_type& entry) {
    const auto& [key, series] = entry;
    const bool is_read = restored.contains(key);
    const bool recurs = series.count() > 1;
    // A file of settings is read too, and is written once. The shards of a final model are written in one go.
    return std::tuple(!has_database || !recurs || !transient.contains(key),
                      is_read && (recurs || series.bursts > 1), recurs, is_read,
                      recurs && 2 * series.span() >= longest, is_read && recurs ? -series.count() : 0,
                      !recurs && series.bursts > 1, series.bytes);
  };
  const auto best = std::max_element(
      all.begin(), all.end(), [&](const auto& left, const auto& right) { return rank(left) < rank(right); });
  return best != all.end() ? &*best : nullptr;
}

// Such as samples that a job draws while its save is written in the background. A marker would wait for it.
bool runs_beside(const Series& series, const Series& anchor) {
  if (series.is_in_background == anchor.is_in_background || series.bytes == 0) return false;
  for (size_t index = 0; index < std::min(series.begins.size(), anchor.ends.size()); ++index) {
    if (series.begins[index] < anchor.ends[index]) return true;
  }
  return false;
}

void choose_members(const AllSeries& all, const Series& anchor, const std::set<std::string>& transient,
                    const StepIndex& steps, SaveLayout& layout) {
  const auto interval_of = [&](size_t event) {
    return std::upper_bound(anchor.begins.begin(), anchor.begins.end(), event);
  };
  layout.is_in_place = anchor.count() == 1 && anchor.bursts > 1;
  for (const auto& [key, series] : all) {
    const bool is_read = layout.restored.contains(key);
    // Nothing makes one rank wait for another.
    const bool is_another_ranks =
        series.count() == anchor.count() && series.counts.begin()->first != anchor.counts.begin()->first;
    const bool is_spread =
        is_another_ranks || interval_of(series.begins.front()) != interval_of(series.begins.back());
    // A journal or an index may be begun several times for one update of a database. A status file is
    // neither.
    const bool goes_with_updates =
        is_read || layout.restored.empty() || transient.contains(key) || series.count() <= anchor.bursts + 1;
    const bool keeps_pace =
        series.count() > 1 &&
        (layout.is_in_place ? goes_with_updates : series.count() <= anchor.count() + 1 && is_spread);
    // The only save of a run may have a marker, which a resume need not open.
    const std::optional<int64_t> step = steps.at(series.begins.front());
    const bool follows_only_save =
        anchor.count() == 1 && !layout.is_in_place && series.begins.front() > anchor.begins.front() &&
        (series.bytes == 0 || (step == steps.at(anchor.last_event) && step < steps.at(SIZE_MAX) &&
                               series.count() == 1 && series.bursts <= 1));
    // Without steps, all commits to a database's write-ahead log look like one burst.
    const bool is_updated = series.bursts > 1 || series.last_event > anchor.begins.front();
    if (&series == &anchor || keeps_pace || follows_only_save ||
        (anchor.count() == 1 && is_read && (!layout.is_in_place || is_updated)))
      layout.members.insert(key);
    if (keeps_pace && !is_read && !layout.restored.empty() && runs_beside(series, anchor))
      layout.unordered.insert(key);
  }
  uint64_t largest = 0;
  for (const std::string& key : layout.members) {
    const Series& series = all.at(key);
    if (layout.restored.contains(key) && series.count() >= anchor.count())
      largest = std::max(largest, series.bytes);
  }
  for (const std::string& key : layout.members) {
    if (layout.restored.contains(key) && 2 * all.at(key).bytes > largest) layout.largest_files.insert(key);
  }
}

// Such as an index that another process keeps. There is one version for each save, whenever it is written.
void find_lagging_members(const AllSeries& all, SaveLayout& layout) {
  for (const std::string& data : layout.largest_files) {
    const Series& ahead = all.at(data);
    for (const std::string& key : layout.members) {
      const Series& series = all.at(key);
      if (!layout.restored.contains(key) || !series.is_ever_in_background || series.counts != ahead.counts ||
          series.counts.size() > 1)
        continue;
      for (size_t index = 0; index + 1 < series.begins.size(); ++index) {
        if (series.begins[index] > ahead.begins[index + 1]) layout.lagging.insert(key);
      }
    }
  }
}

void find_recurring_folders(const FileTrace& trace, SaveLayout& layout) {
  std::set<std::string> seen;
  for (const TracedCall& traced : trace.calls) {
    if (traced.action != Action::mkdir || traced.attempt > 0) continue;
    if (std::string shape = PathShape(traced.call->path).shape; !seen.insert(shape).second)
      layout.folders.insert(std::move(shape));
  }
}

void measure_saves(const FileTrace& trace, const std::vector<ObservedSave>& all, SaveLayout& layout) {
  std::vector<const ObservedSave*> saves;
  for (const ObservedSave& save : all) {
    if (save.has_data && !save.may_be_cut_short) saves.push_back(&save);
  }
  if (saves.empty()) return;
  layout.saves = static_cast<int>(saves.size());
  layout.ends_with_clean_up = !all.back().has_data;
  layout.calls_to_first_save = std::ranges::count_if(trace.calls, [&](const TracedCall& call) {
    return call.action != Action::read && call.event <= saves[0]->events.back();
  });
  layout.whole = saves[0]->calls;
  layout.last = saves.back()->calls;
  int unlabelled = 0;
  for (size_t index = 0; index < saves.size(); ++index) {
    const SaveCalls& calls = saves[index]->calls;
    for (const auto& [kind, count] : calls) layout.most[kind] = std::max(layout.most[kind], count);
    if (index > 0 && saves[index]->step == saves[index - 1]->step) ++unlabelled;
    // What follows the last save is no sample of what follows the others.
    if (index + 1 == saves.size()) continue;
    for (auto& [kind, count] : layout.whole)
      count = std::min(count, calls.contains(kind) ? calls.at(kind) : 0);
  }
  layout.are_all_whole = std::ranges::all_of(
      saves, [&](const ObservedSave* save) { return includes(save->calls, layout.whole); });
  layout.is_log_behind =
      layout.last_step && (!saves.back()->step || 2 * unlabelled >= std::max(layout.saves, 2));
  if (!layout.is_log_behind && layout.stride > 0 && !saves.back()->is_asynchronous)
    layout.step_of_last_save = saves.back()->step;
}

// Whether they differ in nothing but the name of one folder.
bool differ_in_one_folder(const std::string& left, const std::string& right) {
  const auto lefts = split(left, '/');
  const auto rights = split(right, '/');
  if (lefts.size() != rights.size() || lefts.size() < 2 || lefts.back() != rights.back()) return false;
  size_t differing = 0;
  for (size_t index = 0; index < lefts.size(); ++index) differing += lefts[index] != rights[index] ? 1 : 0;
  return differing == 1;
}

}  // namespace

std::string SaveLayout::key_of(const std::string& path) const {
  const PathShape name(path);
  std::string key = name.shape;
  if (const auto kept = parts.find(name.shape); kept != parts.end()) {
    for (const size_t place : kept->second)
      key += place < name.numbers.size() ? "|" + name.numbers[place] : "";
  }
  if (const auto staged = staged_for.find(key); staged != staged_for.end()) return staged->second;
  if (keys.contains(key)) return key;
  // Each run may name its folder at random.
  const auto alike = std::ranges::find_if(
      members, [&](const std::string& member) { return differ_in_one_folder(member, key); });
  return alike != members.end() ? *alike : key;
}

std::set<std::string> files_restored_in(const History& history) {
  const StepIndex steps(history);
  const FileTrace trace = trace_files(history, steps, find_final_shapes(history, steps));
  std::set<std::string> files;
  std::set<std::string> shapes;
  int attempt = 0;
  bool has_saved = false;
  for (const TracedCall& traced : trace.calls) {
    if (std::exchange(attempt, traced.attempt) != attempt) has_saved = false;
    if (traced.versions.empty() || has_saved) continue;
    const FileVersion& version = trace.versions[traced.versions[0]];
    if (traced.action == Action::read && version.attempt < attempt && !version.was_there) {
      files.insert(version.name);
      shapes.insert(PathShape(version.name).shape);
    }
    has_saved = traced.action == Action::begin && steps.at(traced.event) &&
                shapes.contains(PathShape(version.name).shape);
  }
  return files;
}

int count_files_written(const History& history, size_t begin, size_t end) {
  int count = 0;
  for (size_t index = begin; index < end; ++index) {
    const auto* call = std::get_if<FileCalled>(&history.events[index].data);
    count += call != nullptr && call->op == FileOp::write && call->is_at_open ? 1 : 0;
  }
  return count;
}

SaveLayout learn_layout(const History& reference, const std::set<std::string>& restored_files) {
  const StepIndex steps(reference);
  SaveLayout layout{find_final_shapes(reference, steps)};
  const FileTrace trace = trace_files(reference, steps, layout.final_shapes);
  find_parts(trace, layout);
  find_temporary_names(trace, layout);
  const AllSeries all = series_in(trace, layout);
  for (const auto& [key, series] : all) layout.keys.insert(key);
  for (const std::string& file : restored_files) {
    const std::string key = layout.key_of(file);
    for (const std::string& known : layout.keys) {
      if (known == key || (!layout.keys.contains(key) && differ_in_one_folder(known, key)))
        layout.restored.insert(known);
    }
  }
  const std::set<std::string> transient = transient_keys(trace, layout);
  if (const auto* anchor = choose_anchor(all, layout.restored, transient))
    choose_members(all, anchor->second, transient, steps, layout);
  find_lagging_members(all, layout);
  find_recurring_folders(trace, layout);

  const auto restart = std::ranges::find_if(
      reference.events, [](const Event& event) { return std::holds_alternative<Restarted>(event.data); });
  layout.stride = stride_of(steps.between(0, restart - reference.events.begin()));
  if (reference.outcome() == Outcome::completed) layout.last_step = steps.at(reference.events.size());
  measure_saves(trace, find_saves(reference, trace, steps, layout).all, layout);
  layout.files_written = count_files_written(reference, 0, reference.events.size());
  if (restart != reference.events.end())
    layout.saves = 0;  // How many an uninterrupted run makes is not known.
  return layout;
}

}  // namespace derail
