#include "derail/supervisor/run_job.h"

#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "derail/core/error.h"
#include "derail/core/history_format.h"
#include "derail/supervisor/control/rpc_launcher.h"
#include "derail/supervisor/control/server.h"
#include "derail/supervisor/loop/interruption.h"
#include "derail/supervisor/loop/recorder.h"
#include "derail/supervisor/policy/supervisor.h"
#include "derail/supervisor/remote/node_agent.h"
#include "derail/supervisor/remote/transport_process.h"

namespace derail {
namespace {

[[noreturn]] void become_supervisor(const Job& job, Workspace& workspace, const RunOptions& options,
                                    bool echo, int channel) {
  detach_helper("supervisor", std::array{channel, workspace.lifeline(), interruption_descriptor(),
                                         options.inherited_descriptor, options.coordinator, options.agents});
  EventLoop loop;
  Recorder recorder(loop, channel, echo, !options.logs.empty());
  try {
    Supervisor supervisor(job, workspace, options, loop, recorder);
    if (options.coordinator >= 0) {
      NodeAgent agent(options.coordinator, loop, recorder, supervisor, workspace.root());
      supervisor.run([&] { agent.after_turn(); });
      agent.after_turn();
    } else {
      ControlServer control(loop, recorder, supervisor, workspace.root(), options.takes_orders);
      supervisor.run([&] { control.after_turn(); });
    }
  } catch (const std::exception& error) {
    recorder.fail(error.what());
  }
  recorder.finish();
  _exit(0);
}

// Closing the channel tells the supervisor to end the job, should it still be running.
struct ScopedSupervisor {
  pid_t pid;
  ScopedFd channel;

  ~ScopedSupervisor() {
    channel.reset();
    TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
  }
};

}  // namespace

History run_job(const Job& job, Workspace& workspace, const RunOptions& options, const Observer& observer) {
  RunOptions completed = options;
  std::optional<TransportProcess> hub;
  if (job.nodes > 0) {
    Command arguments = {"hub", workspace.root() / "invitation", std::to_string(job.nodes), "--"};
    arguments.insert(arguments.end(), job.launcher.begin(), job.launcher.end());
    completed.agents = hub.emplace(arguments, workspace.lifeline()).socket();
  }
  RpcLauncher gateway(workspace.root());
  Pipe channel = make_pipe();
  const pid_t pid = checked(fork(), "start the supervisor");
  if (pid == 0)
    become_supervisor(job, workspace, completed, static_cast<bool>(observer.on_output), channel.writer.get());
  channel.writer.reset();
  const ScopedSupervisor supervisor{pid, std::move(channel.reader)};

  History history;
  const auto add = [&](Event event) {
    if (observer.on_event) observer.on_event(event);
    history.events.push_back(std::move(event));
  };
  bool ended = false;
  read_records(
      supervisor.channel.get(),
      [&] {
        // The first event shows that the desk is open.
        if (!history.events.empty()) gateway.serve_until_readable(supervisor.channel.get());
      },
      [&](RecordKind kind, std::string_view payload) {
        if (kind == RecordKind::failure) throw Error(std::string(payload));
        if (kind == RecordKind::output) return observer.on_output(payload);
        Event event = decode_event(payload);
        if (std::holds_alternative<JobEnded>(event.data)) {
          ended = true;
          for (Limitation& limitation : workspace.limitations()) add({event.time, std::move(limitation)});
        }
        add(std::move(event));
      });
  if (!ended) throw Error("the supervisor's process was killed");
  return history;
}

}  // namespace derail
