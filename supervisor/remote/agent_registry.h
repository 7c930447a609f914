// The coordinator's line to its agents: who they are, what their clocks say, and which of them are lost.
#pragma once

#include <deque>
#include <nlohmann/json_fwd.hpp>

#include "derail/supervisor/loop/recorder.h"
#include "derail/supervisor/remote/frames.h"

namespace derail {

class AgentRegistry {
 public:
  struct Node {
    std::string name;
    std::string address;
    std::string interface;
    int64_t order = 0;  // As the launcher counts.
    bool is_lost = false;
    Clock::time_point last_heard;
    std::deque<std::pair<Duration, Clock::time_point>>
        clock;  // Round trips, each with where it puts time zero.

    // For a time of that node's recorder. It is out by at most half of the shortest recent round trip.
    Clock::time_point when(Duration time) const;
  };
  struct Listener {
    std::function<void(int node, const nlohmann::json&)> on_message;
    std::function<void(int node)> on_lost;
  };

  // Returns once `count` agents have joined and have taken the brief. Throws an Error if they do not.
  AgentRegistry(int hub, int count, const nlohmann::json& brief, EventLoop& loop, Listener listener);
  ~AgentRegistry();

  const std::vector<Node>& nodes() const { return nodes_; }

  // Queued until `flush`.
  void tell(int node, nlohmann::json order);
  void flush();

  // Goes on passing messages to the listener until `is_done`. False if that takes longer than `patience`.
  bool wait_until(const std::function<bool()>& is_done, Duration patience);

  void set_paused(bool paused);

 private:
  struct Outboxes;

  void receive();
  void on_frame(const NodeFrame& frame);
  void on_hello(Node& node, const nlohmann::json& hello);
  void ping();

  EventLoop& loop_;
  Listener listener_;
  FrameSocket hub_;
  std::vector<Node> nodes_;
  std::unique_ptr<Outboxes> outboxes_;
  bool is_complete_ = false;
  EventLoop::Handle watch_;
  EventLoop::Handle next_ping_;
};

}  // namespace derail
