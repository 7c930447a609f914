#include "derail/scenarios/learn/left_files.h"

#include <algorithm>

#include "derail/checkpoint/compare/lines.h"
#include "derail/core/glob.h"
#include "derail/core/paths.h"
#include "derail/core/text.h"
#include "derail/scenarios/analysis/counts.h"
#include "derail/scenarios/analysis/saves.h"
#include "derail/scenarios/engine/outputs.h"

namespace derail {
namespace {

using Versions = std::vector<const FileVersion*>;

class Examiner {
 public:
  explicit Examiner(const Experiments& experiments) : seen_(experiments), layout_(experiments.layout) {
    const StepIndex steps(seen_.first.history);
    const std::vector<ObservedSave> saves = find_saves(seen_.first.history, seen_.files, steps, layout_).all;
    start_up_end_ = saves.empty() ? 0 : saves[0].events.front();
    while (!steps.empty() && !layout_.is_log_behind && start_up_end_ > 0 &&
           steps.count_before(start_up_end_) > 0)
      --start_up_end_;
    for (size_t index = 0; const Event& event : seen_.first.history.events) {
      if (const auto* step = std::get_if<StepReported>(&event.data)) last_steps_[step->who.task] = index;
      if (const auto* step = std::get_if<RankStepped>(&event.data))
        last_steps_["rank-" + std::to_string(step->rank)] = index;
      ++index;
    }
    if (seen_.resumed == nullptr) return;
    for (const FileVersion& file :
         trace_files(seen_.resumed->history, StepIndex(seen_.resumed->history), layout_.final_shapes)
             .versions) {
      if (file.attempt > 0 && !file.path.empty())
        resumed_names_[layout_.key_of(file.name)].push_back(file.path);
    }
  }

  std::vector<LeftFile> run() {
    find_parts();
    std::map<std::string, Versions> by_key;
    for (const FileVersion& file : seen_.files.versions) by_key[layout_.key_of(file.name)].push_back(&file);
    for (const auto& [key, versions] : by_key) {
      Versions left = versions;
      // Markers and links hold nothing to compare.
      std::erase_if(left, [](const FileVersion* file) {
        return file->path.empty() || file->path[0] == '$' || (file->bytes == 0 && !file->is_moved_in);
      });
      if (left.empty()) continue;
      const bool is_in_saves = layout_.members.contains(key);
      // A file that a save has retired does not stand for it.
      if (is_in_saves && left.back()->path == left.back()->name) add(key, *left.back(), versions, true);
      for (const FileVersion* file : left) {
        if (!is_in_saves || (!layout_.restored.contains(key) && file != left.back()))
          add(key, *file, versions, false);
      }
    }
    return std::move(found_);
  }

 private:
  // An index stands for the shards that it describes, whose names and bytes may differ while the values do
  // not.
  void find_parts() {
    for (const FileVersion& file : seen_.files.versions) {
      if (file.path.empty() || file.path[0] == '$' || has_wildcards(file.path)) continue;
      for (Path& part : parts_of(place_in(seen_.first.snapshot, file.path))) parts_.insert(std::move(part));
    }
  }

  bool is_a_part(Path place) const {
    while (place.has_relative_path() && !parts_.contains(place)) place = place.parent_path();
    return parts_.contains(place);
  }

  Path place_in(const Path& snapshot, const std::string& name) const {
    return output_in(seen_.workspace, snapshot, name);
  }

  std::string name_of(const std::string& key, const FileVersion& file, const Versions& versions,
                      bool is_newest) const {
    std::vector<std::string> others;
    for (const FileVersion* version : is_newest ? versions : Versions()) others.push_back(version->name);
    // A resumed job may write to a new folder. Its log is then missed in the old one.
    if (resumed_names_.contains(key) && (is_newest || (versions.size() == 1 && file.bursts <= 1)))
      others.insert(others.end(), resumed_names_.at(key).begin(), resumed_names_.at(key).end());
    const std::string glob = glob_over(file.path, others, seen_.normalizer);
    const bool is_apt =
        glob != file.path && !seen_.reaches_users_files(glob) &&
        place_in(seen_.first.snapshot, newest_of(glob)) == place_in(seen_.first.snapshot, file.path);
    return is_apt ? newest_of(glob) : file.path;
  }

  static LeftFile::Values differences(const Path& expected, const Path& actual, const CompareRules& rules) {
    LeftFile::Values values = compare_each_value(expected, actual, rules);
    std::erase_if(values, [](const ComparedValue& value) { return !value.differs(); });
    return values;
  }

