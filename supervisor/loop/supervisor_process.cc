#include "derail/supervisor/loop/supervisor_process.h"

#include "derail/core/child_process.h"
#include "derail/core/error.h"
#include "derail/core/frames.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail {

void SupervisorProcess::run() const {
  Pipe pipe = make_pipe();
  Detached detached{"supervisor", kept_descriptors};
  detached.kept_descriptors.push_back(pipe.writer.get());
  detached.kept_descriptors.push_back(interruption_descriptor());
  const ChildProcess child(detached, [&] {
    EventLoop loop;
    Recorder recorder(loop, pipe.writer.get(), echo);
    std::optional<std::string> failure;
    try {
      body(loop, recorder);
    } catch (const std::exception& error) {
      failure = error.what();
    }
    recorder.finish(failure);
  });
  pipe.writer.reset();

  // It closes before the child is waited for, which tells the child to end the job.
  FrameReader records(std::move(pipe.reader));
  while (true) {
    before_each_read(records.descriptor());
    if (!records.fill()) throw Error("the supervisor's process was killed");
    while (const auto payload = records.take()) {
      auto record = decode_message<Recorder::Record>(*payload);
      if (auto* event = std::get_if<Event>(&record)) on_event(std::move(*event));
      if (const auto* output = std::get_if<Recorder::Output>(&record)) on_output(output->lines);
      if (const auto* call = std::get_if<FileCalled>(&record)) on_side_call(*call);
      if (const auto* end = std::get_if<Recorder::End>(&record)) {
        if (end->failure) throw Error(*end->failure);
        return;
      }
    }
  }
}

}  // namespace derail
