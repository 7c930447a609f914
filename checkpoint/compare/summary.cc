// Says in one line where among the tensors of a file the differences lie.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "derail/checkpoint/compare/values.h"
#include "derail/core/text.h"

namespace derail {
namespace {

constexpr size_t most_groups = 6;
constexpr const char* separators = "./[";

using Group = std::vector<const ComparedValue*>;

size_t count_differing(const Group& group) {
  return std::count_if(group.begin(), group.end(),
                       [](const ComparedValue* value) { return value->likeness == Likeness::different; });
}

// The longest run of whole parts that the names of all those that differ begin with.
std::string common_parent(const Group& group) {
  std::optional<std::string> common;
  for (const ComparedValue* value : group) {
    if (value->likeness != Likeness::different) continue;
    if (!common) common = value->name;
    common->erase(std::mismatch(common->begin(), common->end(), value->name.begin(), value->name.end()).first,
                  common->end());
  }
  const size_t end = common.value_or("").find_last_of(separators);
  return end == std::string::npos ? "" : common.value_or("").substr(0, end);
}

std::string describe(const std::string& name, Group group) {
  const size_t differing = count_differing(group);
  if (differing == 0)
    return group.size() == 1 ? group[0]->name + " is equal"
                             : fmt::format("all {} {} tensors are equal", group.size(), name);
  if (group.size() == 1) return group[0]->name + " differs";
  const std::string parent = std::max(name, common_parent(group));
  std::erase_if(group, [&](const ComparedValue* value) {
    return !value->name.starts_with(parent) ||
           (value->name != parent &&
            std::string_view(separators).find(value->name[parent.size()]) == std::string_view::npos);
  });
  return fmt::format("{}{} under {} differ{}", differing,
                     differing < group.size() ? fmt::format(" of {}", group.size()) : "", parent,
                     differing == 1 ? "s" : "");
}

}  // namespace

std::string summarize_tensors(const std::vector<ComparedValue>& values) {
  Group all;
  std::map<std::string, Group> groups;
  for (const ComparedValue& value : values) {
    if (!value.is_array) continue;
    all.push_back(&value);
    groups[value.name.substr(0, value.name.find_first_of(separators, 1))].push_back(&value);
  }
  const size_t differing = count_differing(all);
  if (differing == 0 || all.size() < 2) return "";
  if (groups.size() > most_groups || groups.size() == all.size())
    return fmt::format("{} of {} tensors differ{}", differing, all.size(), differing == 1 ? "s" : "");
  std::vector<std::string> parts;
  for (const bool is_equal : {true, false}) {
    for (const auto& [name, group] : groups) {
      if ((count_differing(group) == 0) == is_equal) parts.push_back(describe(name, group));
    }
  }
  return join(parts, "; ");
}

}  // namespace derail
