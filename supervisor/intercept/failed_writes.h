// Knows which files a refused write has left incomplete, until the job makes up for it.
#pragma once

#include <set>

#include "derail/supervisor/intercept/call_log.h"
#include "derail/supervisor/intercept/journal_recorder.h"

namespace derail {

class FailedWrites {
 public:
  // These are for a thread that is stopped at the call.
  void on_refused(const DecodedCall& call, const PlannedCall& planned);
  void on_let_through(const DecodedCall& call, const PlannedCall& planned);

  void on_refused(const FileOperation& request);  // To a bucket, where nothing is left incomplete.
  void on_data_lost(NodeId node) { incomplete_[node] = ""; }
  void on_truncated(NodeId file) { incomplete_.erase(file); }

  // What is wrong with the outputs and the checkpoints, if a call has been refused since the last time.
  std::optional<LeftUnwritten> take_summary(const JournalRecorder& files, const CallLog& calls);

 private:
  std::map<NodeId, std::string> incomplete_;  // Each with how the write began.
  std::set<NodeId> refused_;                  // Those that could not be renamed into place.
  std::set<std::string> refused_names_;       // Of checkpoints, without their folders and numbers.
  std::set<std::string> refused_bytes_;       // How the writes to those began.
  std::string saved_elsewhere_;
  bool has_refused_ = false;
  bool has_refused_a_save_ = false;
};

}  // namespace derail
