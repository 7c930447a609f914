#include "derail/scenarios/engine/timeline.h"

#include <algorithm>
#include <csignal>

#include "derail/checkpoint/storage/rebuild.h"
#include "derail/scenarios/analysis/resumes.h"
#include "derail/scenarios/analysis/saves.h"

namespace derail {
namespace {

size_t event_of(const Timeline& timeline, const FileOperation& operation) {
  return std::min(timeline.first_event + operation.events, timeline.history.events.size());
}

// Whether the history has the operation as a FileCalled.
bool has_event(const Timeline& timeline, const FileOperation& operation) {
  const size_t event = event_of(timeline, operation);
  const auto* called = event < timeline.history.events.size()
                           ? std::get_if<FileCalled>(&timeline.history.events[event].data)
                           : nullptr;
  return operation.is_on_checkpoints && called != nullptr && called->op == operation.call.op &&
         called->path == operation.call.path;
}

size_t events_before(const Timeline& timeline, const Cut& cut) {
  const FileOperation& operation = timeline.operation_of(cut);
  return event_of(timeline, operation) + (has_event(timeline, operation) ? 1 : 0);
}

std::optional<size_t> last_announced_save(const Timeline& timeline, const Cut& cut) {
  const auto next = std::ranges::lower_bound(timeline.announced_saves, events_before(timeline, cut));
  return next == timeline.announced_saves.begin() ? std::nullopt : std::optional(*std::prev(next));
}

}  // namespace

bool is_saving(const FileOperation& operation) { return operation.is_in_a_save; }

bool Timeline::is_between_saves(const Cut& cut) const {
  const auto save = std::partition_point(saves.begin(), saves.end(),
                                         [&](const Save& one) { return one.end < cut.operations; });
  return !cut.bytes && save != saves.end() && save->end == cut.operations && save->has_data;
}

void mark_saves(Timeline& timeline, const SaveLayout& layout) {
  timeline.announced_saves.clear();
  for (size_t event = 0; event < timeline.history.events.size(); ++event) {
    if (std::holds_alternative<Saved>(timeline.history.events[event].data))
      timeline.announced_saves.push_back(event);
  }
  const History& history = timeline.history;
  const StepIndex steps(history);
  std::vector<FileOperation>& operations = timeline.journal.operations;
  std::map<size_t, size_t> by_event;
  timeline.steps.clear();
  timeline.last_step_at = operations.size();
  const int all_steps = steps.count_before(history.events.size());
  for (size_t index = 0; index < operations.size(); ++index) {
    const size_t event = event_of(timeline, operations[index]);
    operations[index].is_in_a_save = false;
    if (has_event(timeline, operations[index])) by_event[event] = index;
    timeline.steps.push_back(layout.is_log_behind ? std::nullopt : steps.at(event));
    if (timeline.steps.back() && steps.count_before(event) == all_steps)
      timeline.last_step_at = std::min(timeline.last_step_at, index);
  }
  timeline.saves.clear();
  for (const ObservedSave& observed :
       find_saves(history, trace_files(history, steps, layout.final_shapes), steps, layout).all) {
    if (observed.events.front() < timeline.first_event) continue;
    Save save{operations.size(), timeline.saves.empty() ? 0 : timeline.saves.back().end, observed.has_data};
    for (const size_t event : observed.events) {
      if (!by_event.contains(event)) continue;
      operations[by_event[event]].is_in_a_save = true;
      if (!layout.is_log_behind)
        timeline.steps[by_event[event]] = std::max(timeline.steps[by_event[event]], observed.step);
      save.begin = std::min(save.begin, by_event[event]);
      save.end = std::max(save.end, by_event[event] + 1);
      if (event <= observed.whole_at) save.whole_at = by_event[event] + 1;
    }
    if (save.begin < save.end) timeline.saves.push_back(save);
  }
}

Trigger trigger_at(const Timeline& timeline, size_t operation, const PathNormalizer& normalizer) {
  const std::vector<FileOperation>& operations = timeline.journal.operations;
  const FileCall& call = operations[operation].call;
  // Which rank makes a folder is a race.
  const FileTrigger file{call.op, normalizer.glob_of(call), call.op == FileOp::mkdir ? "all" : call.caller()};
  const auto nth =
      std::count_if(operations.begin(), operations.begin() + static_cast<ptrdiff_t>(operation) + 1,
                    [&](const FileOperation& earlier) {
                      return is_made_by(earlier.call, file.by) && matches(file, earlier.call);
                    });
  return {.attempt = timeline.attempt, .nth = static_cast<int>(nth), .file = file};
}

Fault fault_at(const Timeline& timeline, const Cut& cut, const std::string& kind,
               const PathNormalizer& normalizer) {
  Fault fault{.kind = kind,
              .when = trigger_at(timeline, timeline.index_of(cut), normalizer),
              .path = cut.only,
              .lose = cut.lose};
  if (fault.when.file) {
    fault.when.file->is_after = true;
    fault.when.file->bytes = cut.bytes;
  }
  return fault;
}

void build_crash_state(const Timeline& timeline, const Cut& cut) {
  if (timeline.parent != nullptr) build_crash_state(*timeline.parent, timeline.parent_cut);
  rebuild(timeline.journal, state_at(timeline.journal, {}), state_at(timeline.journal, cut));
}

bool has_saved(const Timeline& timeline, const Cut& cut) {
  return last_announced_save(timeline, cut) ||
         std::ranges::any_of(timeline.saves,
                             [&](const Save& save) { return save.has_data && save.end <= cut.operations; }) ||
         (timeline.parent != nullptr && has_saved(*timeline.parent, timeline.parent_cut));
}

DueSave due_save_at(const Timeline& timeline, const Cut& cut) {
  DueSave due = timeline.parent != nullptr ? due_save_at(*timeline.parent, timeline.parent_cut) : DueSave();
  for (const Save& save : timeline.saves)
    due.first += save.has_data && save.whole_at <= cut.operations ? 1 : 0;
  if (const auto event = last_announced_save(timeline, cut); event && *event >= timeline.first_event)
    due.second = std::get<Saved>(timeline.history.events[*event].data).step;
  return due;
}

History splice(const Timeline& timeline, const Cut& cut, const Fault& fault, const History& resumed) {
  const auto begin = timeline.history.events.begin();
  History history{{begin, begin + static_cast<ptrdiff_t>(events_before(timeline, cut))}};
  if (cut.bytes && has_event(timeline, timeline.operation_of(cut)))
    std::get<FileCalled>(history.events.back().data).is_torn = true;
  Duration now{};
  for (const Event& event : history.events) now = std::max(now, event.time);
  const auto add = [&](EventData data) { history.events.push_back({now += Duration(1), std::move(data)}); };

  std::map<Attempt, int> running;
  Restarted restarted;
  for (const auto start : history.all<TaskStarted>()) {
    if (start->who.number != timeline.attempt) continue;
    running[start->who] = start->pid;
    restarted.ended.push_back(start->who);
  }
  for (const auto exit : history.all<TaskExited>()) running.erase(exit->who);
  const int number = static_cast<int>(timeline.faults.size());
  for (const auto& [who, pid] : running)
    add(FaultFired{number, fault.kind, who, Effect::fatal, SIGKILL, timeline.steps[timeline.index_of(cut)],
                   "", pid, true});
  for (const auto& [who, pid] : running) add(TaskExited{who, {0, SIGKILL}, now});
  add(std::move(restarted));

  for (const Event& own : resumed.events) {
    if (std::holds_alternative<JobStarted>(own.data)) continue;
    Event event = shifted(own, now);
    std::visit(
        [&](auto& data) {
          if constexpr (requires { data.fault; }) data.fault += number + 1;
        },
        event.data);
    history.events.push_back(std::move(event));
  }
  return history;
}

}  // namespace derail
