// Runs a job once, and returns what happened.
//
// The supervisor is a fork of the caller, which must therefore have a single thread.
#pragma once

#include <functional>

#include "derail/supervisor/job/run_options.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

struct Observer {
  std::function<void(const Event&)> on_event;
  // Whole lines, each as "[task]: text", with nothing in them that a terminal would obey.
  std::function<void(std::string_view)> on_output;
  // With `digest_writes`, the calls on other files than the checkpoints, in order with the events. They are
  // not in the history. Of reads, only the first of each file that the job has changed.
  std::function<void(const FileCalled&)> on_side_call = {};
};

// When this returns or throws, none of the job's processes is left. Throws an Error if derail itself failed.
History run_job(const Job& job, Workspace& workspace, const RunOptions& given, const Observer& observer);

}  // namespace derail
