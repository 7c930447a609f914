#include "derail/testing/pool.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "derail/core/local_socket.h"
#include "derail/scenarios/host.h"
#include "derail/testing/calls.h"

namespace derail::testing {
namespace {

using internal::CallReport;

void send_frame(int socket, const std::string& payload) {
  std::string frame;
  Codec<std::string>::write(frame, payload);
  send_all(socket, frame);
}

// The two sides take turns, so there is never more than one frame to read. Nothing if the peer is gone.
std::optional<std::string> receive_frame(int socket) {
  std::string frame;
  std::array<char, 16384> buffer;
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(socket, buffer.data(), buffer.size()));
    if (count <= 0) return std::nullopt;
    std::string_view rest = frame.append(buffer.data(), count);
    if (rest.size() >= sizeof(size_t) && Codec<size_t>::read(rest) == frame.size() - sizeof(size_t))
      return frame.erase(0, sizeof(size_t));
  }
}

// What each process of a pool runs.
void serve(const std::string& folder) {
  const ScopedFd socket = connect_to(Path(folder) / "pool", SOCK_STREAM);
  const TaskIdentity task = this_task();
  send_frame(socket.get(), std::to_string(task.rank) + " " + task.name);
  while (const auto call = receive_frame(socket.get()))
    send_frame(socket.get(), internal::run_call(*call).encode());
}

}  // namespace

struct Pool::Session {
  pid_t owner = getpid();
  Cluster cluster;
  std::optional<LineReader> first_end;
  std::vector<ScopedFd> sockets;  // By rank.
  std::vector<std::string> names;
};

Pool::Pool(ClusterSpec spec, std::optional<Task> initializer, Options options)
    : spec_(spec),
      initializer_(std::move(initializer)),
      options_(std::move(options)),
      timeout_(std::exchange(options_.timeout, std::nullopt).value_or(default_timeout)) {}

Pool::~Pool() { shut_down(); }

void Pool::shut_down() {
  // It may be called at exit, while another thread is in a call or in a fork that has no part in the pool.
  // The tasks end with the owner's process in any case.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || !session_) return;
  if (session_->owner != getpid()) {
    [[maybe_unused]] const Session* const not_ours = session_.release();
    return;
  }
  session_->cluster.terminate_all();
  session_->cluster.is_joined_ = true;  // Every call has been reported on already.
  session_.reset();
}

// The last entry of `watched` is the supervisor's word that a task has ended.
void Pool::await(std::vector<pollfd>& watched, Clock::time_point deadline) {
  const timespec wait = to_timespec(deadline - Clock::now());
  if (TEMP_FAILURE_RETRY(ppoll(watched.data(), watched.size(), &wait, nullptr)) == 0) give_up(true);
  if (watched.back().revents != 0) give_up(false);
}

void Pool::give_up(bool timed_out) {
  const std::unique_ptr<Session> session = std::move(session_);
  Cluster& cluster = session->cluster;
  if (timed_out) {
    cluster.host().desk().time_out(timeout_);
  } else {
    session->first_end->next(Clock::now() + timeout_);
    cluster.terminate_all();
  }
  const Result result = cluster.wait();
  require_success(result);
  throw UnexpectedExit("a task of the pool exited in the middle of a call", result);
}

void Pool::start() {
  // The task needs the folder, which comes with the cluster.
  session_.reset(new Session{.cluster{spec_, Task(serve, ""), options_}});
  Cluster& cluster = session_->cluster;
  try {
    const Path folder = cluster.host().folder();
    const ScopedFd listener = listen_at(folder / "pool", SOCK_STREAM);
    cluster.task_ = Task(serve, folder.native());
    cluster.start();
    session_->first_end.emplace(cluster.host().desk().when_any_ends());
    const size_t count = cluster.names().size();
    session_->sockets.resize(count);
    session_->names.resize(count);
    std::vector<pollfd> watched = {{listener.get(), POLLIN, 0},
                                   {session_->first_end->descriptor(), POLLIN, 0}};
    for (size_t connected = 0; connected < count; ++connected) {
      await(watched, Clock::now() + std::max(timeout_, default_timeout));
      ScopedFd socket(
          checked(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept a task's connection"));
      const auto greeting = receive_frame(socket.get());
      if (!greeting) give_up(false);
      const int rank = std::stoi(*greeting);
      session_->names.at(rank) = greeting->substr(greeting->find(' ') + 1);
      session_->sockets.at(rank) = std::move(socket);
    }
    if (initializer_) exchange(*initializer_);
  } catch (const Error&) {
    session_.reset();
    throw;
  }
}

std::vector<internal::ReturnValue> Pool::exchange(const Task& task) {
  const Clock::time_point deadline = Clock::now() + timeout_;
  std::vector<pollfd> watched;
  try {
    for (const ScopedFd& socket : session_->sockets) {
      send_frame(socket.get(), task.call());
      watched.push_back({socket.get(), POLLIN, 0});
    }
  } catch (const SystemError&) {
    give_up(false);
  }
  std::vector<CallReport> reports(watched.size());
  watched.push_back({session_->first_end->descriptor(), POLLIN, 0});
  for (size_t left = reports.size(); left > 0;) {
    await(watched, deadline);
    for (size_t rank = 0; rank < reports.size(); ++rank) {
      if (watched[rank].revents == 0) continue;
      const auto frame = receive_frame(std::exchange(watched[rank].fd, -1));
      if (!frame) give_up(false);
      reports[rank] = CallReport::decode(*frame);
      reports[rank].pass_failures_on(session_->names[rank]);
      --left;
    }
  }

  std::vector<internal::ReturnValue> values;
  std::vector<Thrown> exceptions;
  for (size_t rank = 0; rank < reports.size(); ++rank) {
    CallReport& report = reports[rank];
    if (report.value) values.push_back(std::move(*report.value));
    if (report.exception)
      exceptions.push_back({{session_->names[rank]}, report.exception->first, report.exception->second});
  }
  if (exceptions.empty()) return values;
  ScenarioResult so_far{"pool"};
  so_far.judgement.fail("bad-exit", "a call ended in an exception");
  throw TaskThrew(exceptions.front(), Result(so_far, session_->cluster.host().output(), {}, exceptions));
}

std::vector<internal::ReturnValue> Pool::call(const Task& task) {
  const std::lock_guard lock(mutex_);
  if (!session_) start();
  return exchange(task);
}

}  // namespace derail::testing
