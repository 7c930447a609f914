#include "derail/checkpoint/compare/values.h"

#include <fmt/format.h>

#include "derail/checkpoint/compare/folder_diff.h"
#include "derail/checkpoint/formats/document.h"

namespace derail {

std::vector<ComparedValue> compare_each_value(const Path& expected, const Path& actual,
                                              const CompareRules& rules) {
  std::vector<ComparedValue> all;
  compare_folders(expected, actual, {rules, true}, [&](const Path& within, FileDifference difference) {
    if (within.empty() && difference.values.empty() && !is_present(expected))
      difference.values = {{"", ValueKind::bytes, difference.whole.result, false, difference.whole.detail}};
    for (ComparedValue& value : difference.values) {
      if (value.name.empty()) value.name = within;
      if (!within.empty()) value.detail = fmt::format("{}: {}", within.native(), value.detail);
      all.push_back(std::move(value));
    }
  });
  return all;
}

std::vector<Path> parts_of(const Path& file) {
  std::vector<Path> parts;
  try {
    const auto names = std::filesystem::is_regular_file(file) ? formats::list_parts(file) : std::nullopt;
    for (const std::string& name : names.value_or(std::vector<std::string>()))
      parts.push_back(file.parent_path() / name);
  } catch (const std::runtime_error&) {
    return {};  // Its comparison will say why it cannot be read.
  }
  return parts;
}

std::string glob_for_value(const std::string& name) {
  std::string glob;
  for (size_t at = 0; at < name.size(); ++at) {
    const size_t end = name[at] == '[' ? name.find_first_not_of("0123456789", at + 1) : std::string::npos;
    const bool is_index = end != std::string::npos && name[end] == ']';
    glob += is_index ? R"(\[*\])" : literal_glob({&name[at], 1});
    if (is_index) at = end;
  }
  return glob;
}

}  // namespace derail
