// Tells which of some files a job never looks at: it neither opens them nor asks for their size or times.
// What is in such a file cannot have had any bearing on the run.
#pragma once

#include <map>
#include <set>

#include "derail/core/files.h"
#include "derail/core/history.h"
#include "derail/supervisor/intercept/decode.h"
#include "derail/supervisor/intercept/name_watch.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

class FileAccessWatch {
 public:
  FileAccessWatch(const std::vector<Path>& files, const Workspace& workspace);

  const Filter& filter() const { return filter_; }
  void on_call(const DecodedCall& call);

  // derail itself looks at the `outputs`.
  FilesIgnored summary(const std::vector<Path>& outputs);

 private:
  void note(const Path& path, bool is_opened);
  bool is_in_folder(const Path& spelling) const;
  void note_missing(const Path& spelling);
  void note_open(const Path& path, uint64_t flags);

  const Workspace& workspace_;
  Filter filter_;
  std::set<std::string> missing_;  // What it looked for in its folder, and found absent or empty.
  NameWatch names_;
  bool sees_all_ = true;
  std::multimap<std::pair<dev_t, ino_t>, Path> unseen_;  // By inode, so that links and renames do not matter.
  std::multimap<std::pair<dev_t, ino_t>, Path> unopened_;
  std::vector<std::string> opened_;
  // Before any look, so that later ones see only what the job has written.
  std::vector<std::string> emptied_;
};

}  // namespace derail
