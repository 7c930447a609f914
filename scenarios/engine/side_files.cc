#include "derail/scenarios/engine/side_files.h"

#include "derail/scenarios/engine/outputs.h"

namespace derail {

void SideFiles::follow(const FileCalled& call) {
  all_.follow(call);
  appended_.follow(call);
}

bool SideFiles::counts(const std::string& name, const std::set<std::string>& used) const {
  for (Path path = name; path.has_relative_path(); path = path.parent_path()) {
    if (used.contains(normalizer_.glob_of({.path = path}))) return true;
  }
  return is_compared(name, job_);
}

std::optional<SideState> SideFiles::state(const std::set<std::string>& used) const {
  SideState state{all_.entries()};
  // A warm start has made its libraries' temporary files and caches ahead.
  std::erase_if(state.entries, [](const std::string& glob) { return glob.starts_with('$'); });
  std::map<std::string, SaveTracker::File> files = all_.written_beside_saves();
  for (const auto& [name, added] : appended_.written_beside_saves()) {
    if (const auto [file, is_new] = files.emplace(name, added); !is_new) file->second.digest += added.digest;
  }
  for (const auto& [name, file] : files) {
    if (!file.is_link && !counts(name, used)) continue;
    if (file.is_opaque) return std::nullopt;
    state.written.emplace(normalizer_.glob_of({.path = name}), file.digest);
  }
  return state;
}

}  // namespace derail
