#include "derail/scenarios/engine/rejoin.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "derail/checkpoint/storage/disk_state.h"
#include "derail/core/state_watch.h"
#include "derail/scenarios/engine/compare_rules.h"

namespace derail {
namespace {

std::optional<uint64_t> digest_in(const FileDigests& files, const std::string& name) {
  const auto found = files.find(name);
  return found != files.end() ? std::optional(found->second) : std::nullopt;
}

int due_save_of(const RunAnalysis& analysis) {
  const std::optional<Restore::Save>& due = analysis.restores.back().due;
  return due ? due->number : 0;
}

// One that a job makes as it resumes need not meet what the crash has left.
const ObservedSave* next_save_of(const RunAnalysis& analysis) {
  const size_t restart = analysis.restores.back().event;
  int passed_over = analysis.layout->saves_on_resume.value_or(1);
  for (const ObservedSave& save : analysis.saves.all) {
    if (save.has_data && save.events.front() > restart && passed_over-- <= 0) return &save;
  }
  return nullptr;
}

// A job that reports no steps is taken to train between any two saves.
const ObservedSave* save_after_training(const RunAnalysis& analysis, const ObservedSave& earlier) {
  const std::vector<Event>& events = analysis.history.events;
  const auto is_a_step = [](const Event& event) { return std::holds_alternative<StepReported>(event.data); };
  const auto end = events.begin() + static_cast<ptrdiff_t>(earlier.events.back());
  const auto step = std::ranges::any_of(events, is_a_step) ? std::find_if(end, events.end(), is_a_step) : end;
  for (const ObservedSave& save : analysis.saves.all) {
    if (save.has_data && std::cmp_greater(save.events.front(), step - events.begin())) return &save;
  }
  return nullptr;
}

}  // namespace

// What a job has taken from a torn file it saves again, so the next save shows that if all its bytes repeat.
// What it takes from a file beside its saves may go back into that file alone, where nothing compares it.
bool ResumeTrace::tolerates(const std::string& name, const FileDigests& other_state,
                            const SaveLayout& layout) const {
  const std::optional<uint64_t> had = digest_in(crash_state, name);
  return had == digest_in(other_state, name) || (are_all_bytes_known && (!had || replaced.contains(name)) &&
                                                 layout.members.contains(layout.key_of(name)));
}

RejoinWatch::RejoinWatch(const RejoinPlan& plan, const SaveLayout& layout, const PathNormalizer& normalizer,
                         const Scenario& scenario, Path memory_folder)
    : plan_(plan),
      file_rules_{layout, normalizer, *plan.varying_files},
      rules_(compare_rules_of(scenario)),
      files_(plan.crash_state, file_rules_),
      job_(scenario.job),
      side_files_(plan.crash_state, file_rules_, job_),
      memory_folder_(std::move(memory_folder)) {
  for (size_t index = 0; index < plan.known.size(); ++index) candidates_.insert(index);
}

std::pair<uint64_t, uint64_t> RejoinWatch::digests_of(const StepReported& step) const {
  uint64_t values = 0;
  for (const auto& [name, value] : step.values) {
    if (!rules_.ignores(name)) values += digest_of(fmt::format("{} {}", name, value), 0);
  }
  return {digest_of(fmt::format("{} {} {}", step.who.task, step.epoch.value_or(-1), step.step), 0), values};
}

bool RejoinWatch::has_caught_up_with(const ResumeTrace& known) const {
  const auto is_as_in_the_other = [&](const auto& entry) {
    const auto& [name, digest] = entry;
    const bool is_read =
        known.opened.contains(name) || known.moved.contains(name) || plan_.always_used.contains(name);
    // If the other has written it anew, this one may be torn.
    const bool is_left_there_too = known.crash_state.contains(name) && !known.replaced.contains(name);
    return digest == SaveTracker::folder ||
           (is_left_there_too && (!is_read || digest_in(known.crash_state, name) == digest));
  };
  return files_.entry_count() == known.entries.size() && files_.has_saved(known.save) &&
         (files_.are_all_bytes_known() || !known.are_all_bytes_known) &&
         std::ranges::all_of(files_.untouched(), is_as_in_the_other) && files_.entries() == known.entries;
}

bool RejoinWatch::on_event(const Event& event) {
  const auto* call = std::get_if<FileCalled>(&event.data);
  if (call != nullptr) calls_.add(*call, true);
  if (has_stopped_ || candidates_.empty()) return false;
  const auto drop_if = [&](const std::function<bool(const ResumeTrace&)>& differs) {
    std::erase_if(candidates_, [&](size_t index) { return differs(*plan_.known[index]); });
  };
  if (const auto* step = std::get_if<StepReported>(&event.data)) {
    const std::pair<uint64_t, uint64_t> digests = digests_of(*step);
    drop_if([&](const ResumeTrace& known) {
      return known.steps.contains(digests.first) && known.steps.at(digests.first) != digests.second;
    });
  }
  if (call != nullptr) {
    if (call->op == FileOp::read && files_.untouched().contains(call->path))
      drop_if([&](const ResumeTrace& known) {
        return !known.tolerates(call->path, plan_.crash_state, file_rules_.layout);
      });
    files_.follow(*call);
    side_files_.follow(*call);
    if (matched_saves_ < 2) match_next_save();
    match_side_files();
  }
  return has_stopped_ = !with_same_side_files_.empty() && may_stop();
}

void RejoinWatch::on_side_call(const FileCalled& call) {
  calls_.add(call, false);
  if (!candidates_.empty()) side_files_.follow(call);
}

// The other run's are those at the last call of its save.
void RejoinWatch::match_side_files() {
  for (const size_t index : candidates_) {
    const ResumeTrace& known = *plan_.known[index];
    if (matched_saves_ == 2 && !with_same_side_files_.contains(index) &&
        files_.has_saved(known.second_save) && side_files_.state(known.used) == known.side)
      with_same_side_files_.insert(index);
  }
}

// Once any candidate's is matched, the others are dropped.
void RejoinWatch::match_next_save() {
  const auto lacks_it = [&](size_t index) {
    const ResumeTrace& known = *plan_.known[index];
    return matched_saves_ == 0 ? !has_caught_up_with(known) : !files_.has_saved(known.second_save);
  };
  if (std::ranges::all_of(candidates_, lacks_it)) return;
  std::erase_if(candidates_, lacks_it);
  if (matched_saves_++ == 0) left_at_match_ = files_.untouched();
}

// A process leaves its digests a little after its save has begun, which may be after that has ended.
void RejoinWatch::compare_new_digests() {
  const size_t count = count_memory_digests(memory_folder_);
  if (std::exchange(digests_compared_, count) == count) return;
  const MemoryDigests own = read_memory_digests(memory_folder_);
  std::erase_if(candidates_, [&](size_t index) {
    const MemoryDigests& known = plan_.known[index]->memory;
    if (compare_memory(own, known).processes < known.by_process.size()) return false;
    with_memory_compared_.insert(index);
    return plan_.are_varying_variables_known && !has_equal_memory(own, known);
  });
}

bool RejoinWatch::may_stop() {
  compare_new_digests();
  const auto has_other_files = [&](size_t index) { return !with_same_side_files_.contains(index); };
  const auto is_matched = [&](size_t index) {
    return !has_other_files(index) && with_memory_compared_.contains(index);
  };
  if (std::ranges::none_of(candidates_, is_matched)) return false;
  std::erase_if(candidates_, has_other_files);
  return true;
}

bool RejoinWatch::has_equal_memory(const MemoryDigests& own, const MemoryDigests& known) const {
  const MemoryComparison comparison = compare_memory(own, known);
  return comparison.processes == std::max(own.by_process.size(), known.by_process.size()) &&
         std::ranges::includes(plan_.varying_variables, comparison.differing);
}

bool RejoinWatch::has_restored_as(const ResumeTrace& known, const std::set<std::string>& opened) const {
  return std::ranges::all_of(opened, [&](const std::string& name) {
    return known.tolerates(name, plan_.crash_state, file_rules_.layout) &&
           (!left_at_match_.contains(name) ||
            digest_in(known.crash_state, name) == digest_in(plan_.crash_state, name));
  });
}

std::optional<Rejoined> RejoinWatch::confirm(const RunAnalysis& analysis,
                                             const std::set<std::string>& opened) const {
  if (!has_stopped_ || analysis.restores.empty()) return std::nullopt;
  const MemoryDigests own = read_memory_digests(memory_folder_);
  for (const size_t index : candidates_) {
    const ResumeTrace& known = *plan_.known[index];
    if (has_equal_memory(own, known.memory) && has_restored_as(known, opened) &&
        due_save_of(analysis) == known.due_save)
      return Rejoined{index, known.processes_seen};
  }
  return std::nullopt;
}

// As they were after that event. False if that is not known.
bool RejoinWatch::add_side_files(const History& history, size_t event, ResumeTrace& trace) const {
  for (const std::set<std::string>* names : {&calls_.used(), &std::as_const(trace.opened)}) {
    for (const std::string& name : *names) trace.used.insert(file_rules_.normalizer.glob_of({.path = name}));
  }
  SideFiles files(plan_.crash_state, file_rules_, job_);
  if (!calls_.replay(history, event, [&](const FileCalled& call) { files.follow(call); })) return false;
  std::optional<SideState> state = files.state(trace.used);
  if (state) trace.side = std::move(*state);
  return state.has_value();
}

std::optional<ResumeTrace> RejoinWatch::trace_of(const RunAnalysis& analysis,
                                                 std::set<std::string> opened) const {
  const ObservedSave* first = analysis.restores.empty() ? nullptr : next_save_of(analysis);
  const ObservedSave* second = first != nullptr ? save_after_training(analysis, *first) : nullptr;
  if (second == nullptr) return std::nullopt;
  ResumeTrace trace{plan_.crash_state, std::move(opened)};
  // What it moves or links may become its result.
  for (size_t index = second->events.back(); index < analysis.history.events.size(); ++index) {
    const auto* call = std::get_if<FileCalled>(&analysis.history.events[index].data);
    if (call == nullptr || call->destination.empty()) continue;
    for (auto file = plan_.crash_state.lower_bound(call->path);
         file != plan_.crash_state.end() && file->first.starts_with(call->path); ++file) {
      if (is_within(file->first, call->path)) trace.moved.insert(file->first);
    }
  }
  SaveTracker files(plan_.crash_state, file_rules_);
  size_t next = analysis.restores.back().event;
  int64_t place = 0;
  const auto follow_through = [&](const ObservedSave& save) {
    for (; next <= save.events.back(); ++next) {
      const auto& data = analysis.history.events[next].data;
      if (const auto* step = std::get_if<StepReported>(&data)) {
        trace.steps.insert(digests_of(*step));
        place = std::max(place, place_in_training(step->epoch, step->step));
      }
      if (const auto* call = std::get_if<FileCalled>(&data)) files.follow(*call);
    }
  };
  follow_through(*first);
  trace.memory = read_memory_digests(memory_folder_);
  trace.processes_seen = prefer_digests_after(place, trace.memory);
  for (const auto& [name, digest] : plan_.crash_state) {
    if (!files.untouched().contains(name)) trace.replaced.insert(name);
  }
  trace.save = files.saved();
  trace.entries = files.entries();
  trace.are_all_bytes_known = files.are_all_bytes_known();
  trace.due_save = due_save_of(analysis);
  follow_through(*second);
  trace.second_save = files.saved();
  if (!add_side_files(analysis.history, second->events.back(), trace)) return std::nullopt;
  // With nothing new in the second, a trial would match it before it has made it.
  const bool tells = !trace.save.empty() && !std::ranges::includes(trace.save, trace.second_save) &&
                     files.has_digests_of(*plan_.restored_shapes);
  return tells ? std::optional(std::move(trace)) : std::nullopt;
}

}  // namespace derail