  // Only its own caller's saves count, if that makes any. A background writer may well be at one while an
  // output is written, but not at two.
  bool spans_a_save(const FileVersion& file) const {
    const auto is_in_a_save = [&](const FileVersion& other) {
      return layout_.members.contains(layout_.key_of(other.name));
    };
    const auto is_own = [&](const FileVersion& other) {
      return other.caller == file.caller && is_in_a_save(other);
    };
    const bool has_own_saves = std::ranges::any_of(seen_.files.versions, is_own);
    std::set<std::string> begun;
    return std::ranges::any_of(seen_.files.versions, [&](const FileVersion& other) {
      if (other.first_event <= file.first_event || other.first_event >= file.last_event ||
          !(has_own_saves ? is_own(other) : is_in_a_save(other)))
        return false;
      return (has_own_saves && !other.is_in_background) || !begun.insert(layout_.key_of(other.name)).second;
    });
  }

  // A slower rank's steps say nothing about it.
  bool follows_its_own_last_step(const FileVersion& file) const {
    const auto last = last_steps_.find(file.caller);
    return last_steps_.size() > 1 && last != last_steps_.end() && last->second < file.first_event;
  }

  void add(const std::string& key, const FileVersion& file, const Versions& versions, bool is_newest) {
    LeftFile left{name_of(key, file, versions, is_newest), place_in(seen_.first.snapshot, file.path)};
    if (has_wildcards(file.path) || !is_present(left.place) || seen_.rules.ignores(file.path) ||
        is_a_part(left.place))
      return;
    left.is_in_saves = layout_.members.contains(key);
    left.is_older_save = left.is_in_saves && !is_newest;
    std::set<std::string> names;
    for (const FileVersion* version : versions) names.insert(version->name);
    left.comes_with_each_save =
        layout_.saves > 1 && std::ssize(names) >= layout_.saves &&
        layout_.folders.contains(PathShape(Path(file.first_name).parent_path()).shape);
    left.is_restored = layout_.restored.contains(key);
    left.is_from_start_up = !left.is_in_saves && versions.back()->last_event < start_up_end_;
    const auto rewrites =
        std::ranges::count_if(versions, [&](const FileVersion* other) { return other->name == file.name; });
    left.is_updated_while_training =
        !left.is_in_saves &&
        (rewrites > 2 || (!follows_its_own_last_step(file) && (file.bursts > 2 || spans_a_save(file))));
    left.values = compare_each_value(left.place, left.place, seen_.rules);
    for (const StoredObservation& later : seen_.later_runs) {
      for (ComparedValue& value : differences(left.place, place_in(later.snapshot(), left.name), seen_.rules))
        left.noise.push_back(std::move(value));
    }
    if (seen_.resumed != nullptr)
      left.resumed = differences(left.place, place_in(seen_.resumed->snapshot, left.name), seen_.rules);
    const Path early = seen_.first_save.empty() ? Path() : place_in(seen_.first_save, versions.front()->name);
    const auto moving_beyond = [&](double tolerance) {
      CompareRules rules = seen_.rules;
      rules.tolerance = tolerance;
      return layout_.saves > 1 && is_present(early) ? differences(left.place, early, rules) : left.values;
    };
    const auto grows = [](const ComparedValue& value) { return value.is_resized && !value.name.empty(); };
    if (is_newest) left.moving = moving_beyond(0);
    left.telling =
        is_newest && seen_.rules.tolerance > 0 ? moving_beyond(seen_.rules.tolerance) : left.moving;
    std::ranges::copy_if(left.moving, std::back_inserter(left.growing), grows);
    for (LeftFile::Values* values : {&left.moving, &left.telling}) std::erase_if(*values, grows);
    // A step that shares a list or a text with other numbers says nothing of those.
    std::erase_if(left.telling, [&](const ComparedValue& value) {
      if (!value.differs()) return false;
      if (value.kind == ValueKind::lines)
        return value.name.empty() && differ_only_in_counts(read_text_file(left.place).value_or(""),
                                                           read_text_file(early).value_or(""));
      return value.kind == ValueKind::tensor && !value.is_array && value.distance <= seen_.rules.tolerance;
    });
    found_.push_back(std::move(left));
  }

  const Experiments& seen_;
  const SaveLayout& layout_;
  size_t start_up_end_ = 0;                                        // An event.
  std::map<std::string, std::vector<std::string>> resumed_names_;  // By key.
  std::map<std::string, size_t> last_steps_;                       // Their events, by caller.
  std::set<Path> parts_;
  std::vector<LeftFile> found_;
};

}  // namespace

std::vector<LeftFile> examine_left_files(const Experiments& experiments) {
  return Examiner(experiments).run();
}

}  // namespace derail
