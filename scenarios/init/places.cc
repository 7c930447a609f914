#include "derail/scenarios/init/places.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "derail/core/text.h"
#include "derail/inject/pattern.h"
#include "derail/inject/scratch.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

constexpr size_t most_entries_searched = 5000;
constexpr size_t largest_text = size_t{1} << 20;

bool is_named_like_a_save(const std::string& name) {
  static const Pattern words(
      R"((?i)ckpt|check_?point|snapshot|backup|(^|[^a-z])(state|saves?|resume|last|latest)([^a-z]|$))");
  return words.is_found_in(name);
}

bool is_code(const Path& file) {
  static const Pattern code(R"(\.(py|pyc|ipynb|sh|c|cc|cpp|cu|h|md|ya?ml|toml)$)");
  return code.is_found_in(file.native());
}

bool is_irrelevant(const std::string& path) {
  static const Pattern elsewhere(R"(^(/|\$TMPDIR|\.\./|\.cache/)|__pycache__)");
  return path.empty() || elsewhere.is_found_in(path);
}

bool is_a_record(const std::string& path) {
  static const Pattern words(
      R"((?i)(^|[^a-z])(logs?|samples?)([^a-z][^/]*)?$|\.(png|jpe?g|gif|svg|pdf|wav|mp4)$)");
  return is_log(path) || words.is_found_in(path);
}

bool holds_tensors(const std::string& path) {
  static const Pattern kinds(R"(\.(safetensors|pth?|bin|np[yz]|h5|keras|pkl|ckpt|pdparams|msgpack)$)");
  return kinds.is_found_in(path);
}

// The next run would give it another name.
bool is_stamped(const std::string& path) {
  static const Pattern stamp(R"(\d{7}|\d{4}-\d\d-\d\d)");
  return stamp.is_found_in(path);
}

bool has_digit(const Path& name) { return name.native().find_first_of("0123456789") != std::string::npos; }

// Files whose paths differ only in their numbers.
struct Series {
  std::set<std::string> paths;
  std::map<std::string, int> versions;  // By who wrote them, since each rank may write its own once.
  size_t first = 0;                     // In the journal.
  size_t last = 0;
  size_t last_made = 0;

  bool repeats() const {
    return std::any_of(versions.begin(), versions.end(), [](const auto& one) { return one.second > 1; });
  }
};

std::map<std::string, Series> series_in(const Journal& journal) {
  std::map<std::string, Series> found;
  for (size_t index = 0; index < journal.operations.size(); ++index) {
    const FileCall& call = journal.operations[index].call;
    const bool is_move = call.op == FileOp::rename || call.op == FileOp::link;
    const std::string& path = is_move ? call.destination : call.path;
    const bool is_new = is_move || call.op == FileOp::create || (call.op == FileOp::truncate && call.is_open);
    if ((!is_new && call.op != FileOp::write) || is_irrelevant(path)) continue;
    Series& series = found.try_emplace(without_numbers(path), Series{.first = index}).first->second;
    series.paths.insert(path);
    // The parts of one model are no versions of each other.
    const std::string name = Path(path).filename();
    series.versions[call.caller() + (name.find("-of-") != std::string::npos ? name : "")] += is_new ? 1 : 0;
    if (is_new) series.last_made = index;
    series.last = index;
  }
  return found;
}

// A checkpoints folder starts absent, so it must hold nothing that the job needs.
bool is_the_jobs_own(const Path& place, const Path& source, const std::map<std::string, Series>& written) {
  const std::vector<Path> files = files_below(source / place);
  return std::all_of(files.begin(), files.end(), [&](const Path& file) {
    for (Path part = file.lexically_relative(source); !part.empty() && part != place;
         part = part.parent_path()) {
      if (written.contains(without_numbers(part.native()))) return true;
    }
    return is_scratch(file.filename());
  });
}

// The folder above the first name that changes from save to save, or else that name itself.
Path place_of(const Path& path, const Path& source, const std::map<std::string, Series>& written) {
  Path folder;
  for (auto name = path.begin(); name != path.end(); folder /= *name++) {
    const bool is_last = std::next(name) == path.end();
    if (!is_last && !is_scratch(*name) && (folder.empty() || !has_digit(*name))) continue;
    if (!folder.empty() && is_the_jobs_own(folder, source, written)) return folder;
    if (is_last || is_the_jobs_own(folder / *name, source, written)) return folder / *name;
  }
  return path;
}

std::vector<std::string> outermost(const std::set<Path>& places) {
  std::vector<std::string> found;
  for (const Path& place : places) {
    if (found.empty() || !is_within(place, found.back())) found.push_back(place);
  }
  return found;
}

std::set<const Series*> saves_among(const std::map<std::string, Series>& written) {
  const auto choose = [&](bool must_repeat, bool must_be_named) {
    std::set<const Series*> chosen;
    for (const auto& [shape, series] : written) {
      if (!is_a_record(shape) && (series.repeats() || !must_repeat) &&
          (is_named_like_a_save(shape) || !must_be_named))
        chosen.insert(&series);
    }
    return chosen;
  };
  // Other files are written again and again too, so names count where there are any.
  std::set<const Series*> saves = choose(true, true);
  if (saves.empty()) saves = choose(true, false);
  return saves.empty() ? choose(false, true) : saves;
}

