#include "derail/scenarios/learn/unread_saves.h"

#include <algorithm>

namespace derail {

UnreadSave find_unread_save(const Observation& first, const std::set<std::string>& restored_files) {
  const SaveLayout layout = learn_layout(first.history, restored_files);
  if (layout.largest_files.empty() || layout.is_in_place) return {};
  const FileTrace trace = trace_files(first.history, StepIndex(first.history), layout.final_shapes);
  std::map<std::string, std::vector<const FileVersion*>> by_key;
  for (const FileVersion& file : trace.versions) by_key[layout.key_of(file.name)].push_back(&file);
  const std::vector<const FileVersion*> saves = by_key[*layout.largest_files.begin()];
  if (saves.empty()) return {};
  const uint64_t usual = saves.back()->bytes;
  for (const auto& entry : by_key) {
    const std::string& key = entry.first;
    const std::vector<const FileVersion*>& files = entry.second;
    const uint64_t bytes = files.back()->bytes;
    if (layout.restored.contains(key) || files.size() < 2 || 5 * bytes < 4 * usual || 4 * bytes > 5 * usual ||
        files.back()->caller != saves.back()->caller)
      continue;
    const FileVersion& before_last = *files[files.size() - 2];
    const bool outlasts_the_saves = before_last.first_event > saves.back()->first_event;
    if (!outlasts_the_saves && (files.size() + 1 < 2 * saves.size() || files.size() <= saves.size() + 1 ||
                                files.back()->first_event < saves.back()->first_event))
      continue;
    // One that no save follows at once.
    const auto is_alone = [&](size_t index) {
      return std::ranges::none_of(saves, [&](const FileVersion* save) {
        return save->first_event > files[index - 1]->first_event &&
               save->first_event < files[index]->first_event;
      });
    };
    size_t index = files.size() - 1;
    while (index > 1 && (index + 1 == files.size() || !is_alone(index))) --index;
    const std::vector<FileOperation> operations = first.journal().operations;
    const auto end = std::partition_point(
        operations.begin(), operations.end(),
        [&](const FileOperation& one) { return one.events <= files[index]->last_event; });
    return {files[index]->name, static_cast<size_t>(end - operations.begin())};
  }
  return {};
}

}  // namespace derail
