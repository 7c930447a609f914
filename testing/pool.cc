#include "derail/testing/pool.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "derail/core/frames.h"
#include "derail/core/local_socket.h"
#include "derail/core/system.h"
#include "derail/scenarios/host/host.h"
#include "derail/testing/calls.h"

namespace derail::testing {
namespace {

using internal::CallReport;

constexpr Duration look_for_deadlock_after = std::chrono::seconds(1);

std::atomic<bool> is_exiting = false;  // GoogleTest may be gone by then.

// A task's first message. From then on the two sides take turns: a call, and its CallReport.
struct PoolMember {
  int rank = 0;
  std::string name;
};

// Calls often follow one another, and waking a sleeping core takes longer than a short call does.
void yield_until_ready(std::span<pollfd> watched) {
  constexpr int most_yields = 20;
  for (int turn = 0; turn < most_yields && poll(watched.data(), watched.size(), 0) == 0; ++turn)
    sched_yield();
}

// What each process of a pool runs.
void serve(const std::string& folder) {
  FrameReader owner(connect_to(Path(folder) / "pool", SOCK_STREAM));
  const TaskIdentity task = this_task();
  send_all(owner.descriptor(), message_frame(PoolMember{task.rank, task.name}));
  while (const auto call = owner.next()) {
    // Failures are saved in case the call never ends. If it does, they go with its answer instead.
    const CallReport report =
        internal::run_call(*call, [&](const CallReport& so_far) { internal::save_report(folder, so_far); });
    if (!report.failures.empty()) internal::save_report(folder, {});
    send_all(owner.descriptor(), frame_of(report.encode()));
    pollfd next_call{owner.descriptor(), POLLIN, 0};
    yield_until_ready({&next_call, 1});
  }
}

}  // namespace

struct Pool::Session {
  pid_t owner = getpid();
  Cluster cluster;
  std::optional<FrameReader> first_end;
  std::vector<std::optional<FrameReader>> sockets;  // By rank.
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
  const std::unique_ptr<Session> session = std::move(session_);
  session->cluster.is_joined_ = is_exiting;
  if (is_exiting) return;
  // For what no call could report: a child's crash, a leak, a fault that never fired.
  try {
    session->cluster.terminate_all();
    session->cluster.join();
  } catch (const Error& error) {
    ADD_FAILURE() << "in a pool, " << error.what();
  }
}

// The last entry of `watched` is the supervisor's word that a task has ended.
bool Pool::await(std::vector<pollfd>& watched, Clock::time_point deadline) {
  yield_until_ready(watched);
  const bool is_ready = poll_until(watched, deadline);
  if (watched.back().revents != 0) give_up_after_a_death();
  return is_ready;
}

void Pool::give_up_after_a_death() {
  const std::unique_ptr<Session> session = std::move(session_);
  session->first_end->next(Clock::now() + timeout_);
  session->cluster.terminate_all();
  const Result result = session->cluster.wait();
  if (const auto exits = result.history().all<TaskExited>();
      exits.empty() || !exits.front()->status.succeeded())
    require_success(result);
  throw UnexpectedExit("a task of the pool exited in the middle of a call", result);
}

void Pool::give_up_waiting(const std::vector<Thrown>& exceptions) {
  const std::unique_ptr<Session> session = std::move(session_);
  session->cluster.host().control().ask(requests::TimeOut{timeout_});
  const Result result = session->cluster.wait();
  if (!exceptions.empty()) throw TaskThrew(exceptions.front(), result);
  require_success(result);
  throw TimedOut("a call of the pool did not end in time", result);
}

void Pool::start() {
  [[maybe_unused]] static const int registered = std::atexit([] { is_exiting = true; });
  // The task needs the folder, which comes with the cluster.
  session_.reset(new Session{.cluster{spec_, Task(serve, ""), options_}});
  Cluster& cluster = session_->cluster;
  try {
    const Path folder = cluster.host().folder();
    const ScopedFd listener = listen_at(folder / "pool", SOCK_STREAM);
    cluster.task_ = Task(serve, folder.native());
    cluster.start();
    session_->first_end.emplace(cluster.host().control().send(requests::WhenAnyEnds{}));
    const size_t count = cluster.names().size();
    session_->sockets.resize(count);
    session_->names.resize(count);
    std::vector<pollfd> watched = {{listener.get(), POLLIN, 0},
                                   {session_->first_end->descriptor(), POLLIN, 0}};
    for (size_t connected = 0; connected < count; ++connected) {
      if (!await(watched, Clock::now() + std::max(timeout_, default_timeout))) give_up_waiting({});
      FrameReader socket(ScopedFd(
          checked(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept a task's connection")));
      const auto member = socket.next_message<PoolMember>();
      if (!member) give_up_after_a_death();
      session_->names.at(member->rank) = member->name;
      session_->sockets.at(member->rank) = std::move(socket);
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
    for (const auto& socket : session_->sockets) {
      send_all(socket->descriptor(), frame_of(task.call()));
      watched.push_back({socket->descriptor(), POLLIN, 0});
    }
  } catch (const SystemError&) {
    give_up_after_a_death();
  }
  std::vector<std::optional<internal::ReturnValue>> returned(watched.size());
  std::vector<Thrown> exceptions;
  watched.push_back({session_->first_end->descriptor(), POLLIN, 0});
  for (size_t left = returned.size(); left > 0;) {
    if (!await(watched,
               exceptions.empty() ? deadline : std::min(deadline, Clock::now() + look_for_deadlock_after))) {
      // Peers that wait at a barrier for a task that has thrown will wait for ever.
      const std::vector<StalledTask> tasks =
          Clock::now() < deadline ? session_->cluster.stacks().tasks : std::vector<StalledTask>();
      const auto is_waiting = [](const StalledTask& each) { return !each.waits_at.empty(); };
      if (tasks.empty() ||
          std::count_if(tasks.begin(), tasks.end(), is_waiting) == static_cast<ptrdiff_t>(left))
        give_up_waiting(exceptions);
    }
    for (size_t rank = 0; rank < returned.size(); ++rank) {
      if (watched[rank].revents == 0) continue;
      watched[rank].fd = -1;
      const auto frame = session_->sockets[rank]->next();
      if (!frame) give_up_after_a_death();
      CallReport report = CallReport::decode(*frame);
      report.pass_failures_on(session_->names[rank]);
      returned[rank] = std::move(report.value);
      if (report.exception)
        exceptions.push_back({{session_->names[rank]}, report.exception->first, report.exception->second});
      --left;
    }
  }

  std::vector<internal::ReturnValue> values;
  for (auto& value : returned) {
    if (value) values.push_back(std::move(*value));
  }
  if (exceptions.empty()) return values;
  std::sort(exceptions.begin(), exceptions.end(),
            [](const Thrown& left, const Thrown& right) { return left.who < right.who; });
  ScenarioResult so_far{"pool"};
  so_far.judgement.fail(FindingKind::bad_exit, "a call ended in an exception");
  throw TaskThrew(exceptions.front(), Result(so_far, session_->cluster.host().output(), {}, exceptions));
}

std::vector<internal::ReturnValue> Pool::call(const Task& task) {
  const std::lock_guard lock(mutex_);
  if (!session_) start();
  return exchange(task);
}

}  // namespace derail::testing