// Whether it is written as training goes on, like a log or a status, so that a resumed run has another.
bool is_kept_up(const std::string& path, const Series& series, size_t last_save) {
  if (holds_tensors(path)) return series.repeats() && series.paths.size() > 1 && series.first < last_save;
  return series.first < last_save && (series.repeats() || series.last > series.last_made + 1);
}

// Only in JSON can a time be left out of the comparison.
bool tells_the_time(const Path& file) {
  static const Pattern words(R"((?i)\b(took|elapsed|duration|(run|wall)?[ _]?time|seconds)\b)");
  std::error_code error;
  return !holds_tensors(file) && file.extension() != ".json" && fs::file_size(file, error) <= largest_text &&
         words.is_found_in(try_read_file(file).value_or(""));
}

std::vector<std::string> clocks_in(const std::vector<std::string>& files, const Path& folder) {
  static const Pattern key(
      R"re((?i)"(?P<key>(?:\w+_)?(?:(?:run|wall|date)?time(?:stamp)?|elapsed|duration|seconds|secs?|per_second|date|throughput)(?:_\w+)?)"\s*:)re");
  std::set<std::string> found;
  for (const std::string& file : files) {
    std::error_code error;
    if (!file.ends_with(".json") || fs::file_size(folder / file, error) > largest_text) continue;
    const std::string text = try_read_file(folder / file).value_or("");
    for (std::string_view rest = text; auto match = key.take_match(rest);) found.insert((*match)["key"]);
  }
  return {found.begin(), found.end()};
}

// Visits the top three levels, apart from hidden folders, Python's own and reports.
void search(const Path& source, const std::function<void(const Path&)>& visit) {
  std::error_code error;
  size_t count = 0;
  for (fs::recursive_directory_iterator entry(source, fs::directory_options::skip_permission_denied, error),
       end;
       !error && entry != end && ++count < most_entries_searched; entry.increment(error)) {
    const Path& path = entry->path();
    const bool is_hidden = path.filename().native().starts_with('.');
    const bool is_pythons = is_present(path / "pyvenv.cfg") || is_present(path / "__init__.py");
    if (entry.depth() >= 2 || is_hidden || is_pythons || is_present(path / "report.json"))
      entry.disable_recursion_pending();
    if (!is_hidden && !is_pythons) visit(path);
  }
}

}  // namespace

Places guess_places(const Journal& journal, const Path& folder, const Path& source) {
  const std::map<std::string, Series> written = series_in(journal);
  const std::set<const Series*> saves = saves_among(written);
  const auto size_of = [&](const std::string& path) {
    std::error_code error;
    return fs::file_size(folder / path, error);
  };
  const auto is_left = [&](const std::string& path) { return size_of(path) != static_cast<uintmax_t>(-1); };
  Places guess;
  std::set<Path> places;
  std::vector<std::string> last_files;
  size_t first_save = saves.empty() ? 0 : SIZE_MAX;
  size_t last_save = 0;
  for (const Series* series : saves) {
    first_save = std::min(first_save, series->first);
    last_save = std::max(last_save, series->last_made);
    for (const std::string& path : series->paths) {
      places.insert(place_of(path, source, written));
      guess.saved.insert(path);
    }
    const FileCall& call = journal.operations[series->last_made].call;
    const std::string& last = call.destination.empty() ? call.path : call.destination;
    if (is_left(last) && !is_scratch(last) && !is_stamped(last)) last_files.push_back(last);
  }
  guess.checkpoints = outermost(places);
  const auto is_in_a_save = [&](const Path& path) {
    return std::any_of(places.begin(), places.end(), [&](const Path& place) {
      return is_within(path, place) && has_digit(path.parent_path().lexically_relative(place));
    });
  };
  for (const auto& [shape, series] : written) {
    for (const std::string& path : series.paths) {
      if (saves.contains(&series) || !is_left(path)) continue;
      const bool is_output = series.last >= first_save && !is_kept_up(path, series, last_save) &&
                             !is_in_a_save(path) && !is_scratch(path) && !is_a_record(path) &&
                             !is_code(path) && !is_stamped(path) && !tells_the_time(folder / path);
      (is_output ? guess.outputs : guess.others).push_back(path);
    }
  }
  if (guess.outputs.empty()) guess.outputs = last_files;
  std::stable_sort(
      guess.outputs.begin(), guess.outputs.end(),
      [&](const std::string& left, const std::string& right) { return size_of(left) > size_of(right); });
  guess.clocks = clocks_in(guess.outputs, folder);
  return guess;
}

std::vector<std::string> find_links_out(const Path& source) {
  std::vector<std::string> found;
  search(source, [&](const Path& path) {
    std::error_code error;
    if (fs::is_symlink(path, error) && fs::is_directory(path, error) && access(path.c_str(), W_OK) == 0 &&
        !is_within(fs::canonical(path, error), source))
      found.push_back(path.lexically_relative(source));
  });
  std::sort(found.begin(), found.end());
  return found;
}

std::vector<std::string> find_old_checkpoints(const Path& source) {
  std::set<Path> found;
  search(source, [&](const Path& path) {
    const std::string name = path.filename();
    if (!is_named_like_a_save(name) || name.find_first_of("*?") != std::string::npos) return;
    const std::vector<Path> files = files_below(path);
    if (!files.empty() && std::none_of(files.begin(), files.end(), [](const Path& file) {
          return is_code(file) && file.extension() != ".yaml";
        }))
      found.insert(path.lexically_relative(source));
  });
  return outermost(found);
}

}  // namespace derail
