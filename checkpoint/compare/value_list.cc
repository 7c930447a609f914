#include "derail/checkpoint/compare/value_list.h"

#include <algorithm>
#include <cmath>

#include "derail/checkpoint/compare/leaf_diff.h"

namespace derail {
namespace {

constexpr size_t most_renamed = 100;

bool is_number(ValueKind kind) { return kind == ValueKind::real || kind == ValueKind::integer; }

// "a.b[3][4]" becomes "a.b".
std::string list_of(std::string name) {
  while (name.ends_with(']') && name.find('[') != std::string::npos) name.resize(name.rfind('['));
  return name;
}

}  // namespace

void ValueList::add(ComparedValue leaf, const formats::Value* alone) {
  if (!is_number(leaf.kind) || !leaf.name.ends_with(']')) {
    if (alone != nullptr && leaf.kind >= ValueKind::real && !leaf.name.ends_with(']'))
      alone_.emplace_back(values_.size(), alone);
    return values_.push_back(std::move(leaf));
  }
  const auto [entry, is_new] = lists_.try_emplace(list_of(leaf.name), values_.size());
  if (is_new) return values_.push_back(std::move(leaf));
  ComparedValue& list = values_[entry->second];
  const bool has_reals =
      leaf.kind == ValueKind::real || list.kind == ValueKind::real || list.kind == ValueKind::tensor;
  list.length = list.name == entry->first ? list.length + 1 : 2;
  list.name = entry->first;
  list.kind = has_reals ? ValueKind::tensor : ValueKind::bits;
  if (!has_reals) list.number = std::max(std::abs(list.number), std::abs(leaf.number));
  if (leaf.likeness > list.likeness) list.detail = leaf.detail;
  list.likeness = std::max(list.likeness, leaf.likeness);
  list.distance = std::max(list.distance, leaf.distance);
  list.is_resized = list.is_resized || leaf.is_resized;
  if (list.is_resized && !list.is_absent) list.detail = list.name + " has another length";
}

// A value whose key is a path, say, goes missing and turns up under another key.
void ValueList::pair_renamed_values() {
  if (alone_.size() > most_renamed) return;
  for (const auto& missing : alone_) {
    ComparedValue& gone = values_[missing.first];
    const auto extra = std::find_if(alone_.begin(), alone_.end(), [&](const auto& other) {
      return values_[other.first].is_extra && values_[other.first].is_resized &&
             compare_leaves("", *missing.second, *other.second, 0).likeness == Likeness::identical;
    });
    if (gone.is_extra || extra == alone_.end()) continue;
    for (ComparedValue* value : {&gone, &values_[extra->first]}) {
      value->kind = ValueKind::text;
      value->is_resized = false;
    }
  }
}

std::vector<ComparedValue> ValueList::take() {
  pair_renamed_values();
  return std::move(values_);
}

}  // namespace derail
