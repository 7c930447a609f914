// The attempts that an `overlap` has left alive while their successors run.
#pragma once

#include "derail/supervisor/task/executor.h"

namespace derail {

class OldAttempts {
 public:
  OldAttempts(EventLoop& loop, Recorder& recorder, Executor& executor)
      : loop_(loop), recorder_(recorder), executor_(executor) {}

  // Takes over the running tasks that an `overlap` has hit. False if there are none.
  bool abandon_overlapped();

  // Lets those that are paused go on, and starts their time.
  void wake();
  bool has_any();

 private:
  struct Old {
    TaskState* run;
    EventLoop::Handle end;  // Unset while it is paused.
  };

  void start_time(Old& old);

  EventLoop& loop_;
  Recorder& recorder_;
  Executor& executor_;
  std::list<Old> all_;
};

}  // namespace derail
