#include "derail/scenarios/analysis/file_purpose.h"

#include <algorithm>

namespace derail {
namespace {

using Action = TracedCall::Action;

bool has_shape(const std::set<std::string>& keys, const std::string& shape) {
  const auto next = keys.lower_bound(shape + "|");
  return keys.contains(shape) || (next != keys.end() && next->starts_with(shape + "|"));
}

FilePurpose by_clean_run(const std::string& shape, const RunAnalysis& analysis) {
  const SaveLayout& layout = *analysis.layout;
  if (has_shape(layout.members, shape) || has_shape(layout.restored, shape)) return FilePurpose::save;
  if (layout.final_shapes.contains(shape))
    return layout.restored.empty() ? FilePurpose::unknown : FilePurpose::other;
  const bool are_named_alike = std::ranges::any_of(analysis.files.versions, [&](const FileVersion& one) {
    return has_shape(layout.members, PathShape(one.name).shape);
  });
  return are_named_alike ? FilePurpose::temporary : FilePurpose::unknown;
}

// By what became of the other files of that shape.
FilePurpose by_same_run(const std::string& shape, const RunAnalysis& analysis) {
  std::map<int, int> written_at;  // The count of steps, by version.
  std::set<int> begun_at;
  bool was_renamed = false;
  bool was_renamed_later = false;
  bool was_removed = false;
  for (const TracedCall& traced : analysis.files.calls) {
    for (const int version : traced.versions) {
      if (PathShape(analysis.files.versions[version].first_name).shape != shape) continue;
      if (traced.action == Action::begin) begun_at.insert(traced.steps);
      if (traced.action == Action::begin || traced.action == Action::write)
        written_at[version] = traced.steps;
      was_removed = was_removed || traced.call->op == FileOp::remove;
      if (traced.call->op != FileOp::rename || PathShape(traced.call->destination).shape == shape) continue;
      was_renamed = true;
      was_renamed_later = was_renamed_later || traced.steps != written_at[version];
    }
  }
  if (was_renamed)
    return begun_at.size() > 1 && !was_renamed_later ? FilePurpose::temporary : FilePurpose::unknown;
  const auto left = std::ranges::count_if(
      written_at, [&](const auto& one) { return !analysis.files.versions[one.first].path.empty(); });
  const bool is_kept = written_at.size() > 1 && (!was_removed || left > 1);
  return is_kept && has_shape(analysis.layout->members, shape) ? FilePurpose::save : FilePurpose::unknown;
}

}  // namespace

FilePurpose purpose_of(const std::string& path, const RunAnalysis& analysis, const Runs& runs) {
  const std::string shape = PathShape(path).shape;
  if (runs.layout || (runs.baseline && !runs.baseline->all<FileCalled>().empty()))
    return by_clean_run(shape, analysis);
  const bool was_renamed_here = std::ranges::any_of(analysis.files.versions, [&](const FileVersion& one) {
    return one.path == path && (one.first_name != path || one.is_moved_in);
  });
  return was_renamed_here ? FilePurpose::save : by_same_run(shape, analysis);
}

}  // namespace derail
