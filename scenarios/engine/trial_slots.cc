#include "derail/scenarios/engine/trial_slots.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "derail/core/error.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail {

// A supervisor whose parent is gone stops its job.
TrialSlots::~TrialSlots() {
  for (const Busy& busy : busy_) kill(busy.pid, SIGKILL);
  for (const Busy& busy : busy_) TEMP_FAILURE_RETRY(waitpid(busy.pid, nullptr, 0));
}

void TrialSlots::start(const std::function<std::string()>& work,
                       std::function<void(const std::string&)> on_done) {
  int slot = 0;
  while (std::any_of(busy_.begin(), busy_.end(), [&](const Busy& busy) { return busy.slot == slot; })) ++slot;
  Pipe pipe = make_pipe();
  const pid_t parent = getpid();
  const pid_t pid = checked(fork(), "start a trial");
  if (pid != 0) {
    busy_.push_back({slot, pid, std::move(pipe.reader), std::move(on_done)});
    return;
  }
  try {
    forget_interruptions();
    detach_helper("trial", std::array{pipe.writer.get(), workspace_.lifeline()});
    if (count_ > 1) workspace_.enter_slot(slot);
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // Only now, since a new user namespace may clear it.
    if (getppid() == parent) write_all(pipe.writer.get(), work(), "a pipe");
  } catch (const std::exception&) {
    _exit(1);
  }
  _exit(0);
}

void TrialSlots::wait() {
  while (!busy_.empty() && !was_interrupted()) {
    std::vector<pollfd> watched;
    for (const Busy& busy : busy_) watched.push_back({busy.answers.get(), POLLIN, 0});
    watched.push_back({interruption_descriptor(), POLLIN, 0});
    if (poll(watched.data(), watched.size(), -1) < 0) continue;
    auto ready = watched.begin();
    for (auto busy = busy_.begin(); busy != busy_.end(); ++busy) {
      if ((ready++)->revents == 0) continue;
      std::array<char, 16384> buffer;
      const ssize_t count = TEMP_FAILURE_RETRY(read(busy->answers.get(), buffer.data(), buffer.size()));
      if (count > 0) {
        busy->answer.append(buffer.data(), count);
        continue;
      }
      int status = 0;
      TEMP_FAILURE_RETRY(waitpid(busy->pid, &status, 0));
      const Busy done = std::move(*busy);
      busy_.erase(busy);
      return done.on_done(status == 0 ? done.answer : "");
    }
  }
}

}  // namespace derail
