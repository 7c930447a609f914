#include "derail/supervisor/sandbox/node_files.h"

#include <algorithm>

#include "derail/checkpoint/formats/bytes.h"
#include "derail/checkpoint/storage/storage_model.h"
#include "derail/core/error.h"
#include "derail/core/ranges.h"
#include "derail/core/storage_paths.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

// As copies, since the checkpoints may be on another file system. A folder that the user has made stays.
void move_tree(const Path& from, const Path& to, const Workspace& workspace) {
  fs::create_directories(to.parent_path());
  const bool is_link = fs::is_symlink(from);
  const fs::file_time_type modified = is_link ? fs::file_time_type() : fs::last_write_time(from);
  if (!is_link && fs::is_directory(from)) {
    fs::create_directory(to);
    for (const Path& entry : std::vector<Path>(fs::directory_iterator(from), {}))
      move_tree(entry, to / entry.filename(), workspace);
  } else {
    fs::copy(from, to, fs::copy_options::copy_symlinks);
  }
  if (!is_link) fs::last_write_time(to, modified);
  if (!contains(workspace.first_folders(), from)) fs::remove(from);
}

}  // namespace

void move_node_files(const Job& job, const Workspace& workspace,
                     const std::function<std::optional<int>(int node, int nodes)>& destination) {
  if (!storage_model(job.storage.kind).rules().is_node_local) throw Error("that needs `storage: node-local`");
  const Path& folder = workspace.folder();
  int nodes = std::max(2, job.storage.node_of(static_cast<int>(tasks_of(job).size()) - 1) + 1);
  for (const int node : nodes_with_files(folder)) nodes = std::max(nodes, node + 1);
  const Path aside = workspace.root() / "moving";
  std::vector<Path> targets;
  for (int node = 0; node < nodes; ++node) {
    const std::optional<int> to = destination(node, nodes);
    for (const std::string& place : job.checkpoints) {
      for (const Path& entry : workspace.matches(place, path_on_node("/", node, folder))) {
        if (to == node || is_s3_url(place) || !is_present(entry) ||
            !workspace.owns(real_path(entry.parent_path()) / entry.filename()))
          continue;
        move_tree(entry, aside / std::to_string(targets.size()), workspace);
        targets.push_back(to ? path_on_node(without_node(entry, folder), *to, folder) : Path());
      }
    }
  }
  for (size_t index = 0; index < targets.size(); ++index) {
    if (!targets[index].empty()) move_tree(aside / std::to_string(index), targets[index], workspace);
  }
  remove_tree(aside);
}

std::set<Path> gather_node_files(const Workspace& workspace) {
  std::set<Path> clashes;
  for (const int node : nodes_with_files(workspace.folder())) {
    for (const Path& file : files_below(path_on_node("/", node, workspace.folder()))) {
      const Path own = without_node(normalized(file), workspace.folder());
      std::error_code error;
      if (fs::is_regular_file(own, error) &&
          formats::first_difference(formats::Bytes::of_file(own), formats::Bytes::of_file(file)))
        clashes.insert(own);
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
  return clashes;
}

}  // namespace derail
