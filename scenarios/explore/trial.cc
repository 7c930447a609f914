#include "derail/scenarios/explore/trial.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "derail/checkpoint/storage/local_disk.h"
#include "derail/core/history_format.h"
#include "derail/inject/kinds.h"

namespace derail {
namespace {

// Of the file that `when` is about. It is the last of `closed`, which come before the operation `next`.
Trigger after_the_close(Trigger when, const Journal& journal, size_t next,
                        const std::vector<NodeId>& closed) {
  FileTrigger file = when.file.value_or(FileTrigger());
  file.op.reset();
  std::set<NodeId> open;
  when.nth = 0;
  for (size_t index = 0; index <= next; ++index) {
    const FileOperation& operation = journal.operations[index];
    for (const NodeId node : index < next ? operation.closed : closed)
      when.nth += static_cast<int>(open.erase(node));
    if (operation.call.op <= FileOp::truncate && is_made_by(operation.call, file.by) &&
        matches(file, operation.call))
      open.insert(operation.node);
  }
  file.op = FileOp::close;
  when.file = file;
  return when;
}

Fault crash_of(const Baseline& baseline, const Trial& trial) {
  // The files are the same until the next call, and a run that gets that far has recorded its next step.
  const Cut& cut = trial.cut;
  if (baseline.scenario.expect.exact_state && trial.is_plain_crash() &&
      trial.timeline->is_between_saves(cut) && cut.operations < trial.timeline->journal.operations.size())
    return {.kind = name_of(trial.family),
            .when = trigger_at(*trial.timeline, cut.operations, baseline.normalizer)};
  Fault fault = fault_at(*trial.timeline, trial.cut, name_of(trial.family), baseline.normalizer);
  const Journal& journal = trial.timeline->journal;
  if (cut.lose == Loss::nothing || cut.bytes || !trial.timeline->operation_of(cut).is_on_checkpoints ||
      storage_model(journal.storage).rules().publishing == MountRules::Publishing::at_once)
    return fault;
  const size_t next = next_change(journal.operations, cut.operations);
  if (next == journal.operations.size()) {
    fault.lose = Loss::nothing;
  } else if (const auto closed = closed_at_cut(journal.operations, cut.operations); !closed.empty()) {
    fault.when = closed == journal.operations[next].closed
                     ? trigger_at(*trial.timeline, next, baseline.normalizer)
                     : after_the_close(fault.when, journal, next, closed);
  }
  return fault;
}

}  // namespace

std::string_view interned(std::string text) {
  static std::set<std::string> texts;
  return *texts.insert(std::move(text)).first;
}

std::shared_ptr<const TrialResult> Trial::no_result() {
  static const auto none = std::make_shared<const TrialResult>();
  return none;
}

TrialResult& Trial::edit_result() {
  const auto copy = std::make_shared<TrialResult>(*result);
  result = copy;
  return *copy;
}

TrialSpec replay_of(const Baseline& baseline, const Trial& trial) {
  TrialSpec spec{.scenario = baseline.scenario, .folder = trial.folder(), .stops_peers_at_once = true};
  Job& job = spec.scenario.job;
  job.faults = trial.live ? *trial.live : trial.timeline->faults;
  if (!trial.live) job.faults.push_back(crash_of(baseline, trial));
  job.max_restarts = static_cast<int>(std::ranges::count_if(
      job.faults, [](const Fault& fault) { return type_of(fault.kind) != FaultType::hold; }));
  // A resumed run that is journalled has to make its calls in a repeatable order too.
  for (Fault fault : trial.live || trial.journal_title.empty() ? std::vector<Fault>() : baseline.order) {
    fault.when.attempt = trial.timeline->attempt + 1;
    job.faults.push_back(std::move(fault));
  }
  if (trial.relaunches) job.relaunch = true;
  allow_for_faults(job);
  return spec;
}

TrialSpec spec_of(const Baseline& baseline, const Trial& trial) {
  TrialSpec spec = replay_of(baseline, trial);
  if (trial.live || trial.needs_real_kill) return spec;
  spec.timeline = trial.timeline;
  spec.cut = trial.cut;
  return spec;
}

std::string describe(const Trial& trial) {
  if (trial.live && !trial.live->empty() && !trial.is_at_a_call()) {
    Fault fault = trial.live->back();
    if (type_of(fault.kind) == FaultType::short_pages) return "kill, and listings with one key on each page";
    if (trial.fails_reads())
      return fmt::format("kill, and SlowDown on the resume's reads{}",
                         fault.when.file ? " from its first GetObject on" : "");
    if (trial.changes_nodes()) return "kill and a " + describe_action(fault);
    fault.when.attempt.reset();
    // The trigger has the step as the job prints it, and all else here counts finished steps.
    const auto steps = trial.timeline != nullptr ? trial.timeline->history.all<StepReported>()
                                                 : std::vector<Timed<StepReported>>();
    if (fault.when.step && !steps.empty() && steps[0]->step == 0) ++*fault.when.step;
    return fault.when.delay > Duration::zero()
               ? fmt::format("{}, {} later", describe(fault), format_duration(fault.when.delay))
               : describe(fault);
  }
  if (!trial.is_at_a_call()) return "run without faults";
  const FileOperation& operation = trial.timeline->operation_of(trial.cut);
  const std::optional<int64_t> step = trial.timeline->steps[trial.timeline->index_of(trial.cut)];
  const std::string moment = trial.cut.bytes ? fmt::format("{} bytes into", *trial.cut.bytes)
                             : trial.live && !trial.live->back().when.file.value_or(FileTrigger()).is_after
                                 ? "at"
                                 : "after";
  std::string action = trial.live ? describe_action(trial.live->back()) : name_of(trial.family);
  if (trial.live && type_of(trial.live->back().kind) == FaultType::s3_error)
    action = (trial.live->back().lasts ? "permanent " : "transient ") + action;
  if (trial.live && type_of(trial.live->back().kind) == FaultType::io_error)
    action = fmt::format(
        "{} {}{}", trial.live->back().lasts ? "permanent" : "transient",
        strerrorname_np(trial.live->back().error),
        trial.live->back().when.file.value_or(FileTrigger()).op == FileOp::close ? " in the close" : "");
  std::string text =
      fmt::format("{} {} {}'s {}{}", action, moment, operation.call.caller(), describe(operation.call),
                  operation.is_mapped ? " through a memory map" : "");
  if (step) text += fmt::format(", after step {}", *step);
  if (trial.family == FaultFamily::power_loss)
    text += fmt::format(" ({})", describe_loss(trial.cut.lose, trial.cut.only));
  if (!trial.live && !trial.timeline->faults.empty()) text += ", " + trial.timeline->title;
  return text;
}

Timeline timeline_of(const Baseline& baseline, const Trial& trial, const Path& journal) {
  Timeline timeline{std::string(trial.journal_title), read_journal(journal),
                    read_history(trial.folder() / "history.jsonl")};
  timeline.faults = replay_of(baseline, trial).scenario.job.faults;
  if (!trial.live) {
    const size_t own_events = timeline.history.events.size();
    timeline.history = splice(*trial.timeline, trial.cut, crash_of(baseline, trial), timeline.history);
    timeline.first_event = timeline.history.events.size() - own_events;
    timeline.attempt = trial.timeline->attempt + 1;
    timeline.parent = trial.timeline;
    timeline.parent_cut = trial.cut;
  }
  mark_saves(timeline, *baseline.clean.layout);
  return timeline;
}

}  // namespace derail
