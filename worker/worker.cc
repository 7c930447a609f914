#include "derail/worker/worker.h"

#include <fmt/format.h>
#include <sys/socket.h>

#include <bit>
#include <cstdlib>
#include <limits>
#include <mutex>

#include "derail/core/bytes.h"
#include "derail/core/local_socket.h"
#include "derail/core/text.h"
#include "derail/inject/process/in_process.h"
#include "derail/worker/collectives.h"
#include "derail/worker/offered_state.h"
#include "derail/worker/remote_barrier.h"

namespace derail {
namespace {

using protocol::Topic;

std::string own_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

Barrier::Deadline deadline_after(Timeout timeout) {
  return timeout ? Barrier::Deadline(Clock::now() + *timeout) : std::nullopt;
}

// Signed overflow is undefined, so integers are added as unsigned ones.
template <typename Integer>
auto as_unsigned(std::span<Integer> values) {
  return std::span(reinterpret_cast<std::make_unsigned_t<Integer>*>(values.data()), values.size());
}

}  // namespace

struct Worker::State {
  std::string task = "worker-0";
  int rank = 0;
  int world_size = 1;
  int attempt = 0;
  ScopedFd socket;
  std::optional<Segment> segment;
  std::optional<Barrier> barrier;
  std::optional<RemoteBarrier> remote;
  std::mutex mutex;  // Pairs each message with its answer, and guards `values`.
  std::string values;
  Path watch_folder;
  std::optional<OfferedState> offered;  // Guarded too.

  protocol::Answer exchange(protocol::Message message, std::string_view text,
                            ScopedFd* descriptor = nullptr) const {
    std::string packet = bytes_of(message);
    packet += text;
    if (packet.size() > protocol::max_message_bytes) throw Error("a point's name and values exceed 64 KiB");
    protocol::Answer answer;
    const std::span answer_bytes(reinterpret_cast<char*>(&answer), sizeof(answer));
    if (!send_message(socket.get(), packet) ||
        (message.awaits_answer != 0 &&
         receive_message(socket.get(), answer_bytes, descriptor) != sizeof(answer))) {
      throw Error("the connection to derail was closed");
    }
    return answer;
  }

  protocol::Answer tell(Topic topic, int64_t number, std::string_view text = {}) {
    if (!socket) return {};
    protocol::Answer answer;
    {
      const std::lock_guard lock(mutex);
      if (offered && topic == Topic::step) offered->on_step(number);
      if (offered && topic == Topic::saved) offered->on_saved(number);
      if (offered && topic == Topic::resumed) offered->on_resumed(number);
      const std::string reported = topic == Topic::step ? std::exchange(values, {}) : "";
      answer = exchange({.topic = topic, .number = number, .awaits_answer = segment->slot(rank).must_ask},
                        topic == Topic::step ? reported : text);
    }
    obey(answer);
    return answer;
  }

  // Null if there is no other rank.
  Barrier* peers() {
    if (rank >= world_size)
      throw Error(task + " is a service or was added later, and takes no part in collectives");
    return world_size > 1 ? &*barrier : nullptr;
  }

