#include "derail/scenarios/analysis/signal_answers.h"

#include <algorithm>
#include <csignal>

#include "derail/core/folded_steps.h"
#include "derail/inject/kinds.h"

namespace derail {
namespace {

constexpr Duration timer_lag = std::chrono::milliseconds(500);

// An emergency save may be unlike the others, and then only its use shows that it was whole.
void add_saves(const RunAnalysis& analysis, Duration end, SignalAnswer& answer) {
  const Duration since = answer.fault.time;
  const auto note = [&](Duration time) {
    if (time > since && time <= end && !answer.saved_after) answer.saved_after = time - since;
  };
  for (const auto saved : analysis.history.all<Saved>()) note(saved.time);
  const std::vector<Event>& events = analysis.history.events;
  for (int index = 0; index < std::ssize(analysis.saves.all); ++index) {
    const ObservedSave& save = analysis.saves.all[index];
    if (!save.has_data || events[save.events.back()].time > end) continue;
    const bool was_read = std::ranges::any_of(analysis.saves.read, [&](const auto& read) {
      return read.second == index && events[read.first].time > end;
    });
    answer.has_begun_a_save = answer.has_begun_a_save || events[save.events.front()].time > since;
    if (is_whole(save, *analysis.layout) || was_read) note(events[save.events.back()].time);
  }
}

void add_ends(const RunAnalysis& analysis, Duration end, SignalAnswer& answer) {
  const Duration since = answer.fault.time;
  const auto note = [&](const ExitStatus& status, Duration time, std::optional<int> rank) {
    if (time < since || time > end) return;
    if (status.signal != SIGKILL) {
      answer.has_lost_a_peer =
          answer.has_lost_a_peer || (status.signal != 0 && (!answer.stall || time < answer.stall->time));
      answer.ended_after = std::max(answer.ended_after.value_or(Duration()), time - since);
    } else if (!answer.killed_after || time - since < answer.killed_after) {
      answer.killed_after = time - since;
      answer.killed_by_launcher = time - since < answer.fault->grace ? rank : std::nullopt;
    }
  };
  for (const AttemptRecord& ending : analysis.exits.all()) {
    const auto is_its_own_doing = [&](Duration time) {
      return !ending.stop_requested || time < ending.stop_requested;
    };
    for (const auto& rank : ending.rank_exits) {
      if (is_its_own_doing(rank.time) &&
          (!ending.exit ||
           rank.time <= ending.exit->time + timer_lag * (rank.time - since >= answer.fault->grace ? 1 : 0)))
        note(rank->status, rank.time, rank->rank);
    }
    if (ending.exit && is_its_own_doing(ending.exit->time))
      note((*ending.exit)->status, ending.exit->time, std::nullopt);
  }
  if (answer.killed_after) answer.ended_after.reset();
}

}  // namespace

bool is_a_sign_of_work(const EventData& data) {
  return std::holds_alternative<StepReported>(data) || std::holds_alternative<FileCalled>(data) ||
         std::holds_alternative<Saved>(data);
}

Duration longest_time_without_work(const History& run, Duration until, bool with_start) {
  Duration longest{};
  std::optional<Duration> last;
  for_each_event(run, [&](const Event& event, size_t) {
    if (event.time > until) return;
    const bool is_a_start = std::holds_alternative<TaskStarted>(event.data);
    if (!is_a_start && !is_a_sign_of_work(event.data) && !std::holds_alternative<JobEnded>(event.data))
      return;
    if (last && !is_a_start) longest = std::max(longest, event.time - *last);
    const auto* call = std::get_if<FileCalled>(&event.data);
    const bool is_training = is_a_sign_of_work(event.data) && (call == nullptr || call->op == FileOp::write);
    last = with_start || (!is_a_start && (last || is_training)) ? std::optional(event.time) : std::nullopt;
  });
  return longest;
}

std::vector<SignalAnswer> find_signal_answers(const RunAnalysis& analysis) {
  const History& history = analysis.history;
  std::vector<SignalAnswer> answers;
  Duration end{-1};
  for (const auto fault : history.all<FaultFired>()) {
    const AttemptRecord* victim = analysis.exits.find(fault->who);
    if (type_of(fault->kind) != FaultType::preempt || victim == nullptr || fault.time <= end) continue;
    end = victim->replaced ? victim->replaced->time : history.events.back().time;
    SignalAnswer& answer = answers.emplace_back(SignalAnswer{fault});
    for (const auto received : history.all<SignalReceived>()) {
      if (received.time < fault.time || received.time > end) continue;
      answer.was_received = true;
      answer.was_caught = answer.was_caught || received->is_caught;
    }
    for (const auto stall : history.all<Stalled>()) {
      const bool is_in_grace =
          stall.time > fault.time && stall.time <= std::min(end, fault.time + fault->grace + timer_lag);
      if (!answer.stall && !stall->whole_run_timed_out &&
          (is_in_grace || (stall->after_signal != 0 && stall.time > fault.time && stall.time <= end)))
        answer.stall = stall;
    }
    add_saves(analysis, end, answer);
    add_ends(analysis, end, answer);
  }
  return answers;
}

bool is_an_answer(const Timed<Stalled>& stall, const std::vector<SignalAnswer>& answers) {
  return stall->after_signal != 0 || std::ranges::any_of(answers, [&](const SignalAnswer& answer) {
           return answer.was_caught && answer.saved_after && !stall->whole_run_timed_out &&
                  stall.time > answer.fault.time && stall.time <= answer.fault.time + answer.fault->grace;
         });
}

}  // namespace derail
