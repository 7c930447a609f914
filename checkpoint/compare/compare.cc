#include "derail/checkpoint/compare/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "derail/checkpoint/compare/folder_diff.h"
#include "derail/checkpoint/formats/document.h"
#include "derail/core/glob.h"

namespace derail {
namespace {

namespace fs = std::filesystem;

constexpr size_t most_differences = 100;
constexpr uintmax_t largest_unpacked_to_check = uintmax_t{16} << 20;

}  // namespace

void Comparison::merge(Comparison other) {
  for (const auto list : {&Comparison::differences, &Comparison::summaries}) {
    for (std::string& line : other.*list) {
      if ((this->*list).size() < most_differences) (this->*list).push_back(std::move(line));
    }
  }
  if (damage.empty()) damage = std::move(other.damage);
  if (excess.empty()) excess = std::move(other.excess);
  if (other.result <= result) return;
  result = other.result;
  detail = std::move(other.detail);
}

CompareRules CompareRules::for_file(const std::string& file) const {
  CompareRules rules = *this;
  for (const std::string& entry : ignore) {
    if (entry.starts_with(file + ":")) rules.whole_names.push_back(entry.substr(file.size() + 1));
  }
  return rules;
}

bool CompareRules::ignores(const std::string& name) const {
  if (std::any_of(whole_names.begin(), whole_names.end(), [&](const std::string& glob) {
        return glob_matches(glob, name) || glob_matches(glob + R"(\[*\])", name);
      }))
    return true;
  const auto is_edge = [&](size_t at) {
    return at >= name.size() || std::string_view("./[]@").find(name[at]) != std::string_view::npos;
  };
  for (size_t first = 0; !ignore.empty() && first < name.size(); ++first) {
    for (size_t end = first + 1; (first == 0 || is_edge(first - 1)) && end <= name.size(); ++end) {
      const std::string part = is_edge(end) ? name.substr(first, end - first) : "";
      if (!part.empty() && std::any_of(ignore.begin(), ignore.end(),
                                       [&](const std::string& glob) { return glob_matches(glob, part); }))
        return true;
    }
  }
  return false;
}

void check_readable(const Path& path, const CompareRules& rules) {
  const std::vector<Path> files =
      fs::is_regular_file(path) ? std::vector{path} : files_below(fs::canonical(path));
  // A part is no whole file of any format, and an index may lack parts that are ignored or lie elsewhere.
  std::set<Path> skipped;
  for (const Path& file : files) {
    for (const Path& part : parts_of(file)) skipped.insert(part);
    if (formats::list_parts(file)) skipped.insert(file);
  }
  for (const Path& file : files) {
    if (file != path && rules.ignores(file.lexically_relative(fs::canonical(path)))) continue;
    if (fs::file_size(file) > largest_unpacked_to_check && formats::needs_unpacking(file)) continue;
    Path above = file;
    while (above.has_relative_path() && !skipped.contains(above)) above = above.parent_path();
    if (skipped.contains(above)) continue;
    const formats::Document document = formats::read_document(file);
    if (document.problem == formats::Document::Problem::damaged)
      throw InputError(fmt::format("cannot read {}: {}", file.native(), document.why));
  }
}

Likeness compare_numbers(double expected, double actual, double tolerance) {
  if (std::isnan(expected) && std::isnan(actual)) return Likeness::identical;
  if (expected == actual && std::signbit(expected) == std::signbit(actual)) return Likeness::identical;
  const bool is_close = tolerance > 0 && std::isfinite(expected) &&
                        std::abs(actual - expected) <= tolerance * (1 + std::abs(expected));
  return is_close ? Likeness::close : Likeness::different;
}

Comparison compare_paths(const Path& expected, const Path& actual, double tolerance) {
  return compare_paths(expected, actual, CompareRules{tolerance});
}

Comparison compare_paths(const Path& expected, const Path& actual, const CompareRules& rules) {
  Comparison all;
  compare_folders(expected, actual, {rules}, [&](const Path& within, FileDifference difference) {
    Comparison& one = difference.whole;
    std::string prefix;
    for (const Path& name : within) prefix += name.native() + ": ";
    if (one.differences.empty() && one.result >= Likeness::unknown) one.differences = {one.detail};
    for (std::string& line : one.differences) line.insert(0, prefix);
    for (std::string& line : one.summaries) line.insert(0, prefix);
    one.detail.insert(0, prefix);
    all.merge(std::move(one));
  });
  return all;
}

}  // namespace derail