  template <typename Number>
  void sum(std::span<Number> numbers, Operation::Kind kind, Timeout timeout) {
    if (Barrier* all = peers())
      remote ? remote->wait({kind, 0, numbers.size_bytes()}, std::as_writable_bytes(numbers),
                            deadline_after(timeout))
             : sum_across(*all, numbers, kind, deadline_after(timeout));
  }
};

Worker::Worker() { reconnect(own_variable); }

void Worker::reconnect(const std::function<std::string(const std::string&)>& variable) {
  const auto number_in = [&](const char* name) {
    return static_cast<int>(parse_integer(variable(name)).value_or(0));
  };
  state_ = std::make_unique<State>();
  const std::string path = variable(protocol::socket_variable);
  if (path.empty()) return;
  State& state = *state_;
  state.task = variable("DERAIL_TASK");
  state.rank = number_in("DERAIL_RANK");
  state.attempt = number_in("DERAIL_ATTEMPT");
  state.watch_folder = variable(state_variable);
  state.socket = connect_to(path, SOCK_SEQPACKET);
  ScopedFd memory;
  const protocol::Answer welcome = state.exchange(
      {.topic = Topic::hello, .number = state.attempt, .awaits_answer = protocol::accepts_a_rank}, state.task,
      &memory);
  if (const auto own_rank = static_cast<int>(welcome.argument >> 32)) state.rank = own_rank - 1;
  const Segment& segment = state.segment.emplace(std::move(memory));
  if (state.rank < 0 || static_cast<size_t>(state.rank) >= segment.tasks())
    throw Error("DERAIL_RANK has been changed");
  state.world_size = static_cast<int>(segment.members());
  state.barrier.emplace(segment, state.rank, static_cast<uint32_t>(welcome.argument));
  if (const std::string remote = variable(protocol::barrier_variable); !remote.empty())
    state.remote.emplace(remote, state.rank, state.attempt);
}

Worker::~Worker() = default;

Worker& Worker::current() {
  static auto* const worker = new Worker;  // Never destroyed: other threads may use it during exit.
  return *worker;
}

bool Worker::is_supervised() const { return static_cast<bool>(state_->socket); }
const std::string& Worker::task() const { return state_->task; }
int Worker::rank() const { return state_->rank; }
int Worker::world_size() const { return state_->world_size; }
int Worker::attempt() const { return state_->attempt; }

void Worker::step(int64_t finished_step, std::initializer_list<NamedValue> values) {
  for (const NamedValue& value : values) report(value.name, value.value);
  state_->tell(Topic::step, finished_step);
}

void Worker::epoch(int64_t beginning_epoch) { state_->tell(Topic::epoch, beginning_epoch); }
void Worker::point(std::string_view name) { state_->tell(Topic::point, 0, name); }
void Worker::saved(int64_t step) { state_->tell(Topic::saved, step); }
void Worker::resumed(int64_t step) { state_->tell(Topic::resumed, step); }

void Worker::point(std::string_view name, std::span<float> buffer) {
  const protocol::Answer answer = state_->tell(Topic::offer, std::ssize(buffer), name);
  if (answer.action != protocol::Action::set_nan && answer.action != protocol::Action::flip_bit) return;
  float& value = buffer[answer.argument / 32];
  value = answer.action == protocol::Action::set_nan
              ? std::numeric_limits<float>::quiet_NaN()
              : std::bit_cast<float>(std::bit_cast<uint32_t>(value) ^ (1U << answer.argument % 32));
}

void Worker::report(std::string_view name, double value) {
  if (!is_supervised()) return;
  const std::lock_guard lock(state_->mutex);
  state_->values += fmt::format("{}{}{}{}", name, '\0', value, '\0');
}

void Worker::state(std::string_view name, std::span<std::byte> bytes) {
  if (state_->watch_folder.empty()) return;
  const std::lock_guard lock(state_->mutex);
  if (!state_->offered) state_->offered.emplace(state_->watch_folder, Attempt{task(), attempt()}, rank());
  bytes.empty() ? state_->offered->remove(name) : state_->offered->add(name, bytes);
}

void Worker::barrier(Timeout timeout) {
  const Barrier::Deadline deadline = deadline_after(timeout);
  if (Barrier* all = state_->peers())
    state_->remote ? state_->remote->wait({}, {}, deadline) : all->wait({}, deadline);
}

void Worker::all_reduce(std::span<float> values, Timeout timeout) {
  state_->sum(values, Operation::Kind::sum_float, timeout);
}

void Worker::all_reduce(std::span<double> values, Timeout timeout) {
  state_->sum(values, Operation::Kind::sum_double, timeout);
}

void Worker::all_reduce(std::span<int32_t> values, Timeout timeout) {
  state_->sum(as_unsigned(values), Operation::Kind::sum_int32, timeout);
}

void Worker::all_reduce(std::span<int64_t> values, Timeout timeout) {
  state_->sum(as_unsigned(values), Operation::Kind::sum_int64, timeout);
}

void Worker::broadcast(std::span<std::byte> bytes, int root, Timeout timeout) {
  if (root < 0 || root >= world_size())
    throw Error(fmt::format("there is no rank {} to broadcast from", root));
  const Operation operation{Operation::Kind::broadcast, static_cast<uint16_t>(root), bytes.size()};
  if (Barrier* all = state_->peers())
    state_->remote ? state_->remote->wait(operation, bytes, deadline_after(timeout))
                   : broadcast_across(*all, bytes, root, deadline_after(timeout));
}

}  // namespace derail
