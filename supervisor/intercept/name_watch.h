// Tells which names in its own folders a job has had to do with. Whether any other file is there cannot have
// had a bearing on the run.
#pragma once

#include <map>

#include "derail/core/history.h"
#include "derail/supervisor/intercept/decode.h"
#include "derail/supervisor/sandbox/workspace.h"
#include "derail/supervisor/stack/python_frames.h"

namespace derail {

class NameWatch {
 public:
  explicit NameWatch(const Workspace& workspace) : workspace_(workspace) {}

  void on_call(const DecodedCall& call);

  // Nothing if there were too many, or if the job has used a way that cannot be watched.
  std::optional<NamesSeen> names();

 private:
  // A thread that has listed a folder, and since then has only gone through it and removed entries. If the
  // folder goes next, and by code that is known to remove whatever it finds, no name was of interest.
  struct Sweep {
    Path folder;
    NamesSeen names;
  };

  bool removes_whatever_it_finds(pid_t thread);
  bool follow_sweep(const DecodedCall& call);
  void count_as_seen(pid_t thread);
  void note(NamesSeen& names, const DecodedCall& call);
  std::optional<Path> name_of(const Path& path) const;
  void add(std::set<std::string>& names, const Path& path) const;
  void look_up(NamesSeen& names, const TraceePath& path);
  bool overwrites(NamesSeen& names, const DecodedCall& call);
  void add_with_folders(NamesSeen& names, const Path& path) const;

  const Workspace& workspace_;
  NamesSeen names_;
  bool knows_all_ = true;
  PythonFrames python_frames_;
  std::map<pid_t, Sweep> sweeps_;  // By thread.
};

}  // namespace derail
