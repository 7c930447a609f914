// Puts the file calls that the analysis needs into the history, and tells logs from checkpoints by how they
// are written.
#pragma once

#include <map>
#include <set>

#include "derail/checkpoint/storage/journal.h"
#include "derail/supervisor/job/run_options.h"
#include "derail/supervisor/loop/recorder.h"

namespace derail {

class CallLog {
 public:
  CallLog(Recorder& recorder, const Journal& journal, const RunOptions& options)
      : recorder_(recorder), journal_(journal), options_(options) {}

  void note_opened(NodeId node) { opened_.insert(node); }
  // After an open that allows reading as well as writing.
  void note_readable(const FileCall& open);
  void note_step() { ++steps_; }
  // The client will send that request again, which then begins no further save.
  void note_lost_reply(const FileCall& request) { unanswered_.insert(request.caller() + describe(request)); }
  // Of each file only the first read in an attempt is kept. False if the call was left out.
  bool add(const FileOperation& operation, bool is_torn, const std::string& source = "");
  void end_attempt();

  // Whether the file has been appended to in three different steps, as a log is.
  bool is_log(NodeId node) const;
  // Whether it was last written before the first step, of a job that has reported some.
  bool is_from_start_up(NodeId node) const;
  size_t most_changes_in_an_attempt() const { return most_changes_; }

 private:
  struct Appends {
    int64_t last_step = -1;
    int steps = 0;
  };

  FileCalled event_of(const FileOperation& operation, bool is_torn, const std::string& source);
  void pass_on_side_call(const FileOperation& operation);

  Recorder& recorder_;
  const Journal& journal_;
  const RunOptions& options_;
  std::set<NodeId> changed_;
  std::set<std::string> read_aside_;  // Of those, outside the checkpoints.
  std::set<NodeId> opened_;
  std::set<std::pair<int, std::string>> read_;
  std::set<std::string> unanswered_;
  std::map<NodeId, Appends> appends_;
  int64_t steps_ = 0;
  size_t changes_ = 0;
  size_t most_changes_ = 0;
};

}  // namespace derail
