#include "derail/supervisor/remote/agent_registry.h"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>

#include "derail/core/error.h"
#include "derail/core/system.h"
#include "derail/core/text.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail {
namespace {

using namespace std::chrono_literals;

constexpr Duration time_to_join = 2min;
constexpr Duration between_pings = 2s;
constexpr size_t first_pings = 8;
constexpr size_t most_pings_kept = 32;

}  // namespace

Clock::time_point AgentRegistry::Node::when(Duration time) const {
  return std::min(Clock::now(), std::min_element(clock.begin(), clock.end())->second + time);
}

AgentRegistry::AgentRegistry(FrameReader& hub, int count, const JobSpec& spec, EventLoop& loop,
                             Listener listener)
    : loop_(loop), listener_(std::move(listener)), hub_(hub), nodes_(count) {
  const auto await_all = [&](const std::function<bool(const Node&)>& test, const char* what) {
    if (wait_until([&] { return std::ranges::all_of(nodes_, test); }, time_to_join)) return;
    throw Error(fmt::format("only {} of {} agents {} within {}", std::ranges::count_if(nodes_, test), count,
                            what, format_duration(time_to_join)));
  };
  await_all([](const Node& node) { return !node.name.empty(); }, "joined");
  send(std::nullopt, encode_message(spec));
  for (size_t round = 1; round <= first_pings; ++round) {
    ping();
    await_all([&](const Node& node) { return node.clock.size() >= round; }, "answered");
  }
  is_complete_ = true;
  set_paused(false);
}

void AgentRegistry::set_paused(bool paused) {
  if (paused) watch_ = {};
  if (paused || watch_) return;
  watch_ = loop_.on_readable(hub_.descriptor(), [this] {
    // A `wait_until` earlier in this turn of the loop may have read it all, and another read would block for
    // ever.
    if (is_readable_by(hub_.descriptor(), Clock::now())) receive();
  });
}

void AgentRegistry::ping() {
  tell(std::nullopt, to_agent::Ping{Clock::now().time_since_epoch()});
  flush();
  next_ping_ = loop_.after(between_pings, [this] { ping(); });
}

void AgentRegistry::tell(std::optional<int> node, to_agent::Message message) {
  if (batches_.empty() || batches_.back().first != node) batches_.emplace_back().first = node;
  batches_.back().second.push_back(std::move(message));
}

void AgentRegistry::flush() {
  for (const auto& [node, batch] : std::exchange(batches_, {})) send(node, encode_message(batch));
}

void AgentRegistry::send(std::optional<int> node, std::string bytes) const {
  send_frame(hub_.descriptor(), encode_message(hub::ForAgents{node, std::move(bytes)}));
}

void AgentRegistry::receive() {
  if (!hub_.fill()) throw Error("the process that talks to the agents has ended");
  while (const auto payload = hub_.take()) {
    const auto report = decode_message<hub::Report>(*payload);
    if (const auto* failure = std::get_if<hub::Failure>(&report)) throw Error(printable(failure->text));
    if (const auto* batch = std::get_if<hub::FromAgent>(&report)) on_batch(batch->node, batch->bytes);
    if (const auto* gone = std::get_if<hub::AgentGone>(&report)) {
      Node& node = nodes_.at(gone->node);
      if (!is_complete_) throw Error(fmt::format("the agent on {} was lost before the job began", node.name));
      node.is_lost = true;
      listener_.on_lost(gone->node);
    }
  }
}

bool AgentRegistry::wait_until(const std::function<bool()>& is_done, Duration patience) {
  const Clock::time_point deadline = Clock::now() + patience;
  while (!is_done()) {
    flush();
    // Later, the supervisor takes interruptions itself.
    std::array<pollfd, 2> watched = {
        {{hub_.descriptor(), POLLIN, 0}, {is_complete_ ? -1 : interruption_descriptor(), POLLIN, 0}}};
    if (!poll_until(watched, deadline)) return false;
    if (watched[1].revents != 0) throw Error("it was interrupted while it waited for the agents");
    receive();
  }
  return true;
}

void AgentRegistry::on_hello(Node& node, from_agent::Hello hello) {
  const std::string name = hello.name = printable(hello.name);
  if (hello.version != DERAIL_VERSION) throw Error(name + " has another version of derail");
  const auto is_taken = [&](const std::string& wanted) {
    return std::ranges::any_of(nodes_, [&](const Node& other) { return other.name == wanted; });
  };
  for (int count = 2; is_taken(hello.name); ++count) hello.name = fmt::format("{}#{}", name, count);
  node = {std::move(hello)};
}

void AgentRegistry::on_batch(int index, std::string_view bytes) {
  Node& node = nodes_.at(index);
  const Clock::time_point now = Clock::now();
  for (from_agent::Message& message : decode_message<std::vector<from_agent::Message>>(bytes)) {
    if (const auto* hello = std::get_if<from_agent::Hello>(&message)) {
      on_hello(node, *hello);
    } else if (const auto* failure = std::get_if<from_agent::Failure>(&message)) {
      throw Error(fmt::format("on {}: {}", node.name, printable(failure->text)));
    } else if (const auto* pong = std::get_if<from_agent::Pong>(&message)) {
      const Duration trip = now.time_since_epoch() - pong->sent;
      node.clock.emplace_back(trip, now - trip / 2 - pong->time);
      if (node.clock.size() > most_pings_kept) node.clock.pop_front();
    } else if (is_complete_) {
      listener_.on_message(index, message);
    }
  }
  node.last_heard = now;
}

}  // namespace derail
