#include "derail/checkpoint/compare/compare.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "derail/checkpoint/compare/contents.h"
#include "derail/checkpoint/compare/lines.h"
#include "derail/core/descriptor.h"
#include "derail/core/error.h"
#include "derail/core/text.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

using Format = Contents (*)(const Path&);

constexpr size_t most_differences = 100;
constexpr int max_depth = 100;  // Links are followed, and may form a circle.

// By content where a format has a signature, since checkpoints go by many names.
Format format_of(const Path& path) {
  std::string start(16, '\0');
  read_at(open_file(path, O_RDONLY).get(), start, 0, path.native());
  const std::string extension = lowercase(path.extension().native());
  if (extension == ".safetensors") return read_safetensors;
  if (extension == ".json") return read_json;
  if (start.starts_with("PK\x03\x04")) return read_archive;
  if (start.starts_with("\x93NUMPY")) return read_npy;
  if (start.starts_with("\x89HDF\r\n")) return read_hdf5;
  return start[0] == '\x80' && start[1] >= 2 && start[1] <= 5 ? read_pickle : nullptr;
}

std::optional<off_t> first_differing_byte(const Path& expected, const Path& actual) {
  const ScopedFd left = open_file(expected, O_RDONLY);
  const ScopedFd right = open_file(actual, O_RDONLY);
  std::string left_bytes(size_t{1} << 18, '\0');
  std::string right_bytes = left_bytes;
  for (off_t offset = 0;; offset += std::ssize(left_bytes)) {
    left_bytes.resize(read_at(left.get(), left_bytes, offset, expected.native()));
    right_bytes.resize(read_at(right.get(), right_bytes, offset, actual.native()));
    if (left_bytes != right_bytes) {
      const auto place =
          std::mismatch(left_bytes.begin(), left_bytes.end(), right_bytes.begin(), right_bytes.end());
      return offset + (place.first - left_bytes.begin());
    }
    if (left_bytes.empty()) return std::nullopt;
  }
}

Comparison compare_files(const Path& expected, const Path& actual, const CompareRules& rules) {
  const auto offset = first_differing_byte(expected, actual);
  if (!offset) return {};
  if (const auto contents = try_read(expected)) {
    try {
      return compare_contents(*contents, format_of(expected)(actual), rules);
    } catch (const SystemError&) {
      throw;
    } catch (const Error& error) {
      return {Likeness::different, fmt::format("it is unreadable: {}", error.what())};
    }
  }
  if (rules.tolerance == 0) {
    const auto rows = compare_lines(expected, actual);
    const bool has_lines = rows && read_text_file(expected).value_or("").find('\n') != std::string::npos;
    return {Likeness::different, has_lines ? rows->text : fmt::format("it differs from byte {} on", *offset)};
  }
  return {Likeness::unknown, "its bytes differ, and derail cannot read its values to apply the tolerance"};
}

Comparison compare_at(const Path& expected, const Path& actual, const CompareRules& rules,
                      const Path& within) {
  const fs::file_type type = fs::status(expected).type();
  const fs::file_type actual_type = fs::status(actual).type();
  if (type != actual_type) {
    if (actual_type == fs::file_type::not_found) return {Likeness::different, "it is missing"};
    return {Likeness::different,
            type == fs::file_type::not_found ? "it is extra" : "it is another kind of file"};
  }
  if (type == fs::file_type::regular) return compare_files(expected, actual, rules);
  if (type != fs::file_type::directory) return {Likeness::unknown, "it is neither a file nor a folder"};
  if (std::distance(within.begin(), within.end()) > max_depth)
    return {Likeness::unknown, "it is nested too deeply"};
  std::set<std::string> names;
  for (const Path& folder : {expected, actual}) {
    for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
  }
  const size_t ignored =
      std::erase_if(names, [&](const std::string& name) { return rules.ignores(within / name); });
  if (names.empty() && ignored > 0 && within.empty()) return {Likeness::unknown, "all of it is ignored"};
  Comparison all;
  for (const std::string& name : names) {
    Comparison one = compare_at(expected / name, actual / name, rules, within / name);
    if (one.differences.empty() && one.result >= Likeness::unknown) one.differences = {one.detail};
    for (std::string& difference : one.differences) difference = fmt::format("{}: {}", name, difference);
    one.detail = fmt::format("{}: {}", name, one.detail);
    all.merge(std::move(one));
    if (all.differences.size() == most_differences) break;
  }
  return all;
}

}  // namespace

std::optional<Contents> try_read(const Path& file) {
  try {
    const Format format = format_of(file);
    return format != nullptr ? std::optional(format(file)) : std::nullopt;
  } catch (const SystemError&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Comparison::merge(Comparison other) {
  for (std::string& difference : other.differences) {
    if (differences.size() < most_differences) differences.push_back(std::move(difference));
  }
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
        return fnmatch(glob.c_str(), name.c_str(), 0) == 0 ||
               fnmatch((glob + R"(\[*\])").c_str(), name.c_str(), 0) == 0;
      }))
    return true;
  const auto is_edge = [&](size_t at) {
    return at >= name.size() || std::string_view("./[]@").find(name[at]) != std::string_view::npos;
  };
  for (size_t first = 0; !ignore.empty() && first < name.size(); ++first) {
    for (size_t end = first + 1; (first == 0 || is_edge(first - 1)) && end <= name.size(); ++end) {
      const std::string part = is_edge(end) ? name.substr(first, end - first) : "";
      if (!part.empty() && std::any_of(ignore.begin(), ignore.end(), [&](const std::string& glob) {
            return glob == part || fnmatch(glob.c_str(), part.c_str(), 0) == 0;
          }))
        return true;
    }
  }
  return false;
}

void check_readable(const Path& path, const CompareRules& rules) {
  std::error_code error;
  if (!fs::exists(path, error)) throw InputError(path.native() + " does not exist");
  for (const Path& file :
       fs::is_regular_file(path, error) ? std::vector{path} : files_below(fs::canonical(path))) {
    try {
      if (file != path && rules.ignores(file.lexically_relative(fs::canonical(path)))) continue;
      if (const Format format = format_of(file)) format(file);
    } catch (const ForeignFormat&) {
      continue;
    } catch (const Error& damage) {
      throw InputError(fmt::format("cannot read {}: {}", file.native(), damage.what()));
    }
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
  try {
    return compare_at(expected, actual, rules, {});
  } catch (const std::runtime_error& error) {
    return {Likeness::unknown, error.what()};
  }
}

}  // namespace derail
