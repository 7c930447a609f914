#include "derail/supervisor/run_job.h"

#include <unistd.h>

#include <algorithm>

#include "derail/core/folded_steps.h"
#include "derail/core/local_socket.h"
#include "derail/core/storage_paths.h"
#include "derail/supervisor/control/outer.h"
#include "derail/supervisor/control/rpc_launcher.h"
#include "derail/supervisor/control/server.h"
#include "derail/supervisor/job/sockets.h"
#include "derail/supervisor/local/local_executor.h"
#include "derail/supervisor/loop/supervisor_process.h"
#include "derail/supervisor/remote/remote_executor.h"
#include "derail/supervisor/remote/transport_process.h"

namespace derail {
namespace {

// The one place that knows where tasks run. It is called in the supervisor's process.
std::unique_ptr<Executor> make_executor(const Job& job, Workspace& workspace, const RunOptions& options,
                                        std::optional<TransportProcess>& hub, EventLoop& loop,
                                        Recorder& recorder) {
  if (hub) return std::make_unique<RemoteExecutor>(job, workspace, options, loop, recorder, hub->socket());
  return std::make_unique<LocalExecutor>(job, workspace, options, loop, recorder, find_outer_supervisor());
}

// It is no child of the supervisor's, which takes all of those for the job's.
struct BucketServer {
  ChildProcess process;
  ScopedFd socket;  // It ends once this is closed.
};

BucketServer start_bucket_server(const Job& job, const Workspace& workspace, const RunOptions& options) {
  const bool is_guarded =
      job.guards_buckets && job.nodes == 0 && std::ranges::none_of(job.writable, is_s3_url);
  if (!options.trace || (!workspace.has_buckets() && !is_guarded)) return {};
  const Path staging = workspace.root() / "staging";
  remove_tree(staging);
  std::filesystem::create_directory(staging);
  auto [near_end, far_end] = make_socket_pair();
  const Path beside = programs_folder() / "derail-s3";
  return {ChildProcess::spawn({is_present(beside) ? beside : beside.filename(),
                               buckets_folder(workspace.folder()), staging, bucket_socket(workspace.root())},
                              {{STDIN_FILENO, far_end.get()}, {STDERR_FILENO + 1, workspace.lifeline()}}),
          std::move(near_end)};
}

}  // namespace

History run_job(const Job& job, Workspace& workspace, const RunOptions& given, const Observer& observer) {
  const BucketServer buckets = start_bucket_server(job, workspace, given);
  RunOptions options = given;
  options.bucket_server = buckets.socket.get();
  SupervisorProcess process{{workspace.lifeline(), options.inherited_descriptor, options.bucket_server}};
  std::optional<TransportProcess> hub;
  if (job.nodes > 0) {
    Command arguments = {"hub", workspace.root() / "credentials", std::to_string(job.nodes), "--"};
    arguments.insert(arguments.end(), job.launcher.begin(), job.launcher.end());
    process.kept_descriptors.push_back(hub.emplace(arguments, workspace.lifeline()).socket().descriptor());
  }
  process.body = [&](EventLoop& loop, Recorder& recorder) {
    const std::unique_ptr<Executor> executor = make_executor(job, workspace, options, hub, loop, recorder);
    Supervisor supervisor(job, options, {workspace.folder(), options.watched_files}, *executor, loop,
                          recorder);
    ControlServer control(loop, recorder, supervisor, workspace.root(), options.accepts_commands);
    supervisor.run([&] { control.after_turn(); });
  };
  if (observer.on_output)
    process.echo = options.logs.empty() ? Recorder::Echo::lossless : Recorder::Echo::lossy;
  process.on_output = observer.on_output;
  if (observer.on_side_call) process.on_side_call = observer.on_side_call;

  History history;
  StepFolder folder(options.events_before_folding);
  const auto add = [&](Event event) {
    if (observer.on_event) observer.on_event(event);
    folder.add(history, std::move(event));
  };
  process.on_event = [&](Event event) {
    if (std::holds_alternative<JobEnded>(event.data)) {
      for (Limitation& limitation : workspace.limitations()) add({event.time, std::move(limitation)});
    }
    add(std::move(event));
  };
  RpcLauncher rpc_server(workspace.root());
  process.before_each_read = [&](int pipe) {
    // The first event shows that the supervisor's socket is open.
    if (!history.events.empty()) rpc_server.serve_until_readable(pipe);
  };
  process.run();
  return history;
}

}  // namespace derail
