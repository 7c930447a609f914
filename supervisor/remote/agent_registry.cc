#include "derail/supervisor/remote/agent_registry.h"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>

#include "derail/core/system.h"
#include "derail/core/text.h"
#include "derail/supervisor/loop/interruption.h"
#include "derail/supervisor/remote/messages.h"

namespace derail {
namespace {

using namespace std::chrono_literals;

constexpr Duration time_to_join = 2min;
constexpr Duration between_pings = 2s;
constexpr size_t first_pings = 8;
constexpr size_t most_pings_kept = 32;

}  // namespace

struct AgentRegistry::Outboxes {
  // In order, since an order for all must not overtake one for a single node.
  std::vector<std::pair<int, Json>> frames;
};

Clock::time_point AgentRegistry::Node::when(Duration time) const {
  return std::min(Clock::now(), std::min_element(clock.begin(), clock.end())->second + time);
}

AgentRegistry::AgentRegistry(int hub, int count, const Json& brief, EventLoop& loop, Listener listener)
    : loop_(loop),
      listener_(std::move(listener)),
      hub_(hub),
      nodes_(count),
      outboxes_(std::make_unique<Outboxes>()) {
  const auto await_all = [&](const std::function<bool(const Node&)>& test, const char* what) {
    if (wait_until([&] { return std::all_of(nodes_.begin(), nodes_.end(), test); }, time_to_join)) return;
    throw Error(fmt::format("only {} of {} agents {} within {}",
                            std::count_if(nodes_.begin(), nodes_.end(), test), count, what,
                            format_duration(time_to_join)));
  };
  await_all([](const Node& node) { return !node.name.empty(); }, "joined");
  tell(every_node, brief);
  flush();
  for (size_t round = 1; round <= first_pings; ++round) {
    ping();
    await_all([&](const Node& node) { return node.clock.size() >= round; }, "answered");
  }
  is_complete_ = true;
  set_paused(false);
}

AgentRegistry::~AgentRegistry() = default;

void AgentRegistry::set_paused(bool paused) {
  watch_ = {};
  if (!paused) watch_ = loop_.on_readable(hub_.descriptor(), [this] { receive(); });
}

void AgentRegistry::ping() {
  tell(every_node, {{"is", "ping"}, {"sent", Clock::now().time_since_epoch()}});
  flush();
  next_ping_ = loop_.after(between_pings, [this] { ping(); });
}

void AgentRegistry::tell(int node, Json order) {
  auto& frames = outboxes_->frames;
  if (frames.empty() || frames.back().first != node) frames.emplace_back(node, Json::array());
  frames.back().second.push_back(std::move(order));
}

void AgentRegistry::flush() {
  for (const auto& [node, orders] : std::exchange(outboxes_->frames, {})) hub_.send(node, pack(orders));
}

void AgentRegistry::receive() {
  if (!hub_.receive([this](const NodeFrame& frame) { on_frame(frame); }))
    throw Error("the process that talks to the agents has ended");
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

void AgentRegistry::on_hello(Node& node, const Json& hello) {
  const std::string name = printable(hello.at("name").get<std::string>());
  if (hello.at("version") != DERAIL_VERSION) throw Error(name + " has another version of derail");
  const auto is_taken = [&](const std::string& wanted) {
    return std::any_of(nodes_.begin(), nodes_.end(), [&](const Node& other) { return other.name == wanted; });
  };
  std::string unique = name;
  for (int count = 2; is_taken(unique); ++count) unique = fmt::format("{}#{}", name, count);
  node = {unique, hello.at("address"), hello.at("interface"), hello.at("order")};
}

void AgentRegistry::on_frame(const NodeFrame& frame) {
  if (frame.node == every_node) throw Error(printable(frame.bytes));
  Node& node = nodes_.at(frame.node);
  if (frame.bytes.empty()) {
    if (!is_complete_) throw Error(fmt::format("the agent on {} was lost before the job began", node.name));
    node.is_lost = true;
    return listener_.on_lost(frame.node);
  }
  const Clock::time_point now = Clock::now();
  for (const Json& message : unpack(frame.bytes)) {
    const auto& what = message.at("is").get_ref<const std::string&>();
    if (what == "hello") {
      on_hello(node, message);
    } else if (what == "failure") {
      throw Error(fmt::format("on {}: {}", node.name, printable(message.at("text").get<std::string>())));
    } else if (what == "pong") {
      const Duration trip = now.time_since_epoch() - message.at("sent").get<Duration>();
      node.clock.emplace_back(trip, now - trip / 2 - message.at("time").get<Duration>());
      if (node.clock.size() > most_pings_kept) node.clock.pop_front();
    } else if (is_complete_) {
      listener_.on_message(frame.node, message);
    }
  }
  node.last_heard = now;
}

}  // namespace derail
