#include "derail/scenarios/engine/trial_facts.h"

#include <algorithm>

namespace derail {
namespace {

template <typename Data, typename Test>
std::optional<Duration> first_after(const History& history, Duration time, Test test) {
  for (const auto event : history.all<Data>()) {
    if (event.time >= time && test(*event)) return event.time;
  }
  return std::nullopt;
}

FaultCost cost_of(const Timed<FaultFired>& fault, bool is_mild, const History& history,
                  const ExitAttribution& exits, const Resumes& resumes) {
  FaultCost cost{.has_fired = true};
  const AttemptRecord* victim = exits.find(fault->who);
  if (victim == nullptr) return cost;
  const auto any = [](const auto&) { return true; };
  cost.was_during_recovery =
      victim->who.number > 0 &&
      first_after<StepReported>(history, victim->started, any).value_or(forever) > fault.time;
  const bool is_healed = victim->healed.contains(fault->fault);
  Duration over = is_healed ? victim->healed.at(fault->fault) : fault.time;
  if (victim->replaced && !is_mild) {
    over = victim->replaced->time;
    cost.to_detect = std::min({first_after<TaskExited>(history, fault.time, any).value_or(over),
                               first_after<Stalled>(history, fault.time, any).value_or(over), over}) -
                     fault.time;
    for (const Resume& resume : resumes.steps_are_usable ? resumes.found : std::vector<Resume>()) {
      if (resume.who.number == victim->who.number + 1 && !resume.after_last_step && !cost.was_during_recovery)
        cost.steps_lost = std::max({cost.steps_lost.value_or(0), resume.reached - resume.from});
    }
  }
  const auto goes_on = [&](const StepReported& step) {
    return !is_mild || step.who.number == victim->who.number;
  };
  if (const auto step = first_after<StepReported>(history, over, goes_on))
    cost.to_recover = *step - fault.time;
  return cost;
}

void add_steps(const RunAnalysis& analysis, ResumeFacts& facts) {
  const History& history = analysis.with_running_steps();
  const Duration restart = history.all<Restarted>().back().time;
  const SaveLayout& layout = *analysis.layout;
  const bool has_exact_steps =
      (layout.stride > 0 && !layout.is_log_behind) || !history.all<Resumed>().empty();
  for (const Resume& resume : analysis.resumes.found) {
    if (!analysis.resumes.steps_are_usable || !has_exact_steps || history.events[resume.event].time < restart)
      continue;
    if (facts.position < 0 || resume.from < facts.position) facts.position = resume.from;
    facts.has_restored = facts.has_restored || (!resume.from_scratch && !resume.after_last_step);
    // A job may save a step before it reports it, and a rank may be a step ahead of the one that does.
    facts.is_ahead = facts.is_ahead || resume.from > resume.reached + 2 * std::max<int64_t>(layout.stride, 1);
  }
}

void add_files(const RunAnalysis& analysis, ResumeFacts& facts) {
  const Restore& restore = analysis.restores.back();
  facts.is_after_training = restore.is_after_training;
  if (restore.due) facts.due_file = restore.due->file;
  for (const Restore& each : analysis.restores) {
    if (!each.files.empty() || &each == &restore) facts.files_read = each.files;
    const bool has_training_left = each.due && (each.due->number < analysis.layout->saves ||
                                                !analysis.steps.between(each.event, SIZE_MAX).empty());
    facts.has_restored = facts.has_restored || (each.result == Restore::Result::kept && has_training_left &&
                                                !each.has_started_over);
  }
  if (restore.read || restore.has_started_over)
    facts.position = restore.read && !restore.has_started_over ? restore.read->number : 0;
  // A bar may have skipped the steps in between.
  if (restore.read && restore.saves_made == analysis.layout->saves - restore.read->number)
    facts.is_ahead = false;

  const std::vector<Event>& events = analysis.history.events;
  const auto signal = std::ranges::find_if(events, [](const Event& event) {
    const auto* fault = std::get_if<FaultFired>(&event.data);
    return fault != nullptr && fault->effect == Effect::notice;
  });
  for (const auto& [event, save] : analysis.saves.read) {
    const ObservedSave& read = analysis.saves.all[save];
    if (event > restore.event && read.events.front() < restore.event &&
        std::cmp_greater(read.events.front(), signal - events.begin()))
      facts.has_read_a_save_after_the_signal = true;
  }
}

}  // namespace

ResumeFacts resume_facts(const RunAnalysis& analysis) {
  ResumeFacts facts;
  if (analysis.history.all<Restarted>().empty()) return facts;
  add_steps(analysis, facts);
  if (!analysis.restores.empty()) add_files(analysis, facts);
  for (const auto looks : analysis.history.all<FilesIgnored>()) facts.files_missed = looks->missing;
  return facts;
}

std::vector<FaultCost> fault_costs(const RunAnalysis& analysis, const std::vector<Fault>& faults) {
  std::vector<FaultCost> costs(faults.size());
  for (const auto fault : analysis.history.all<FaultFired>()) {
    FaultCost& cost = costs.at(fault->fault);
    const bool is_mild =
        (faults[fault->fault].lasts && fault->effect != Effect::notice) || fault->effect == Effect::numbers;
    if (!cost.has_fired && analysis.exits.has_landed(fault))
      cost = cost_of(fault, is_mild, analysis.history, analysis.exits, analysis.resumes);
  }
  return costs;
}

}  // namespace derail
