#include "derail/inject/network/switch.h"

namespace derail {
namespace {

constexpr size_t most_kept_frames = 8;
constexpr size_t most_kept_flows = 1024;
constexpr size_t most_delayed_bytes = size_t{256} << 20;

}  // namespace

bool Switch::Active::applies_to(const Flow& flow) const {
  return (flow.from == rank && peers.contains(flow.to) && effect.direction != Direction::in) ||
         (flow.to == rank && peers.contains(flow.from) && effect.direction != Direction::out);
}

void Switch::note_felt(Active& rule, const Flow& flow) const {
  if (!std::exchange(rule.was_felt, true)) listener_.on_felt(rule, flow);
}

void Switch::add(Rule rule) {
  Active& active = rules_.emplace_back(Active{std::move(rule)});
  if (!active.effect.resets_connections) return;
  for (auto& [flow, stream] : streams_) {
    if (!active.applies_to(flow) || std::exchange(stream.was_reset, true)) continue;
    if (!stream.is_closed) note_felt(active, flow);
    listener_.send(flow.to, reset_frame(flow, stream.next, std::nullopt));
  }
}

// The last lost frames are delivered now. TCP waits ever longer before it tries again, and would otherwise
// draw a partition out to twice its length.
void Switch::remove(int fault, int rank) {
  std::list<Active> ended;
  for (auto rule = rules_.begin(); rule != rules_.end();) {
    const auto current = rule++;
    if (current->fault == fault && current->rank == rank) ended.splice(ended.end(), rules_, current);
  }
  for (const Active& rule : ended) {
    for (const auto& [flow, frames] : rule.lost) {
      for (const std::string& frame : frames) take(frame);
    }
  }
}

// Answers as a host does that knows nothing of the connection.
bool Switch::refuse(const Packet& packet) {
  const Flow& flow = packet.flow;
  const auto stream = streams_.find(flow);
  bool is_refused = stream != streams_.end() && stream->second.was_reset;
  if (packet.opens && !packet.acknowledged) {
    streams_.erase(flow);
    streams_.erase(flow.reversed());
    is_refused = false;
    for (Active& rule : rules_) {
      if (!rule.effect.resets_connections || !rule.applies_to(flow)) continue;
      note_felt(rule, flow);
      is_refused = true;
    }
  }
  if (is_refused && !packet.resets) {
    listener_.send(flow.from, reset_frame(flow.reversed(), packet.acknowledged.value_or(0),
                                          packet.acknowledged ? std::nullopt : std::optional(packet.next)));
  }
  return is_refused;
}

void Switch::take(std::string_view frame) {
  const std::optional<Packet> packet = read_packet(frame);
  if (!packet) return;
  const Flow& flow = packet->flow;
  Duration delay{};
  bool is_lost = false;
  for (Active& rule : rules_) {
    if (!rule.effect.fate || !rule.applies_to(flow)) continue;
    note_felt(rule, flow);
    const PacketFate fate = rule.effect.fate(*packet, random_);
    delay += fate.delay;
    if (fate.is_lost && !std::exchange(is_lost, true) && packet->is_tcp &&
        rule.lost.size() < most_kept_flows) {
      std::deque<std::string>& kept = rule.lost[flow];
      if (kept.emplace_back(frame); kept.size() > most_kept_frames) kept.pop_front();
    }
  }
  if (is_lost) return;
  if (delay == Duration::zero() && delayed_.empty()) return deliver(*packet, frame);
  if (delayed_bytes_ > most_delayed_bytes) return;
  Clock::time_point& busy_until = busy_until_[{flow.from, flow.to}];
  busy_until = std::max(busy_until, Clock::now() + delay);
  delayed_.emplace(busy_until, frame);
  delayed_bytes_ += frame.size();
}

void Switch::deliver(const Packet& packet, std::string_view frame) {
  const Flow& flow = packet.flow;
  if (packet.is_tcp && refuse(packet)) return;
  listener_.send(flow.to, frame);
  if (packet.opens) streams_[flow].next = packet.next;
  const auto stream = packet.is_tcp ? streams_.find(flow) : streams_.end();
  if (stream == streams_.end()) return;
  if (static_cast<int32_t>(packet.next - stream->second.next) > 0) stream->second.next = packet.next;
  stream->second.is_closed = stream->second.is_closed || packet.closes;
  const auto back = streams_.find(flow.reversed());
  if (packet.resets || (packet.closes && back != streams_.end() && back->second.is_closed)) {
    streams_.erase(stream);
    streams_.erase(flow.reversed());
  }
}

std::optional<Clock::time_point> Switch::send_due() {
  while (!delayed_.empty() && delayed_.begin()->first <= Clock::now()) {
    const std::string frame = std::move(delayed_.extract(delayed_.begin()).mapped());
    delayed_bytes_ -= frame.size();
    if (const auto packet = read_packet(frame)) deliver(*packet, frame);
  }
  return delayed_.empty() ? std::nullopt : std::optional(delayed_.begin()->first);
}

}  // namespace derail
