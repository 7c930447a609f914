#include "derail/scenarios/engine/call_recording.h"

#include <algorithm>

namespace derail {
namespace {

constexpr size_t most_changes = 100'000;

bool goes_on_writing(const FileCalled& call) { return call.op == FileOp::write && call.request.empty(); }

}  // namespace

void CallRecording::add(const FileCalled& call, bool is_in_history) {
  if (call.op == FileOp::read || !call.destination.empty()) used_.insert(call.path);
  if (call.op != FileOp::read && call.op != FileOp::sync && changes_.size() < most_changes) keep(call);
  place_ += is_in_history ? 1 : 0;
}

// The lines of a log become one write.
void CallRecording::keep(const FileCalled& call) {
  for (auto last = changes_.rbegin(); last != changes_.rend(); ++last) {
    if (!goes_on_writing(call) || !goes_on_writing(last->call) || last->place != place_) break;
    if (last->call.path != call.path) continue;
    last->call.digest += call.digest;
    return;
  }
  changes_.push_back({call, place_});
}

bool CallRecording::replay(const History& history, size_t event,
                           const std::function<void(const FileCalled&)>& follow) const {
  const auto is_a_call = [](const Event& one) { return std::holds_alternative<FileCalled>(one.data); };
  const auto later = history.events.begin() + static_cast<ptrdiff_t>(event) + 1;
  const size_t end = place_ - std::count_if(later, history.events.end(), is_a_call);
  if (changes_.size() >= most_changes && changes_.back().place < end) return false;
  for (const Change& change : changes_) {
    if (change.place < end) follow(change.call);
  }
  return true;
}

}  // namespace derail
