#include "derail/supervisor/control/server.h"

#include <sys/socket.h>

#include <algorithm>

#include "derail/core/history_format.h"
#include "derail/core/local_socket.h"
#include "derail/inject/kinds.h"
#include "derail/supervisor/control/requests.h"
#include "derail/supervisor/job/sockets.h"

namespace derail {
namespace {

constexpr size_t max_request_bytes = size_t{4} << 20;
constexpr size_t max_stream_backlog = size_t{64} << 20;
constexpr size_t max_recent_bytes = size_t{1} << 20;

}  // namespace

// One function for each request. It throws an InputError to refuse.
class ControlServer::RequestHandler {
 public:
  RequestHandler(ControlServer& server, Client& client)
      : server_(server),
        client_(client),
        supervisor_(server.supervisor_),
        executor_(supervisor_.executor()) {}

  Stalled operator()(requests::Stacks /*request*/) { return supervisor_.inspect(); }
  auto operator()(requests::TakeCrash request) { return executor_.hand_over_crash(request.pid); }
  auto operator()(const requests::StacksOf& request) { return executor_.stacks_of(request.pids); }
  void operator()(requests::Changes /*request*/) { client_.changes_told = 0; }

  void operator()(requests::Events /*request*/) {
    client_.follows_events = true;
    for (const std::string& frame : server_.recent_events_) client_.backlog += frame;
  }

  std::vector<TaskStatus> operator()(requests::Status /*request*/) {
    std::vector<TaskStatus> tasks;
    for (const TaskState* run : executor_.runs()) {
      tasks.push_back({run->info, run->is_started ? run->who.number : -1, run->pid, run->is_running(),
                       executor_.freeze_of(*run) == Executor::Freeze::frozen, run->exit, run->last_step});
    }
    return tasks;
  }

  void operator()(const requests::WhenThawed& request) {
    answer_when_none_is(Executor::Freeze::frozen, {named(request.task).front()});
  }

  void operator()(requests::WhenAnyEnds /*request*/) {
    client_.is_due = [&runs = executor_.runs()] {
      return std::ranges::any_of(runs, [](const TaskState* run) { return run->exit.has_value(); });
    };
  }

  void operator()(const requests::Inject& request) {
    executor_.add_fault(request.fault);
    // So that whoever freezes a task finds it frozen next. A rank under a launcher is no task.
    if (type_of(request.fault.kind) != FaultType::freeze || rank_in(request.fault.target)) return;
    answer_when_none_is(Executor::Freeze::pending, named(request.fault.target));
  }

  std::vector<std::string> operator()(const requests::Heal& request) {
    CurrentRuns healed = named(request.target);
    std::erase_if(healed, [this](TaskState* run) { return !executor_.heal(*run); });
    answer_when_none_is(Executor::Freeze::frozen, healed);
    std::vector<std::string> names;
    for (const TaskState* run : healed) names.push_back(run->info.name);
    return names;
  }

  void operator()(const requests::Start& request) {
    supervisor_.running_group().start_one(request.role, request.index);
  }

  Environment operator()(const requests::StartExternal& request) {
    return supervisor_.running_group().start_external(*named(request.task).front());
  }

  void operator()(const requests::EndExternal& request) {
    executor_.end_external(*named(request.task).front(), {request.code});
  }

  void operator()(const requests::Terminate& request) {
    const CurrentRuns runs = named(request.target);
    for (TaskState* run : runs) supervisor_.terminate(*run, request.may_restart);
    client_.is_due = [&executor = executor_, runs] {
      return std::ranges::none_of(
          runs, [&](const TaskState* run) { return run->is_running() || executor.has_processes(*run); });
    };
  }

  void operator()(requests::Close /*request*/) { supervisor_.close(); }

  void operator()(requests::TimeOut request) { supervisor_.time_out(request.limit); }

 private:
  CurrentRuns named(const std::string& target) const {
    CurrentRuns runs = executor_.runs();
    std::erase_if(runs, [&](const TaskState* run) { return !is_named_by(run->info, target); });
    if (runs.empty()) throw InputError(target + " does not exist");
    return runs;
  }

  void answer_when_none_is(Executor::Freeze freeze, const CurrentRuns& runs) {
    client_.is_due = [&executor = executor_, freeze, runs] {
      return std::ranges::none_of(runs,
                                  [&](const TaskState* run) { return executor.freeze_of(*run) == freeze; });
    };
  }

