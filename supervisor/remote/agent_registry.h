// The coordinator's connection to its agents: who they are, what their clocks say, and which of them are
// lost.
#pragma once

#include <deque>

#include "derail/core/frames.h"
#include "derail/supervisor/loop/event_loop.h"
#include "derail/supervisor/remote/job_spec.h"
#include "derail/supervisor/remote/messages.h"

namespace derail {

class AgentRegistry {
 public:
  struct Node : from_agent::Hello {  // With a name that is unique.
    bool is_lost = false;
    Clock::time_point last_heard;
    // Recent pings: the round-trip time, and the node's start time on our clock.
    std::deque<std::pair<Duration, Clock::time_point>> clock;

    // For a time of that node's recorder. It is out by at most half of the shortest recent round trip.
    Clock::time_point when(Duration time) const;
  };
  struct Listener {
    std::function<void(int node, from_agent::Message&)> on_message;
    std::function<void(int node)> on_lost;
  };

  // Returns once `count` agents have joined and have taken the job. Throws an Error if they do not.
  AgentRegistry(FrameReader& hub, int count, const JobSpec& spec, EventLoop& loop, Listener listener);

  const std::vector<Node>& nodes() const { return nodes_; }

  // To one node or to all. It is queued until `flush`.
  void tell(std::optional<int> node, to_agent::Message message);
  void flush();

  // Goes on passing messages to the listener until `is_done`. False if that takes longer than `patience`.
  bool wait_until(const std::function<bool()>& is_done, Duration patience);

  void set_paused(bool paused);

 private:
  void send(std::optional<int> node, std::string bytes) const;
  void receive();
  void on_batch(int index, std::string_view bytes);
  void on_hello(Node& node, from_agent::Hello hello);
  void ping();

  EventLoop& loop_;
  Listener listener_;
  FrameReader& hub_;
  std::vector<Node> nodes_;
  // In order, since a message for all must not overtake one for a single node.
  std::vector<std::pair<std::optional<int>, std::vector<to_agent::Message>>> batches_;
  bool is_complete_ = false;
  EventLoop::Handle watch_;
  EventLoop::Handle next_ping_;
};

}  // namespace derail
