#include "derail/supervisor/rpc/server.h"

#include <fmt/core.h>
#include <google/protobuf/util/json_util.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server_posix.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "derail/core/history_format.h"
#include "derail/inject/pattern.h"
#include "derail/supervisor/control/client.h"
#include "derail/supervisor/rpc/channel.h"

namespace derail::rpc {
namespace {

using grpc::ServerContext;
using grpc::StatusCode;

// gRPC's synchronous API has no way to wait for a call's cancellation, so a waiting call polls this often.
constexpr Duration cancellation_poll_interval = std::chrono::milliseconds(200);
constexpr Duration time_for_last_events = std::chrono::seconds(1);

grpc::Status catching_errors(const std::function<grpc::Status()>& handle) {
  try {
    return handle();
  } catch (const InputError& error) {
    return {StatusCode::INVALID_ARGUMENT, error.what()};
  } catch (const std::exception& error) {
    return {StatusCode::UNAVAILABLE, error.what()};
  }
}

// Nothing once the stream has ended or the call is over.
std::optional<std::string> next_frame(FrameReader& stream, const ServerContext& context) {
  while (!context.IsCancelled() && !stream.has_ended()) {
    if (auto frame = stream.next(Clock::now() + cancellation_poll_interval)) return frame;
  }
  return std::nullopt;
}

std::string task_named(std::string_view name) {
  static const Pattern form(
      R"(^(?:/job:(?P<job>[A-Za-z][\w-]*)(?:/replica:0)?/task:|(?P<role>[A-Za-z][\w-]*)-)(?P<index>\d{1,9})$)");
  auto parts = form.take_match(name);
  if (!parts) throw InputError("a task's name looks like worker-1 or /job:worker/replica:0/task:1");
  return fmt::format("{}{}-{}", (*parts)["job"], (*parts)["role"], std::stoi((*parts)["index"]));
}

class ControlService final : public v1::Control::Service {
 public:
  ControlService(const Path& control, FaultReader read_fault)
      : control_(control), read_fault_(std::move(read_fault)) {}

  grpc::Status Status(ServerContext* /*context*/, const v1::StatusRequest* /*request*/,
                      v1::StatusReply* reply) override {
    return catching_errors([&] {
      using Task = v1::StatusReply::Task;
      for (const TaskStatus& task : control_.status()) {
        Task& entry = *reply->add_tasks();
        entry.set_name(task.info.name);
        entry.set_role(task.info.role);
        entry.set_rank(task.info.rank);
        entry.set_state(task.exit      ? Task::ENDED
                        : task.frozen  ? Task::FROZEN
                        : task.running ? Task::RUNNING
                                       : Task::NOT_STARTED);
        entry.set_attempt(task.attempt);
        entry.set_pid(task.pid);
        if (task.last_step) entry.set_last_step(*task.last_step);
        entry.set_exit_code(task.exit.value_or(ExitStatus{}).code);
        entry.set_exit_signal(task.exit.value_or(ExitStatus{}).signal);
      }
      return grpc::Status::OK;
    });
  }

  grpc::Status Events(ServerContext* context, const v1::EventsRequest* /*request*/,
                      grpc::ServerWriter<v1::Event>* writer) override {
    return catching_errors([&] {
      FrameReader events = control_.events();
      bool is_complete = false;
      while (const auto frame = next_frame(events, *context)) {
        v1::Event event;
        event.set_json(*frame);
        writer->Write(event);
        is_complete = frame->find(R"("event":"job-ended")") != std::string::npos;
      }
      return is_complete ? grpc::Status::OK
                         : grpc::Status(StatusCode::ABORTED, "the stream was cut before the job's end");
    });
  }

  grpc::Status Inject(ServerContext* context, const v1::Fault* fault, v1::InjectReply* /*reply*/) override {
    return catching_errors([&] {
      v1::StatusReply tasks;
      if (grpc::Status status = Status(context, nullptr, &tasks); !status.ok()) return status;
      google::protobuf::util::JsonPrintOptions options;
      options.preserve_proto_field_names = true;
      std::string json;
      if (!google::protobuf::util::MessageToJsonString(*fault, &json, options).ok())
        throw InputError("the fault is malformed");
      control_.inject(read_fault_(json, job_of(tasks)));
      return grpc::Status::OK;
    });
  }

  grpc::Status Heal(ServerContext* /*context*/, const v1::HealRequest* request,
                    v1::HealReply* reply) override {
    return catching_errors([&] {
      for (const std::string& task : control_.heal(request->target())) reply->add_healed(task);
      return grpc::Status::OK;
    });
  }

  grpc::Status Stacks(ServerContext* /*context*/, const v1::StacksRequest* /*request*/,
                      v1::StacksReply* reply) override {
    return catching_errors([&] {
      reply->set_json(encode(Event{{}, control_.stacks()}));
      return grpc::Status::OK;
    });
  }

  grpc::Status CheckPeer(ServerContext* context, const v1::CheckPeerRequest* request,
                         v1::CheckPeerReply* reply) override {
    return catching_errors([&]() -> grpc::Status {
      const std::string name = task_named(request->task());
      while (true) {
        const std::vector<TaskStatus> tasks = control_.status();
        const auto task =
            std::ranges::find_if(tasks, [&](const TaskStatus& each) { return each.info.name == name; });
        if (task == tasks.end() || !task->running) return {StatusCode::UNAVAILABLE, name + " is not running"};
        if (request->has_known_attempt() && request->known_attempt() != task->attempt)
          return {StatusCode::FAILED_PRECONDITION, name + " has been restarted"};
        reply->set_attempt(task->attempt);
        if (!task->frozen) return grpc::Status::OK;
        FrameReader thaw = control_.when_thawed(name);
        if (!next_frame(thaw, *context) && !thaw.has_ended())
          return {StatusCode::DEADLINE_EXCEEDED, name + " is frozen"};
      }
    });
  }

 private:
  ControlClient control_;
  FaultReader read_fault_;
};

void accept_client(int listener, grpc::Server& server) {
  ScopedFd client(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  ucred peer{};
  socklen_t size = sizeof(peer);
  // The folder's permissions ensure this already, unless somebody has loosened them.
  if (getsockopt(client.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != geteuid()) return;
  grpc::AddInsecureChannelFromFd(&server, client.release());
}

void publish_health(const ControlClient& control, grpc::Server& server) {
  for (const TaskStatus& task : control.status())
    server.GetHealthCheckService()->SetServingStatus(task.info.name, task.running && !task.frozen);
}

}  // namespace

void serve_control(int listener, const Path& control, const FaultReader& read_fault) {
  grpc::EnableDefaultHealthCheckService(true);
  ControlService service(control, read_fault);
  grpc::ServerBuilder builder;
  const std::unique_ptr<grpc::Server> server = builder.RegisterService(&service).BuildAndStart();
  if (!server) throw Error("the gRPC server could not start");
  try {
    const ControlClient client(control);
    FrameReader changes = client.changes();
    while (!changes.has_ended()) {
      std::array<pollfd, 2> watched = {{{changes.descriptor(), POLLIN, 0}, {listener, POLLIN, 0}}};
      poll(watched.data(), watched.size(), -1);
      while (changes.next(Clock::now())) continue;
      publish_health(client, *server);
      if (watched[1].revents != 0) accept_client(listener, *server);
    }
  } catch (const NoSupervisor&) {
    server->GetHealthCheckService()->Shutdown();
  }
  server->Shutdown(std::chrono::system_clock::now() + time_for_last_events);
}

}  // namespace derail::rpc
