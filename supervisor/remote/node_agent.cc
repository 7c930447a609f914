#include "derail/supervisor/remote/node_agent.h"

#include <sys/socket.h>

#include <cstring>

#include "derail/core/local_socket.h"
#include "derail/supervisor/job/sockets.h"
#include "derail/supervisor/remote/messages.h"

namespace derail {

struct NodeAgent::Outbox {
  Json messages = Json::array();
};

NodeAgent::NodeAgent(int coordinator, EventLoop& loop, Recorder& recorder, Supervisor& supervisor,
                     const Path& root)
    : loop_(loop),
      recorder_(recorder),
      supervisor_(supervisor),
      task_group_(supervisor.task_group()),
      coordinator_(coordinator),
      outbox_(std::make_unique<Outbox>()),
      meeting_socket_(listen_at(barrier_socket(root), SOCK_SEQPACKET)) {
  orders_ = loop.on_readable(coordinator, [this] {
    if (!coordinator_.receive([this](const NodeFrame& frame) { obey(frame.bytes); })) leave();
  });
  arrivals_ = loop.on_readable(meeting_socket_.get(), [this] { accept_members(); });
  recorder.redirect(
      {std::bind_front(&NodeAgent::on_event, this), [this](std::string_view prefix, std::string_view line) {
         outbox_->messages.push_back({{"is", "line"}, {"prefix", prefix}, {"text", line}});
       }});
}

NodeAgent::~NodeAgent() { recorder_.redirect({}); }

void NodeAgent::leave() {
  orders_ = {};
  supervisor_.abandon();
}

void NodeAgent::on_event(const Event& event) {
  Json message = {{"is", "event"}, {"event", encode(event)}};
  if (const auto* exit = std::get_if<TaskExited>(&event.data))
    message["hides_a_death"] = task_group_.find(exit->who.task)->has_lost_its_workload();
  if (const auto* step = std::get_if<StepReported>(&event.data))
    message["is_linked"] = task_group_.find(step->who.task)->has_library();
  outbox_->messages.push_back(std::move(message));
}

void NodeAgent::obey(const std::string& frame) {
  const auto runs_in = [&](const Json& order) {
    std::vector<TaskRun*> runs;
    for (const size_t rank : order.at("ranks").get<std::vector<size_t>>())
      runs.push_back(task_group_.runs().at(rank));
    return runs;
  };
  const auto answer = [&](Json content) {
    outbox_->messages.push_back({{"is", "answer"}, {"content", std::move(content)}});
  };
  for (const Json& order : unpack(frame)) {
    const std::string what = order.at("is");
    if (what == "ping") {
      const Json pong = {
          {"is", "pong"}, {"sent", order.at("sent")}, {"time", recorder_.since_start(Clock::now())}};
      coordinator_.send(0, pack(Json::array({pong})));
    } else if (what == "place") {
      task_group_.follow(order.at("attempt"), order.at("placement").get<Placement>());
    } else if (what == "launch") {
      occupied_[&task_group_.start_as_told(order.at("rank"), order.at("attempt"), order.at("may_resume"))] =
          false;
    } else if (what == "stop" || what == "kill" || what == "heal") {
      TaskRun& run = *runs_in(order).at(0);
      if (what != "heal") task_group_.spare(run);
      what == "stop" ? run.stop() : what == "kill" ? run.kill() : static_cast<void>(run.heal());
    } else if (what == "fire" || what == "fired") {
      const Firing firing{order.at("fault"), order.at("rank")};
      what == "fire" ? task_group_.injector().fire({firing})
                     : task_group_.injector().schedule().note_fired(firing);
    } else if (what == "fault") {
      task_group_.injector().add(order.at("fault").get<Fault>());
    } else if (what == "met") {
      const Json& rank = order.at("rank");
      std::erase_if(waiting_, [&](const auto& member) {
        const bool is_meant = rank.is_null() || rank == member.first;
        if (is_meant) send_message(member.second, order.at("answer").get_ref<const std::string&>());
        return is_meant;
      });
    } else if (what == "stacks") {
      answer(as_json(task_group_.inspect()));
    } else if (what == "see-off") {
      task_group_.finalize(runs_in(order));
      answer({});
    } else if (what == "close") {
      supervisor_.close();
    }
  }
}

void NodeAgent::accept_members() {
  while (ScopedFd socket{accept4(meeting_socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)}) {
    Member& member = members_.emplace_back(Member{std::move(socket)});
    member.watch = loop_.on_readable(member.socket.get(), [this, &member] { hear(member); });
  }
}

void NodeAgent::hear(Member& member) {
  protocol::Arrival arrival;
  std::string bytes(sizeof(arrival) + protocol::max_piece_bytes, '\0');
  const ssize_t size = receive_message(member.socket.get(), bytes);
  if (size < 0 && errno == EAGAIN) return;
  if (std::cmp_less(size, sizeof(arrival))) {
    std::erase_if(waiting_, [&](const auto& entry) { return entry.second == member.socket.get(); });
    members_.remove_if([&](const Member& other) { return &other == &member; });
    return;
  }
  bytes.resize(size);
  std::memcpy(&arrival, bytes.data(), sizeof(arrival));
  if (arrival.withdraws == 0) waiting_[arrival.rank] = member.socket.get();
  tell_of_members();
  outbox_->messages.push_back({{"is", "arrival"}, {"bytes", std::move(bytes)}});
}

// The segment knows also of a worker that has died, or come back, under a wrapper that lives on.
void NodeAgent::tell_of_members() {
  for (auto& [run, is_gone] : occupied_) {
    const TaskSlot* slot = run->is_running() ? &run->segment->slot(run->info.rank) : nullptr;
    if (slot == nullptr || slot->gone == is_gone) continue;
    is_gone = !is_gone;
    const std::string_view fate(slot->fate.data(), strnlen(slot->fate.data(), slot->fate.size()));
    outbox_->messages.push_back(
        {{"is", is_gone ? "gone" : "back"}, {"rank", run->info.rank}, {"fate", fate}});
  }
}

void NodeAgent::after_turn() {
  Json& messages = outbox_->messages;
  const bool is_lost = task_group_.injector().has_lost_the_node();
  tell_of_members();
  std::erase_if(occupied_, [&](const auto& entry) {
    const TaskRun* run = entry.first;
    if (run->is_running() || run->has_processes()) return false;
    messages.push_back({{"is", "vacated"}, {"rank", run->info.rank}, {"attempt", run->who.number}});
    return true;
  });
  const Supervisor::Progress progress = supervisor_.progress();
  if (progress.signs != told_.signs)
    messages.push_back({{"is", "progress"}, {"is_step", progress.steps != told_.steps}});
  told_ = progress;
  if (!messages.empty() && !coordinator_.send(0, pack(std::exchange(messages, Json::array())))) leave();
  if (!is_lost) return;
  // Without a word: the coordinator has to find out as it would about a real loss.
  shutdown(coordinator_.descriptor(), SHUT_RDWR);
  leave();
}

}  // namespace derail
