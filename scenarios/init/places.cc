#include "derail/scenarios/init/places.h"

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

bool has_digit(const Path& name) { return name.native().find_first_of("0123456789") != std::string::npos; }

// Files whose paths differ only in their numbers.
struct Series {
  std::set<std::string> paths;
  std::map<std::string, int> versions;  // By who wrote them, since each rank may write its own once.
  size_t first = 0;                     // In the journal.
  size_t last = 0;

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
    series.versions[call.caller()] += is_new ? 1 : 0;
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

}  // namespace

Places guess_places(const Journal& journal, const Path& folder, const Path& source) {
  const std::map<std::string, Series> written = series_in(journal);
  const auto choose = [&](auto test) {
    std::set<const Series*> chosen;
    for (const auto& [shape, series] : written) {
      if (!is_log(shape) && test(shape, series)) chosen.insert(&series);
    }
    return chosen;
  };
  // Samples and plots are written again and again too, so names count where there are any.
  std::set<const Series*> saves = choose(
      [](const auto& shape, const Series& one) { return one.repeats() && is_named_like_a_save(shape); });
  if (saves.empty()) saves = choose([](const auto&, const Series& one) { return one.repeats(); });
  if (saves.empty())
    saves = choose([](const auto& shape, const Series&) { return is_named_like_a_save(shape); });

  std::set<Path> places;
  size_t first_save = saves.empty() ? 0 : SIZE_MAX;
  for (const Series* series : saves) {
    first_save = std::min(first_save, series->first);
    for (const std::string& path : series->paths) places.insert(place_of(path, source, written));
  }
  Places guess{outermost(places)};
  for (const auto& [shape, series] : written) {
    for (const std::string& path : saves.contains(&series) ? std::set<std::string>() : series.paths) {
      if (std::error_code error; !fs::exists(folder / path, error)) continue;
      const bool is_output =
          (!series.repeats() || series.paths.size() == 1) && !is_scratch(path) && !is_code(path) &&
          series.last >= first_save && !std::any_of(places.begin(), places.end(), [&](const Path& place) {
            return is_within(path, place) && has_digit(Path(path).parent_path().lexically_relative(place));
          });
      (is_output ? guess.outputs : guess.others).push_back(path);
    }
  }
  return guess;
}

std::vector<std::string> find_old_checkpoints(const Path& source) {
  std::set<Path> found;
  std::error_code error;
  size_t count = 0;
  for (fs::recursive_directory_iterator entry(source, fs::directory_options::skip_permission_denied, error),
       end;
       !error && entry != end && ++count < most_entries_searched; entry.increment(error)) {
    const Path& path = entry->path();
    const std::string name = path.filename();
    if (entry.depth() >= 2 || name.starts_with('.') || is_present(path / "pyvenv.cfg") ||
        is_present(path / "__init__.py") || is_present(path / "report.json"))
      entry.disable_recursion_pending();
    if (name.starts_with('.') || !is_named_like_a_save(name) || name.find_first_of("*?") != std::string::npos)
      continue;
    const std::vector<Path> files = files_below(path);
    if (!files.empty() && std::none_of(files.begin(), files.end(), [](const Path& file) {
          return is_code(file) && file.extension() != ".yaml";
        }))
      found.insert(path.lexically_relative(source));
  }
  return outermost(found);
}

}  // namespace derail
