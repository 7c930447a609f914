#include "derail/supervisor/sandbox/node_files.h"

#include <algorithm>

#include "derail/checkpoint/storage/storage_model.h"
#include "derail/core/error.h"
#include "derail/core/storage_paths.h"

namespace derail {
namespace fs = std::filesystem;

void move_node_files(const Job& job, const Workspace& workspace,
                     const std::function<std::optional<int>(int node, int nodes)>& destination) {
  if (!storage_model(job.storage.kind).rules().is_node_local) throw Error("that needs `storage: node-local`");
  const Path& folder = workspace.folder();
  int nodes = std::max(2, job.storage.node_of(static_cast<int>(tasks_of(job).size()) - 1) + 1);
  for (const int node : nodes_with_files(folder)) nodes = std::max(nodes, node + 1);
  const auto move = [](const Path& from, const Path& to) {
    fs::create_directories(to.parent_path());
    checked(rename(from.c_str(), to.c_str()), "move", from.native());
  };
  const Path aside = workspace.root() / "moving";
  std::vector<Path> targets;
  for (int node = 0; node < nodes; ++node) {
    const std::optional<int> to = destination(node, nodes);
    for (const std::string& place : job.checkpoints) {
      for (const Path& entry : workspace.matches(place, path_on_node("/", node, folder))) {
        if (to == node || is_s3_url(place) || !is_present(entry) ||
            !workspace.owns(real_path(entry.parent_path()) / entry.filename()))
          continue;
        move(entry, aside / std::to_string(targets.size()));
        targets.push_back(to ? path_on_node(without_node(entry, folder), *to, folder) : Path());
      }
    }
  }
  for (size_t index = 0; index < targets.size(); ++index) {
    if (!targets[index].empty()) move(aside / std::to_string(index), targets[index]);
  }
  remove_tree(aside);
  for (const Path& first : workspace.first_folders()) fs::create_directories(first);
}

void gather_node_files(const Workspace& workspace) {
  for (const int node : nodes_with_files(workspace.folder())) {
    for (const Path& file : files_below(path_on_node("/", node, workspace.folder()))) {
      const Path own = without_node(normalized(file), workspace.folder());
      std::error_code error;
      const fs::file_time_type modified = fs::last_write_time(file);
      if (fs::last_write_time(own, error) >= modified ||
          !workspace.owns(real_path(own.parent_path()) / own.filename()))
        continue;
      fs::create_directories(own.parent_path(), error);
      fs::remove(own, error);
      fs::copy_file(file, own, error);
      fs::last_write_time(own, modified, error);
    }
  }
}

}  // namespace derail
