#include "derail/supervisor/loop/interruption.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <utility>

#include "derail/core/descriptor.h"

namespace derail {
namespace {

// The supervisor reads the pipe itself, so it hears of a signal even while its parent is stuck in a write.
int reader = -1;
int writer = -1;
std::atomic<bool> interrupted = false;

void on_signal(int /*signal*/) {
  const int saved = errno;
  interrupted = true;
  [[maybe_unused]] const ssize_t written = write(writer, "!", 1);
  errno = saved;
}

}  // namespace

void catch_interruptions() {
  Pipe pipe = make_pipe();
  reader = pipe.reader.release();
  writer = pipe.writer.release();
  set_nonblocking(reader);
  set_nonblocking(writer);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // nohup has to keep working.
    if (std::signal(signal, on_signal) == SIG_IGN && signal == SIGHUP) std::signal(signal, SIG_IGN);
  }
}

void forget_interruptions() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_IGN);
  reader = writer = -1;
}

bool was_interrupted() { return interrupted; }

int interruption_descriptor() { return reader; }

JobKillSwitch::JobKillSwitch() : earlier_reader_(std::exchange(reader, pipe_.reader.get())) {}

JobKillSwitch::~JobKillSwitch() { reader = earlier_reader_; }

void JobKillSwitch::press() const { write_all(pipe_.writer.get(), "!!", "a pipe"); }

InterruptionWatch::InterruptionWatch(EventLoop& loop, EventLoop::Callback on_interruption) {
  if (reader < 0) return;
  watch_ = loop.on_readable(reader, [this, callback = std::move(on_interruption)] {
    char byte = 0;
    const ssize_t count = read(reader, &byte, 1);
    if (count == 0) watch_ = {};
    if (count > 0) callback();
  });
}

}  // namespace derail
