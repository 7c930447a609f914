#include "derail/scenarios/report/trace.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "derail/core/folded_steps.h"
#include "derail/core/json.h"
#include "derail/core/text.h"
#include "derail/scenarios/report/lanes.h"

namespace derail {
namespace {

// Beyond this a trace is slow to open. Attempts, faults and saves are always there.
constexpr size_t most_steps = 200000;

// Whole numbers, so that rounding cannot make a slice stick out of the one that holds it.
int64_t microseconds(Duration time) {
  return std::chrono::duration_cast<std::chrono::microseconds>(time).count();
}

}  // namespace

void Trace::add(const ScenarioReport& scenario, const SavedRun& run) {
  const int process = ++last_id_;
  const auto emit = [&](const char* phase, const std::string& name, int thread, Json event) {
    event.update({{"ph", phase}, {"name", printable(name)}, {"pid", process}, {"tid", thread}});
    text_ += (std::exchange(has_events_, true) ? ",\n" : "") + dump_json(event);
    if (out_ != nullptr) *out_ << std::exchange(text_, {});
  };
  const auto slice = [](const char* category, Duration from, Duration until) {
    return Json{
        {"cat", category}, {"ts", microseconds(from)}, {"dur", microseconds(until) - microseconds(from)}};
  };
  emit("M", "process_name", process,
       {{"args", {{"name", printable(scenario.name + ": " + lowercase(run.title))}}}});

  struct Place {
    int thread;
    Duration last_step;
    Duration end;
  };
  std::map<Attempt, Place> places;
  for (const Lane& lane : lanes_of(run.history, scenario.settings.grace).all) {
    const int thread = ++last_id_;
    emit("M", "thread_name", thread,
         {{"args", {{"name", lane.task.empty() ? "job" : printable(lane.task)}}}});
    for (const Lane::Run& attempt : lane.runs) {
      emit("X", attempt.label, thread, slice("attempt", attempt.from, attempt.until));
      places[{lane.task, attempt.attempt}] = {thread, attempt.from, attempt.until};
    }
    for (const Lane::Mark& mark : lane.marks) {
      Json event = {{"cat", name_of(mark.kind)}, {"ts", microseconds(mark.time)}};
      if (mark.lasts == Duration()) {
        event["s"] = "t";
        emit("i", mark.label, thread, std::move(event));
        continue;
      }
      // These overlap steps and each other, so they get tracks of their own.
      const std::string name = fmt::format("{}: {}", lane.task, mark.label);
      event["id2"] = {{"local", fmt::format("{:#x}", ++last_id_)}};
      emit("b", name, thread, event);
      event["ts"] = microseconds(mark.time + mark.lasts);
      emit("e", name, thread, std::move(event));
    }
  }

  std::optional<std::string> first_task;
  find_step(run.history, [&](Timed<StepReported> step) {
    const auto place = places.find(step->who);
    if (place == places.end()) return false;
    auto& [thread, last_step, end] = place->second;
    if (steps_++ >= most_steps) {
      emit("i", "the later steps are left out", thread, {{"s", "p"}, {"ts", microseconds(step.time)}});
      return true;
    }
    const Duration now = std::clamp(step.time, last_step, end);
    Json event = slice("step", std::exchange(last_step, now), now);
    if (!first_task && !step->values.empty()) first_task = step->who.task;
    for (const auto& [name, text] : step->values) {
      event["args"][printable(name)] = printable(text);
      const std::optional<double> value = parse_number(text);
      if (value && std::isfinite(*value) && step->who.task == first_task)
        emit("C", step->who.task, process,
             {{"ts", microseconds(now)}, {"args", {{printable(name), *value}}}});
    }
    emit("X", fmt::format("step {}", step->step), thread, std::move(event));
    return false;
  });
}

std::string Trace::finish() const { return text_ + "\n]}\n"; }

}  // namespace derail
