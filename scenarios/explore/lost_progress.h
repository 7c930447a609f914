// Finds the trials that ended well only by training again what had been saved.
//
// No one trial shows that, since derail does not know what a job's files mean. The trials together do: where
// the job resumes from each state is the meaning of that state.
#pragma once

#include <deque>

#include "derail/scenarios/explore/trial.h"

namespace derail {

// Gives each such trial a finding and its `floor`. `first` is the timeline at which live trials are aimed.
void find_lost_progress(const Subject& subject, std::deque<Trial>& trials,
                        const std::deque<Timeline>& timelines, const Timeline& first);

// Whether some trial went on from a checkpoint in the middle of training.
bool has_tested_a_restore(const std::deque<Trial>& trials);

}  // namespace derail
