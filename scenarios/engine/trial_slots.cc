#include "derail/scenarios/engine/trial_slots.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "derail/supervisor/loop/interruption.h"

namespace derail {

// A supervisor whose parent is gone stops its job.
TrialSlots::~TrialSlots() {
  for (const Busy& busy : busy_) busy.process.kill();
}

void TrialSlots::start(const std::function<std::string()>& work, Callback on_done) {
  int slot = 0;
  while (std::ranges::any_of(busy_, [&](const Busy& busy) { return busy.slot == slot; })) ++slot;
  Pipe pipe = make_pipe();
  ChildProcess process({"trial", {pipe.writer.get(), workspace_.lifeline()}}, [&, parent = getpid()] {
    forget_interruptions();
    if (count_ > 1) workspace_.enter_slot(slot);
    die_with_parent(parent);  // Only now, since a new user namespace may undo it.
    write_all(pipe.writer.get(), frame_of(work()), "a pipe");
  });
  busy_.push_back({slot, std::move(process), FrameReader(std::move(pipe.reader)), std::move(on_done)});
}

void TrialSlots::wait() {
  while (!busy_.empty() && !was_interrupted()) {
    std::vector<pollfd> watched;
    for (const Busy& busy : busy_) watched.push_back({busy.answer.descriptor(), POLLIN, 0});
    watched.push_back({interruption_descriptor(), POLLIN, 0});
    if (poll(watched.data(), watched.size(), -1) < 0) continue;
    auto ready = watched.begin();
    for (auto busy = busy_.begin(); busy != busy_.end(); ++busy) {
      if ((ready++)->revents == 0 || busy->answer.fill()) continue;
      Busy done = std::move(*busy);
      busy_.erase(busy);
      done.process.wait();
      return done.on_done(done.answer.take());
    }
  }
}

}  // namespace derail
