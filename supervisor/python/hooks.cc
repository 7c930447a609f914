#include "derail/supervisor/python/hooks.h"

#include <unistd.h>

#include "derail/core/text.h"
#include "state_watcher.inc"
#include "warm_hooks.inc"

namespace derail {
namespace {

constexpr const char* path_variable = "PYTHONPATH";

}  // namespace

void write_hook(Hook hook, const Path& folder, const std::set<Path>& changing) {
  std::filesystem::create_directories(folder);
  std::string paths;
  for (const Path& path : changing) paths += path.native() + '/' + '\0';
  write_file(folder / "changing", paths);
  write_file(folder / "sitecustomize.py", sitecustomize_source);
  write_file(folder / "_derail_hook.py", hook == Hook::record ? record_source : serve_source);
  if (hook == Hook::record) return;
  write_file(folder / "derail_become.py", derail_become_source);
  write_file(folder / "derail_hide.py", derail_hide_source);
  write_file(folder / "derail_preload.py", derail_preload_source);
}

// Trials side by side may get here together.
void install_state_watcher(const Path& folder) {
  if (is_present(folder)) return;
  const Path staging = folder.native() + "." + std::to_string(getpid());
  std::filesystem::create_directories(staging / "derail_state");
  write_file(staging / "sitecustomize.py", sitecustomize_source);
  for (const auto& [name, text] : state_watcher_files) write_file(staging / "derail_state" / name, text);
  std::error_code is_there;
  std::filesystem::rename(staging, folder, is_there);
  remove_tree(staging);
}

void add_hook(const Path& folder, Environment& environment) {
  std::string& path = environment[path_variable];
  path = folder.native() + (path.empty() ? "" : ":") + path;
}

void remove_hook(const Path& folder, Environment& environment) {
  std::vector<std::string> others;
  for (const std::string_view entry : split(environment[path_variable], ':')) {
    if (entry != folder.native()) others.emplace_back(entry);
  }
  environment[path_variable] = join(others, ":");
  if (others.empty()) environment.erase(path_variable);
}

}  // namespace derail
