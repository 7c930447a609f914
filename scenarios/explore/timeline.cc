#include "derail/scenarios/explore/timeline.h"

#include <algorithm>
#include <csignal>

#include "derail/checkpoint/journal/rebuild.h"
#include "derail/inject/scratch.h"
#include "derail/scenarios/checks/resumes.h"

namespace derail {
namespace {

size_t events_before(const Timeline& timeline, const Cut& cut) {
  return std::min(timeline.first_event + timeline.operation_of(cut).events, timeline.history.events.size());
}

// Returns, for each operation, how many steps the first task that reports any had reported.
std::vector<size_t> find_steps(Timeline& timeline) {
  const History& history = timeline.history;
  const History renumbered = counts_per_epoch(history) ? with_running_steps(history, true) : History();
  const std::vector<Event>& events = renumbered.events.empty() ? history.events : renumbered.events;
  const auto all = history.all<StepReported>();
  const auto followed = [&](size_t index) {
    const auto* step = std::get_if<StepReported>(&events[index].data);
    return step != nullptr && step->who.task == all[0]->who.task ? step : nullptr;
  };
  const int64_t shift = !all.empty() && all[0]->step == 0 ? 1 : 0;
  std::vector<size_t> counts;
  std::optional<int64_t> last;
  size_t count = 0;
  size_t next = timeline.first_event;
  const auto read_until = [&](size_t end) {
    for (; next < std::min(end, events.size()); ++next) {
      const StepReported* step = followed(next);
      if (step == nullptr || last == step->step + shift) continue;
      last = step->step + shift;
      ++count;
    }
  };
  for (const FileOperation& operation : timeline.journal.operations) {
    read_until(timeline.first_event + operation.events);
    counts.push_back(count);
    timeline.steps.push_back(last);
  }
  read_until(events.size());
  timeline.last_step_at =
      all.empty() ? counts.size() : std::lower_bound(counts.begin(), counts.end(), count) - counts.begin();
  return counts;
}

// For each operation, whether a thread is then in the middle of something that belongs to one save.
std::vector<bool> find_unfinished_work(const Journal& journal) {
  std::vector<bool> is_midway(journal.operations.size());
  std::map<int, size_t> previous;  // By thread.
  for (size_t index = 0; index < journal.operations.size(); ++index) {
    const FileOperation& operation = journal.operations[index];
    if (!is_saving(operation)) continue;
    const auto [entry, is_first] = previous.try_emplace(operation.thread, index);
    const size_t before = std::exchange(entry->second, index);
    const FileOp op = operation.call.op;
    const bool goes_on_writing = op == FileOp::write && journal.operations[before].node == operation.node &&
                                 journal.operations[before].call.op != FileOp::sync;
    const bool syncs_its_work = op == FileOp::sync && journal.operations[before].call.op != FileOp::sync;
    if (!is_first &&
        (syncs_its_work || (operation.is_in_background && (op == FileOp::rename || goes_on_writing))))
      std::fill(is_midway.begin() + static_cast<ptrdiff_t>(before) + 1,
                is_midway.begin() + static_cast<ptrdiff_t>(index) + 1, true);
  }
  return is_midway;
}

}  // namespace

bool is_saving(const FileOperation& operation) {
  return operation.is_on_checkpoints && operation.call.op != FileOp::read && !is_log(operation.call.path);
}

bool Timeline::is_between_saves(const Cut& cut) const {
  const auto save = std::partition_point(saves.begin(), saves.end(),
                                         [&](const Save& one) { return one.end < cut.operations; });
  return !cut.bytes && save != saves.end() && save->end == cut.operations && save->has_data &&
         save->end <= last_step_at;
}

void find_saves(Timeline& timeline, const Naming& naming) {
  const std::vector<size_t> step_counts = find_steps(timeline);
  const std::vector<bool> is_midway = find_unfinished_work(timeline.journal);
  const bool has_steps = !timeline.history.all<StepReported>().empty();
  std::set<std::string> begun;  // In the open save.
  bool is_only_staged = false;
  for (size_t index = 0; index < step_counts.size(); ++index) {
    const FileOperation& operation = timeline.journal.operations[index];
    if (!is_saving(operation)) continue;
    const FileCall& call = operation.call;
    // Without steps, the only sign of the next save is that a caller begins a file of the same shape again.
    const bool begins = call.op == FileOp::create || call.op == FileOp::mkdir || call.is_open;
    const std::string key = begins ? call.caller() + naming.shape_of(call) : "";
    const bool is_next = timeline.saves.empty() ||
                         (!is_midway[index] && !(is_only_staged && !begun.contains(key)) &&
                          (has_steps ? step_counts[index] != step_counts[timeline.saves.back().end - 1]
                                     : begun.contains(key)));
    if (is_next) {
      timeline.saves.push_back({index});
      begun.clear();
    }
    if (begins) begun.insert(key);
    Save& save = timeline.saves.back();
    save.end = index + 1;
    const bool brings_data = call.op == FileOp::write || !call.destination.empty();
    if (brings_data) {
      is_only_staged = (is_only_staged || !save.has_data) &&
                       is_scratch(call.destination.empty() ? call.path : call.destination);
    }
    is_only_staged = is_only_staged && (save.has_data || brings_data);
    save.has_data = save.has_data || brings_data;
  }
}

Trigger trigger_at(const Timeline& timeline, size_t operation, const Naming& naming) {
  const std::vector<FileOperation>& operations = timeline.journal.operations;
  const FileCall& call = operations[operation].call;
  const FileTrigger file{call.op, naming.glob_of(call), call.caller()};
  const auto nth =
      std::count_if(operations.begin(), operations.begin() + static_cast<ptrdiff_t>(operation) + 1,
                    [&](const FileOperation& earlier) {
                      return is_made_by(earlier.call, file.by) && matches(file, earlier.call);
                    });
  return {.attempt = timeline.attempt, .nth = static_cast<int>(nth), .file = file};
}

Fault fault_at(const Timeline& timeline, const Cut& cut, const std::string& kind, const Naming& naming) {
  Fault fault{.kind = kind,
              .when = trigger_at(timeline, timeline.index_of(cut), naming),
              .path = cut.only,
              .lose = cut.lose};
  if (fault.when.file) {
    fault.when.file->is_after = true;
    fault.when.file->bytes = cut.bytes;
  }
  return fault;
}

void lay_out(const Timeline& timeline, const Cut& cut) {
  if (timeline.parent != nullptr) lay_out(*timeline.parent, timeline.parent_cut);
  rebuild(timeline.journal, state_at(timeline.journal, {}), state_at(timeline.journal, cut));
}

bool has_saved(const Timeline& timeline, const Cut& cut) {
  const auto begin = timeline.history.events.begin();
  return std::any_of(begin, begin + static_cast<ptrdiff_t>(events_before(timeline, cut)),
                     [](const Event& event) {
                       return std::holds_alternative<Saved>(event.data) ||
                              std::holds_alternative<CheckpointsWritten>(event.data);
                     });
}

History splice(const Timeline& timeline, const Cut& cut, const Fault& fault, const History& resumed) {
  const auto begin = timeline.history.events.begin();
  History history{{begin, begin + static_cast<ptrdiff_t>(events_before(timeline, cut))}};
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
