// The private place in which a job runs, once or several times at the same paths.
//
//   ROOT/job/NAME   the job's folder      ROOT/source    the real source, read-only where possible
//   ROOT/tmp        its TMPDIR            ROOT/kept      outputs of earlier runs
//
// Invariant: the user's files at the checkpoints' and outputs' paths are never changed. With a mount
// namespace the job's folder is laid over the source, so that absolute paths lead into the copy. Otherwise
// Landlock forbids writes to the source. With neither, a job is refused if there is something to lose.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "derail/supervisor/job/job.h"
#include "derail/supervisor/sandbox/cleanup_process.h"

namespace derail {

// Throws an InputError if this machine cannot run the job safely. Changes nothing.
void check_workspace(const Job& job);
void check_storage(const Job& job);  // The part of that which is about buckets and `storage`.

// Throws an InputError if `path` cannot be one of the job's checkpoints or outputs.
void check_owned_path(const Path& source, const std::string& path);

// For a program that makes several workspaces: what a job has made in an earlier one is then still the job's.
void mark_program_start();

class Workspace {
 public:
  // `unwanted` is a folder that is not to be copied should it lie in the source: the report's.
  explicit Workspace(const Job& job, const Path& unwanted = {});
  Workspace(const Workspace&) = delete;  // Its clean-up refers to it.

  // For another node, which sees the same folder. There it only gets a root of its own, for its sockets.
  struct Share {
    Path root;
    int protection = 0;
  };
  Share share() const { return {root_, static_cast<int>(protection_.value_or(Protection::none))}; }
  Workspace(const Job& job, const Share& share);

  // Throws away what the last run left, and makes the folder afresh. Call it before each run.
  void reset();

  const Path& root() const { return own_root_->path(); }
  const Path& folder() const { return folder_; }
  Path temporary_folder() const { return in_place() ? Path() : root_ / "tmp"; }
  int lifeline() const { return own_root_->lifeline(); }
  bool has_private_network() const { return private_network_; }
  bool has_buckets() const { return !buckets_.empty(); }

  // The checkpoints and outputs that are empty folders from the start, as a mount point is.
  const std::vector<Path>& first_folders() const { return first_folders_; }

  // Where a path from the scenario file is to be found.
  Path resolve(const std::string& path) const;
  std::vector<Path> resolve_all(const std::vector<std::string>& paths) const;

  // A pattern, also that of "{newest:GLOB}", gives what it matches now. With `snapshot`, it is looked for in
  // that folder, which holds files under their absolute paths.
  std::vector<Path> matches(const std::string& path, const Path& snapshot = "/") const;
  std::vector<Path> matches(const std::vector<std::string>& paths) const;

  // The same for reading what the job has left. Its links into the source are first turned to where they led
  // for the job, which is into the copy.
  Path output(const std::string& path) const;

  // A path that the job has reached through the source's name, under the name of the copy.
  Path path_in_copy(Path path) const;

  // All that the job could mean by its own files, apart from those in its TMPDIR.
  std::vector<Path> places() const;

  // A folder that outlasts every `reset`, and that all slots share.
  Path store() const { return root_ / "kept"; }

  // Gives the calling process a place of its own at the same paths, so that runs can go side by side. It
  // needs a mount namespace, and a job without outside paths.
  bool has_slots() const;
  void enter_slot(int slot);

  // From now on, slots and supervisors join that process's user namespace. 0 turns this off.
  void share_user_namespace_of(pid_t process) { user_namespace_owner_ = process; }

  // Saves outputs from the next `reset`, and returns the snapshot that holds them.
  Path keep(const std::vector<std::string>& paths);

  // On the wall clock. What is older was not made by the job.
  int64_t created() const { return created_; }
  bool owns(const Path& path) const;
  // For the confined supervisor: mounts a private copy over a file, if it can.
  bool cover_with_copy(const Path& file) const;

  // For the supervisor's process, before it starts anything, and then for each task before its program.
  void confine_supervisor();
  void confine_task() const;

  // What the user should know about this folder and the last run in it.
  std::vector<Limitation> limitations() const;

 private:
  enum class Protection { none, mounts, landlock };

  bool in_place() const { return source_.empty(); }
  void note_inside(const Path& place);
  Path relative_path_of(const std::string& path) const;
  void set_root(const Path& root);
  bool has_mounts() const;
  void clear_outside_paths() const;
  void choose_protection(bool has_links);

  Path source_;
  Path root_;
  Path folder_;
  bool private_network_;
  bool is_shared_ = true;  // With other nodes.
  std::set<std::string> buckets_;
  std::vector<Path> first_folders_;
  std::vector<Path> inside_;                    // Owned paths, relative to the source.
  std::vector<Path> users_files_;               // Where those really are, if the user has something there.
  std::vector<Path> absent_at_start_;           // And those where the user has nothing.
  std::vector<std::pair<Path, bool>> outside_;  // Other owned paths, and whether each was an empty folder.
  std::vector<ScopedFd> claims_;                // Keep other runs of derail off those.
  std::vector<std::string> mount_points_;       // Of a pod.
  Path unwanted_;
  std::optional<Protection> protection_;
  bool has_unprotected_links_ = false;
  bool over_budget_ = false;
  mutable std::optional<bool> has_mounts_;
  int kept_ = 0;
  mutable int copies_ = 0;
  int64_t created_;
  pid_t user_namespace_owner_ = 0;
  ScopedFd write_rules_;
  std::unique_ptr<PrivateFolder> own_root_;  // Last, since its clean-up reads the others.
};

}  // namespace derail