  ControlServer& server_;
  Client& client_;
  Supervisor& supervisor_;
  Executor& executor_;
};

ControlServer::ControlServer(EventLoop& loop, Recorder& recorder, Supervisor& supervisor, const Path& root,
                             bool accepts_commands)
    : loop_(loop), recorder_(recorder), supervisor_(supervisor), accepts_commands_(accepts_commands) {
  remove_tree(supervisor_socket(root));
  socket_ = listen_at(supervisor_socket(root), SOCK_STREAM);
  watch_ = loop_.on_readable(socket_.get(), [this] {
    while (ScopedFd socket{accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)})
      watch(clients_.emplace_back(Client{FrameReader(std::move(socket))}), false);
  });
  recorder_.set_tap(std::bind_front(&ControlServer::on_event, this));
}

ControlServer::~ControlServer() {
  recorder_.set_tap(nullptr);
  for (Client& client : clients_)
    send(client.socket.descriptor(), client.backlog.data(), client.backlog.size(), MSG_NOSIGNAL);
}

void ControlServer::watch(Client& client, bool for_room) {
  const int socket = client.socket.descriptor();
  client.awaits_room = for_room;
  client.watch = {};
  client.watch = for_room ? loop_.on_writable(socket, [] {})
                          : loop_.on_readable(socket, [this, &client] { read_request(client); });
}

void ControlServer::read_request(Client& client) {
  client.is_gone =
      !client.socket.fill() || client.socket.buffered_bytes() > (client.has_asked ? 0 : max_request_bytes);
  if (const auto request = client.is_gone ? std::nullopt : client.socket.take()) serve(client, *request);
}

void ControlServer::serve(Client& client, std::string_view bytes) {
  client.has_asked = true;
  requests::Request request;
  try {
    request = decode_message<requests::Request>(bytes);
  } catch (const Error&) {
    client.is_gone = true;
    return;
  }
  RequestHandler handler(*this, client);
  const auto answer = [&]<typename Request>(const Request& one) {
    if constexpr (requires { typename Request::Reply; }) {
      client.backlog = message_frame(requests::Answer<typename Request::Reply>(handler(one)));
    } else {
      handler(one);
      if (!client.follows_events && !client.changes_told)
        client.backlog = message_frame(requests::Answer<>());
    }
  };
  try {
    if (std::holds_alternative<requests::Action>(request) && !accepts_commands_)
      throw InputError("this is a baseline run, which must not be disturbed");
    std::visit([&](const auto& group) { std::visit(answer, group); }, request);
  } catch (const InputError& error) {
    // A refusal is encoded alike for any type of reply.
    client.backlog = message_frame(requests::Answer<>(requests::Refusal{error.what()}));
  }
}

void ControlServer::on_event(const Event& event) {
  const bool is_step = std::holds_alternative<StepReported>(event.data);
  if (is_step && std::ranges::none_of(clients_, &Client::follows_events)) return;
  std::string line = encode(event);
  line.pop_back();
  const std::string frame = frame_of(line);
  for (Client& client : clients_) {
    if (!client.follows_events) continue;
    client.backlog += frame;
    client.is_gone = client.is_gone || client.backlog.size() > max_stream_backlog;
  }
  if (is_step) return;
  recent_bytes_ += recent_events_.emplace_back(frame).size();
  for (; recent_bytes_ > max_recent_bytes; recent_events_.pop_front())
    recent_bytes_ -= recent_events_.front().size();
}

void ControlServer::after_turn() {
  const uint64_t changes = supervisor_.executor().changes();
  for (Client& client : clients_) {
    if (client.is_gone || (client.is_due && !client.is_due())) continue;
    client.is_due = nullptr;
    if (client.changes_told && std::exchange(*client.changes_told, changes) != changes &&
        client.backlog.empty())
      client.backlog = frame_of("");
    if (!client.backlog.empty()) {
      const ssize_t sent =
          send(client.socket.descriptor(), client.backlog.data(), client.backlog.size(), MSG_NOSIGNAL);
      client.is_gone = sent < 0 && errno != EAGAIN;
      client.backlog.erase(0, std::max<ssize_t>(sent, 0));
    }
    if (client.awaits_room == client.backlog.empty()) watch(client, !client.backlog.empty());
  }
  clients_.remove_if([](const Client& client) { return client.is_gone; });
}

}  // namespace derail
