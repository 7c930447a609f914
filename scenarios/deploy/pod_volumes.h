// Where a container's folders are on this machine, and which of them outlast its pod.
//
// The folder with the code becomes the job's. Each other mount gets a folder of its own, so that the path
// from which the job resumes tells its volume. Where two places have to share a folder, both are recorded.
#pragma once

#include <set>

#include "derail/scenarios/spec/field.h"
#include "derail/supervisor/job/job.h"

namespace derail {

class PodVolumes {
 public:
  explicit PodVolumes(Path source) : source_(std::move(source)) {}

  void read_volumes(const Field& pod);
  void read_container(const Field& container);

  // Takes note of a `cd` and of scripts in a word of the command. Call it for each before the next.
  void find_code_in(const std::string& word);
  std::string with_local_paths(std::string text);

  void add_places(Deployment& deployment) const;
  std::string describe_changes() const;

 private:
  bool lasts(const Path& in_container) const;
  std::optional<Path> local_path_of(const Path& in_container);

  Path source_;
  bool has_a_pod_ = false;
  std::set<std::string> volumes_of_the_pod_;  // By name: those that end with it, or take no saves.
  std::map<Path, bool> mounts_;               // Whether each outlasts the pod.
  std::optional<Path> working_folder_;
  std::set<Path> code_folders_;
  std::set<std::pair<Path, bool>> places_;  // In the job's folder, and whether each lasts.
  std::map<Path, Path> changes_;
};

}  // namespace derail
