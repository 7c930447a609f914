#include "derail/supervisor/run_job.h"

#include "derail/supervisor/control/rpc_launcher.h"
#include "derail/supervisor/control/server.h"
#include "derail/supervisor/loop/supervisor_process.h"
#include "derail/supervisor/policy/supervisor.h"
#include "derail/supervisor/remote/node_agent.h"
#include "derail/supervisor/remote/transport_process.h"

namespace derail {

History run_job(const Job& job, Workspace& workspace, const RunOptions& options, const Observer& observer) {
  RunOptions completed = options;
  std::optional<TransportProcess> hub;
  if (job.nodes > 0) {
    Command arguments = {"hub", workspace.root() / "invitation", std::to_string(job.nodes), "--"};
    arguments.insert(arguments.end(), job.launcher.begin(), job.launcher.end());
    completed.agents = hub.emplace(arguments, workspace.lifeline()).socket();
  }
  RpcLauncher rpc_server(workspace.root());
  History history;
  const auto add = [&](Event event) {
    if (observer.on_event) observer.on_event(event);
    history.events.push_back(std::move(event));
  };
  SupervisorProcess process{
      {workspace.lifeline(), options.inherited_descriptor, options.coordinator, completed.agents}};
  process.body = [&](EventLoop& loop, Recorder& recorder) {
    Supervisor supervisor(job, workspace, completed, loop, recorder);
    if (options.coordinator >= 0) {
      NodeAgent agent(options.coordinator, loop, recorder, supervisor, workspace.root());
      supervisor.run([&] { agent.after_turn(); });
      agent.after_turn();
    } else {
      ControlServer control(loop, recorder, supervisor, workspace.root(), options.takes_orders);
      supervisor.run([&] { control.after_turn(); });
    }
  };
  if (observer.on_output)
    process.echo = options.logs.empty() ? Recorder::Echo::lossless : Recorder::Echo::lossy;
  process.on_output = observer.on_output;
  process.on_event = [&](Event event) {
    if (std::holds_alternative<JobEnded>(event.data)) {
      for (Limitation& limitation : workspace.limitations()) add({event.time, std::move(limitation)});
    }
    add(std::move(event));
  };
  process.before_each_read = [&](int pipe) {
    // The first event shows that the supervisor's socket is open.
    if (!history.events.empty()) rpc_server.serve_until_readable(pipe);
  };
  process.run();
  return history;
}

}  // namespace derail
