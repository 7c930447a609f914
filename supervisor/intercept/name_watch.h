// Tells which names in its own folders a job has had to do with. Whether any other file is there cannot have
// had a bearing on the run.
#pragma once

#include "derail/core/history.h"
#include "derail/supervisor/intercept/decode.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

class NameWatch {
 public:
  explicit NameWatch(const Workspace& workspace) : workspace_(workspace) {}

  void on_call(const DecodedCall& call);

  // Nothing if there were too many, or if the job has used a way that cannot be watched.
  const std::optional<NamesSeen>& names() const { return names_; }

 private:
  void add(std::set<std::string>& names, const Path& path) const;
  void look_up(NamesSeen& names, const TraceePath& path) const;
  bool overwrites(NamesSeen& names, const DecodedCall& call) const;

  const Workspace& workspace_;
  std::optional<NamesSeen> names_ = NamesSeen();
};

}  // namespace derail
