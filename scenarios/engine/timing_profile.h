// How fast a job goes when nothing is wrong, and the time-outs that follow from that.
#pragma once

#include "derail/supervisor/job/job.h"

namespace derail {

struct TimingProfile {
  Duration whole{};
  Duration start{};        // Until the first step.
  Duration longest_gap{};  // Between two steps, or after the last.
  Duration usual_step{};

  // Takes the slower of this and the run.
  void learn(const History& run);

  // How long the job may go without progress before it is taken to be waiting for a held rank.
  Duration patience() const;

  // Sets those that the user has not. `crowding` is how many tasks there are to each core, at least 1.
  void set_time_outs(Job& job, int crowding) const;
};

}  // namespace derail
