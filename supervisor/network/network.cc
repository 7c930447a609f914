#include "derail/supervisor/network/network.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <array>

#include "derail/core/error.h"
#include "derail/inject/network/peers.h"
#include "derail/supervisor/process/namespaces.h"

namespace derail {
namespace {

ScopedFd make_event() { return ScopedFd(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an event")); }

void clear_event(int event) {
  eventfd_t count = 0;
  eventfd_read(event, &count);
}

}  // namespace

Network::Network(std::vector<TaskInfo> tasks, uint64_t seed, EventLoop& loop, Recorder& recorder,
                 std::function<void()> on_healed)
    : tasks_(std::move(tasks)),
      loop_(loop),
      recorder_(recorder),
      on_healed_(std::move(on_healed)),
      links_(tasks_.size()),
      wake_loop_(make_event()),
      wake_thread_(make_event()),
      watch_(loop.on_readable(wake_loop_.get(), [this] { catch_up(); })),
      switch_({std::bind_front(&Links::send, &links_),
               [this](const Switch::Rule& rule, const Flow& flow) {
                 felt_.push_back({{rule.rank, rule.fault}, flow, Clock::now()});
                 eventfd_write(wake_loop_.get(), 1);
               }},
              seed),
      thread_(std::bind_front(&Network::pass_frames, this)) {}

Network::~Network() {
  thread_.request_stop();
  eventfd_write(wake_thread_.get(), 1);
}

std::optional<std::string> Network::why_impossible() {
  return why_namespaces_fail({.network = true}, [] { const Links links(1); });
}

Placement Network::placement() const {
  Placement placement{.interface = Links::interface};
  for (const TaskInfo& task : tasks_) placement.hosts.push_back(host_of(task.rank));
  return placement;
}

void Network::pass_frames(const std::stop_token& stop) {
  std::optional<Clock::time_point> due;
  while (!stop.stop_requested()) {
    std::array<pollfd, 2> watched = {{{links_.descriptor(), POLLIN, 0}, {wake_thread_.get(), POLLIN, 0}}};
    const timespec wait = to_timespec(due ? *due - Clock::now() : forever);
    ppoll(watched.data(), watched.size(), &wait, nullptr);
    if (watched[1].revents != 0) clear_event(wake_thread_.get());
    const std::lock_guard lock(mutex_);
    links_.receive(std::bind_front(&Switch::take, &switch_));
    due = switch_.send_due();
  }
}

void Network::add_fault(int number, const Fault& fault, const NetworkFault& effect, const TaskInfo& task,
                        const Attempt& who) {
  std::set<int> peers = peers_of(fault, task, tasks_);
  if (peers.empty()) throw Error(task.name + " has no peer on the network");
  const Key key{task.rank, number};
  if (active_.contains(key)) end(key, false);
  ActiveFault& active = active_[key] = {who, effect.stalls_job};
  {
    const std::lock_guard lock(mutex_);
    switch_.add({number, task.rank, std::move(peers), effect});
  }
  if (fault.lasts) {
    active.timer = loop_.after(*fault.lasts, [this, key] { end(key, true); });
  } else if (effect.resets_connections) {
    active.timer = loop_.after(Duration::zero(), [this, key] { end(key, false); });
  }
}

void Network::end(Key key, bool is_healed) {
  {
    const std::lock_guard lock(mutex_);
    switch_.remove(key.second, key.first);
  }
  eventfd_write(wake_thread_.get(), 1);
  catch_up();
  const ActiveFault active = std::move(active_.extract(key).mapped());
  if (is_healed) recorder_.record(FaultHealed{key.second, active.who});
  if (is_healed && active.stalls_job) on_healed_();
}

bool Network::end_all(const Attempt& who, bool is_healed) {
  std::vector<Key> keys;
  for (const auto& [key, active] : active_) {
    if (active.who == who) keys.push_back(key);
  }
  for (const Key& key : keys) end(key, is_healed);
  return !keys.empty();
}

void Network::catch_up() {
  clear_event(wake_loop_.get());
  const std::lock_guard lock(mutex_);
  for (const auto& [key, flow, time] : std::exchange(felt_, {})) {
    const bool goes_out = flow.from == key.first;
    recorder_.record(FaultFelt{key.second, active_.at(key).who,
                               fmt::format("traffic {} {}", goes_out ? "to" : "from",
                                           tasks_.at(goes_out ? flow.to : flow.from).name)},
                     time);
  }
}

}  // namespace derail
