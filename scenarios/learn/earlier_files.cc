#include "derail/scenarios/learn/earlier_files.h"

#include <algorithm>
#include <functional>

#include "derail/core/glob.h"
#include "derail/core/storage_paths.h"
#include "derail/inject/pattern.h"
#include "derail/scenarios/analysis/file_trace.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

constexpr size_t most_entries_searched = 5000;

bool is_code(const Path& file) {
  static const Pattern code(R"(\.(py|pyc|ipynb|sh|c|cc|cpp|cu|h|md|toml)$)");
  return code.is_found_in(file.native());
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

bool is_in_folder(const std::string& path) {
  return !path.empty() && path[0] != '/' && path[0] != '$' && !path.starts_with("../") && !is_s3_url(path);
}

FileNames written_by(const History& run) {
  FileNames written;
  for (const auto call : run.all<FileCalled>()) {
    if (call->op == FileOp::read || call->op == FileOp::sync || call->op == FileOp::mkdir) continue;
    for (const std::string& path : {call->path, call->destination}) {
      if (is_in_folder(path)) written.insert(path);
    }
  }
  return written;
}

FileNames outermost(const FileNames& names) {
  FileNames found;
  for (const std::string& name : names) {
    if (std::ranges::none_of(found, [&](const std::string& other) { return is_within(name, other); }))
      found.insert(name);
  }
  return found;
}

bool holds_only(const Path& folder, const FileNames& names, const Path& source) {
  std::error_code error;
  for (fs::recursive_directory_iterator entry(source / folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (names.contains(entry->path().lexically_relative(source))) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory(error)) {
      return false;
    }
  }
  return !error;
}

}  // namespace

FileNames guess_earlier_checkpoints(const Path& source) {
  static const Pattern words(
      R"((?i)ckpt|check_?point|snapshot|backup|(^|[^a-z])(state|saves?|resume|last|latest)([^a-z]|$))");
  FileNames found;
  search(source, [&](const Path& path) {
    if (!words.is_found_in(path.filename().native()) || has_wildcards(path.native()) ||
        path.extension() == ".yaml")
      return;
    const std::vector<Path> files = files_below(path);
    if (!files.empty() && std::ranges::none_of(files, is_code)) found.insert(path.lexically_relative(source));
  });
  return outermost(found);
}

FileNames find_files_like_written(const History& run, const Path& source, const FileNames& avoid) {
  FileNames shapes;
  for (const std::string& path : written_by(run)) shapes.insert(PathShape(path).shape);
  // An earlier run's folder also holds what this run, which went on from there, had no need to write.
  for (const auto call : run.all<FileCalled>()) {
    if (call->op == FileOp::mkdir && is_in_folder(call->path) &&
        !PathShape(Path(call->path).filename()).numbers.empty())
      shapes.insert(PathShape(call->path).shape);
  }
  FileNames found;
  for (const std::string& shape : shapes) {
    std::string glob = literal_glob(shape);
    std::replace(glob.begin(), glob.end(), '#', '*');
    for (const Path& match : expand_glob(source, glob)) {
      const std::string name = match.lexically_relative(source);
      if (PathShape(name).shape == shape && !has_wildcards(name) && !avoid.contains(name)) found.insert(name);
    }
  }
  FileNames folders;
  for (const std::string& name : found) {
    for (Path folder = Path(name).parent_path(); !folder.empty(); folder = folder.parent_path())
      folders.insert(folder);
  }
  std::erase_if(folders, [&](const std::string& folder) {
    return avoid.contains(folder) || !holds_only(folder, found, source);
  });
  found.merge(folders);
  return outermost(found);
}

bool has_written_to(const History& run, const std::string& entry) {
  const Path shape = PathShape(entry).shape;
  const FileNames written = written_by(run);
  return std::ranges::any_of(
      written, [&](const std::string& path) { return is_within(PathShape(path).shape, shape); });
}

std::vector<std::string> find_entries_read(const History& run) {
  const FileNames written = written_by(run);
  std::vector<std::string> entries;
  FileNames programs;
  for (const auto call : run.all<FileCalled>()) {
    if (call->op != FileOp::read || !is_in_folder(call->path) || written.contains(call->path)) continue;
    const std::string top = *Path(call->path).begin();
    if (is_code(call->path)) programs.insert(top);
    if (!has_wildcards(top) && std::ranges::count(entries, top) == 0) entries.push_back(top);
  }
  std::erase_if(entries, [&](const std::string& entry) { return programs.contains(entry); });
  // A job reads its settings before its checkpoint.
  std::reverse(entries.begin(), entries.end());
  std::stable_partition(entries.begin(), entries.end(),
                        [&](const std::string& entry) { return has_written_to(run, entry); });
  return entries;
}

FileNames find_links_written_through(const History& run, const Path& source) {
  std::vector<std::string> changed;
  for (const auto made : run.all<MadeOutside>()) changed = made->paths;
  for (const auto used : run.all<OutsideUsed>())
    changed.insert(changed.end(), used->files.begin(), used->files.end());
  for (const auto limitation : run.all<Limitation>()) changed.push_back(limitation->path);
  FileNames found;
  search(source, [&](const Path& path) {
    std::error_code error;
    const Path target = fs::is_symlink(path, error) ? fs::weakly_canonical(path, error) : Path();
    if (!target.empty() && !has_wildcards(path.native()) &&
        std::ranges::any_of(changed, [&](const std::string& file) { return is_within(file, target); }))
      found.insert(path.lexically_relative(source));
  });
  return found;
}

}  // namespace derail
