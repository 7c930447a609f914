#include "derail/supervisor/network/network.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>

#include "derail/core/error.h"
#include "derail/supervisor/sandbox/namespaces.h"

namespace derail {
namespace {

ScopedFd make_event() { return ScopedFd(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an event")); }

void clear_event(int event) {
  eventfd_t count = 0;
  eventfd_read(event, &count);
}

// By default all that the target does not name. If it names everybody, each is on its own.
std::set<int> peers_of(const Fault& fault, const TaskInfo& target, const std::vector<TaskInfo>& tasks) {
  const auto is_target = [&](const TaskInfo& task) { return is_named_by(task, fault.target); };
  const bool names_all = std::all_of(tasks.begin(), tasks.end(), is_target);
  std::set<int> peers;
  for (const TaskInfo& task : tasks) {
    const bool is_peer = fault.peers.empty()
                             ? names_all || !is_target(task)
                             : std::any_of(fault.peers.begin(), fault.peers.end(),
                                           [&](const auto& name) { return is_named_by(task, name); });
    if (is_peer && task.rank != target.rank) peers.insert(task.rank);
  }
  return peers;
}

}  // namespace

Network::Network(std::vector<TaskInfo> tasks, uint64_t seed, EventLoop& loop, Recorder& recorder,
                 std::function<void()> on_healed)
    : tasks_(std::move(tasks)),
      loop_(loop),
      recorder_(recorder),
      on_healed_(std::move(on_healed)),
      links_(tasks_.size()),
      news_(make_event()),
      wake_(make_event()),
      watch_(loop.on_readable(news_.get(), [this] { catch_up(); })),
      switch_({std::bind_front(&Links::send, &links_),
               [this](const Switch::Rule& rule, const Flow& flow) {
                 felt_.push_back({{rule.rank, rule.fault}, flow, Clock::now()});
                 eventfd_write(news_.get(), 1);
               }},
              seed),
      thread_(std::bind_front(&Network::pass_frames, this)) {}

Network::~Network() {
  thread_.request_stop();
  eventfd_write(wake_.get(), 1);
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
    std::array<pollfd, 2> watched = {{{links_.descriptor(), POLLIN, 0}, {wake_.get(), POLLIN, 0}}};
    const timespec wait = to_timespec(due ? *due - Clock::now() : forever);
    ppoll(watched.data(), watched.size(), &wait, nullptr);
    if (watched[1].revents != 0) clear_event(wake_.get());
    const std::lock_guard lock(mutex_);
    links_.receive(std::bind_front(&Switch::take, &switch_));
    due = switch_.send_due();
  }
}

void Network::trouble(int number, const Fault& fault, const NetworkFault& trouble, const TaskRun& run) {
  std::set<int> peers = peers_of(fault, run.info, tasks_);
  if (peers.empty()) throw Error(run.info.name + " has no peer on the network");
  const Key key{run.info.rank, number};
  if (standing_.contains(key)) end(key, false);
  Standing& standing = standing_[key] = {run.who, trouble.kind == NetworkFault::Kind::partition};
  {
    const std::lock_guard lock(mutex_);
    switch_.add({number, run.info.rank, std::move(peers), trouble});
  }
  if (fault.lasts) {
    standing.timer = loop_.after(*fault.lasts, [this, key] { end(key, true); });
  } else if (trouble.kind == NetworkFault::Kind::reset) {
    standing.timer = loop_.after(Duration::zero(), [this, key] { end(key, false); });
  }
}

void Network::end(Key key, bool is_healed) {
  {
    const std::lock_guard lock(mutex_);
    switch_.remove(key.second, key.first);
  }
  eventfd_write(wake_.get(), 1);
  catch_up();
  const Standing standing = std::move(standing_.extract(key).mapped());
  if (is_healed) recorder_.record(FaultHealed{key.second, standing.who});
  if (is_healed && standing.is_partition) on_healed_();
}

bool Network::end_all(const TaskRun& run, bool is_healed) {
  std::vector<Key> keys;
  for (const auto& [key, standing] : standing_) {
    if (standing.who == run.who) keys.push_back(key);
  }
  for (const Key& key : keys) end(key, is_healed);
  return !keys.empty();
}

bool Network::heal(const TaskRun& run) { return end_all(run, true); }
void Network::on_replaced(const TaskRun& run) { end_all(run, false); }

void Network::catch_up() {
  clear_event(news_.get());
  const std::lock_guard lock(mutex_);
  for (const auto& [key, flow, time] : std::exchange(felt_, {})) {
    const bool goes_out = flow.from == key.first;
    recorder_.record(FaultFelt{key.second, standing_.at(key).who,
                               fmt::format("traffic {} {}", goes_out ? "to" : "from",
                                           tasks_.at(goes_out ? flow.to : flow.from).name)},
                     time);
  }
}

}  // namespace derail
