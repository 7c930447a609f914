#include "derail/checkpoint/compare/folder_diff.h"

#include <set>

#include "derail/checkpoint/formats/document.h"

namespace derail {
namespace {

namespace fs = std::filesystem;

constexpr int most_levels = 100;  // Links are followed, and may form a circle.

class FolderWalk {
 public:
  FolderWalk(const FileComparer& comparer, const FileVisitor& visit) : comparer_(comparer), visit_(visit) {}

  void compare(const Path& expected, const Path& actual, const Path& within) {
    try {
      const fs::file_type type = type_of(expected);
      const fs::file_type actual_type = type_of(actual);
      if (type == actual_type && (taken_.contains(expected) || taken_.contains(actual))) return;
      if (type != actual_type) {
        if (type == fs::file_type::not_found) return visit_(within, {{Likeness::different, "it is extra"}});
        return add(within, Likeness::different,
                   actual_type == fs::file_type::not_found ? "it is missing" : "it is another kind of file");
      }
      if (type == fs::file_type::regular) return compare_files(expected, actual, within);
      if (type != fs::file_type::directory)
        return add(within, Likeness::unknown, "it is neither a file nor a folder");
      if (std::distance(within.begin(), within.end()) > most_levels)
        return add(within, Likeness::unknown, "it is nested too deeply");
      compare_entries(expected, actual, within);
    } catch (const std::exception& error) {
      add(within, Likeness::unknown, error.what());
    }
  }

 private:
  // A part of another file is no entry of its own.
  fs::file_type type_of(const Path& path) const {
    return taken_.contains(path) ? fs::file_type::not_found : fs::status(path).type();
  }

  void add(const Path& within, Likeness likeness, const std::string& detail) {
    visit_(within, {{likeness, detail}, {{"", ValueKind::bytes, likeness, false, detail}}});
  }

  void compare_files(const Path& expected, const Path& actual, const Path& within) {
    FileDifference difference = comparer_.compare(expected, actual, [&](const std::string& name) {
      return !within.empty() && comparer_.rules.ignores(within.parent_path() / name);
    });
    for (const std::string& part : difference.expected_parts) taken_.insert(expected.parent_path() / part);
    for (const std::string& part : difference.actual_parts) taken_.insert(actual.parent_path() / part);
    visit_(within, std::move(difference));
  }

  static bool has_parts(const Path& path) {
    try {
      return fs::is_regular_file(path) && formats::list_parts(path);
    } catch (const std::runtime_error&) {
      return false;  // Its own comparison will say why it cannot be read.
    }
  }

  void compare_entries(const Path& expected, const Path& actual, const Path& within) {
    // Files with parts come first.
    std::set<std::pair<bool, std::string>> entries;
    size_t ignored = 0;
    for (const Path& folder : {expected, actual}) {
      for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
        const std::string name = entry.path().filename();
        if (comparer_.rules.ignores(within / name)) {
          ++ignored;
        } else if (!entries.contains({true, name}) && !entries.contains({false, name})) {
          entries.emplace(!has_parts(expected / name) && !has_parts(actual / name), name);
        }
      }
    }
    if (entries.empty() && ignored > 0 && within.empty())
      return visit_(within, {{Likeness::unknown, "all of it is ignored"}});
    for (const auto& [is_plain, name] : entries) compare(expected / name, actual / name, within / name);
  }

  const FileComparer& comparer_;
  const FileVisitor& visit_;
  std::set<Path> taken_;
};

}  // namespace

void compare_folders(const Path& expected, const Path& actual, const FileComparer& comparer,
                     const FileVisitor& visit) {
  FolderWalk(comparer, visit).compare(expected, actual, {});
}

}  // namespace derail
