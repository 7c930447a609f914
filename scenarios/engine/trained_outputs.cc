#include "derail/scenarios/engine/trained_outputs.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "derail/checkpoint/compare/lines.h"
#include "derail/checkpoint/compare/values.h"
#include "derail/scenarios/analysis/counts.h"
#include "derail/scenarios/engine/outputs.h"

namespace derail {
namespace {

constexpr size_t shortest_weights = 4;  // Settings have short lists too, such as Adam's betas.
constexpr size_t longest_label = 30;
constexpr size_t most_summary_values = 20;

// `weights` are the lengths of the other files' tensors. Beside those, a single number may as well be a
// setting.
bool may_hold_state(const Path& place, const std::vector<ComparedValue>& values,
                    const std::set<size_t>& weights) {
  return std::ranges::any_of(values, [&](const ComparedValue& value) {
    switch (value.kind) {
      case ValueKind::tensor:
        return value.is_array || value.length >= shortest_weights || weights.contains(value.length);
      case ValueKind::bits:  // Such as predicted labels, unlike the sizes of a few layers.
        return value.is_array || value.length > most_summary_values;
      case ValueKind::real:
        return weights.empty() || value.is_array;
      case ValueKind::integer:
        return weights.empty() && std::abs(value.number) > largest_count;
      case ValueKind::text:  // It may be a digest.
        return (weights.empty() || values.size() <= most_summary_values) && value.length > longest_label;
      case ValueKind::lines:
        return !has_only_counts(read_text_file(value.name.empty() ? place : place / value.name).value_or(""));
      case ValueKind::bytes:
        break;
    }
    return true;
  });
}

}  // namespace

void mark_outputs_without_state(const Workspace& workspace, const CompareRules& rules, const Path& expected,
                                std::vector<Compared>& outputs) {
  std::vector<std::vector<ComparedValue>> all;
  all.reserve(outputs.size());
  for (const Compared& output : outputs) {
    const Path place = output_in(workspace, expected, output.path);
    all.push_back(compare_each_value(place, place, rules.for_file(output.path)));
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    std::set<size_t> weights;
    for (size_t other = 0; other < outputs.size(); ++other) {
      if (other == index || outputs[other].scope != Compared::Scope::state) continue;
      for (const ComparedValue& value : all[other]) {
        if (value.may_hold_weights()) weights.insert(value.length);
      }
    }
    outputs[index].lacks_training_state =
        !may_hold_state(output_in(workspace, expected, outputs[index].path), all[index], weights);
  }
}

}  // namespace derail
