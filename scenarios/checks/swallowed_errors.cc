#include "derail/scenarios/checks/swallowed_errors.h"

#include <fmt/format.h>

#include <algorithm>

#include "derail/core/glob.h"
#include "derail/core/paths.h"
#include "derail/core/text.h"
#include "derail/inject/kinds.h"
#include "derail/scenarios/analysis/file_purpose.h"

namespace derail::checks {
namespace {

// Whether every task that was in the attempt at `time` exited with 0 of its own accord.
bool claimed_success(const ExitAttribution& exits, Duration time) {
  return std::ranges::all_of(exits.all(), [&](const AttemptRecord& ending) {
    if (ending.task->service || ending.started > time || (ending.replaced && ending.replaced->time < time))
      return true;
    return ending.exit && ending.exit->time <= time && !ending.has_failed() && !ending.stop_requested;
  });
}

std::vector<std::string> damage_to_outputs(const LeftUnwritten& left, const Evidence& evidence) {
  std::vector<std::string> damage = left.outputs;
  for (const std::string& file : left.among_outputs) {
    if (purpose_of(file, evidence.analysis, evidence.runs) != FilePurpose::temporary)
      damage.push_back(file + " is incomplete");
  }
  return damage;
}

std::vector<std::string> damage_to_checkpoints(const LeftUnwritten& left, const Evidence& evidence,
                                               Judgement& judgement) {
  // A job that removes its saves when it has finished owes none.
  const bool owes_none = evidence.runs.baseline && evidence.analysis.layout->ends_with_clean_up;
  std::vector<std::string> damage = owes_none ? std::vector<std::string>() : left.checkpoints;
  for (const std::string& file : left.among_checkpoints) {
    const FilePurpose purpose = purpose_of(file, evidence.analysis, evidence.runs);
    if (purpose == FilePurpose::save) damage.push_back(file + " is incomplete");
    if (purpose == FilePurpose::unknown) {
      judgement.doubt(
          FindingKind::not_checked,
          fmt::format("the job exited with 0 and left {} incomplete, and nothing shows whether that is part "
                      "of a save; use `disk-full`, which starts the job again on what it left",
                      file));
    }
  }
  return damage;
}

// Its saves failed from the first on, and it trained to the end. The error may come up only then.
bool has_trained_without_a_save(const Evidence& evidence, const Timed<FaultFelt>& failed) {
  const RunAnalysis& analysis = evidence.analysis;
  const AttemptRecord* victim = evidence.exits.find(failed->who);
  const SaveLayout& layout = *analysis.layout;
  if (victim == nullptr || failed->who.number > 0 || !evidence.runs.baseline || layout.saves < 3 ||
      !layout.are_all_whole ||
      std::ranges::none_of(
          victim->faults,
          [](const auto& fault) { return is_an_io_error(fault->kind) && fault->is_lasting; }) ||
      std::ranges::any_of(analysis.saves.all, [&](const ObservedSave& save) {
        return save.attempt == 0 && save.has_data && is_whole(save, layout);
      }))
    return false;
  const bool has_finished =
      victim->exit && !victim->has_failed() && !victim->stop_requested && !victim->replaced;
  return has_finished ||
         (layout.last_step && layout.step_of_last_save < layout.last_step &&
          analysis.steps.at(analysis.end_of_attempt_at(Duration::zero())) >= layout.last_step);
}

Duration last_exit_with(const ExitAttribution& exits, const AttemptRecord& victim) {
  Duration last{};
  for (const AttemptRecord& ending : exits.all()) {
    if (ending.who.number == victim.who.number && ending.exit) last = std::max(last, ending.exit->time);
  }
  return last;
}

// Its rotation went on after a save had failed. Returns the file that it has removed.
std::optional<std::string> removed_last_save(const Evidence& evidence, const Timed<FaultFelt>& failed) {
  const std::vector<Event>& events = evidence.history.events;
  const SaveLayout& layout = *evidence.analysis.layout;
  const AttemptRecord* victim = evidence.exits.find(failed->who);
  if (victim == nullptr || !evidence.runs.baseline || !layout.are_all_whole || layout.ends_with_clean_up ||
      layout.is_in_place || !victim->exit ||
      !claimed_success(evidence.exits, last_exit_with(evidence.exits, *victim)))
    return std::nullopt;
  const std::vector<ObservedSave>& saves = evidence.analysis.saves.all;
  for (size_t index = 0; index < events.size() && events[index].time <= victim->exit->time; ++index) {
    const auto* call = std::get_if<FileCalled>(&events[index].data);
    if (call == nullptr || call->op != FileOp::remove || events[index].time < failed.time) continue;
    const auto newest = std::find_if(saves.rbegin(), saves.rend(), [&](const ObservedSave& save) {
      return save.events.front() <= index && is_whole(save, layout);
    });
    if (newest != saves.rend() && newest->file == call->path &&
        events[newest->events.back()].time < failed.time)
      return call->path;
  }
  return std::nullopt;
}

// The outputs that count beside the saves. Nothing if no save is compared.
std::optional<std::vector<const Compared*>> results_beside_saves(const Evidence& evidence) {
  std::vector<const Compared*> others;
  bool has_a_save = false;
  for (const auto output : evidence.history.all<Compared>()) {
    const bool is_a_save =
        output->scope == Compared::Scope::state && evidence.analysis.is_in_saves(output->path);
    has_a_save = has_a_save || is_a_save;
    if (!is_a_save && output->scope != Compared::Scope::record) others.push_back(output.data);
  }
  return has_a_save ? std::optional(others) : std::nullopt;
}

bool is_published_by_first_attempt(const ObservedSave& save, const SaveLayout& layout) {
  return save.attempt == 0 &&
         (has_put_files_in_place(save, layout.whole) || has_put_files_in_place(save, layout.last));
}

// With no steps to go by, it has made no save since the failure, and fewer than a clean run. On a timer that
// count varies, so there the restart has to have made up for one.
bool has_stopped_saving(const Evidence& evidence, const Timed<FaultFelt>& failed) {
  const SaveLayout& layout = *evidence.analysis.layout;
  int saves = 0;
  for (const ObservedSave& save : evidence.analysis.saves.all) {
    if (!save.has_data || !is_published_by_first_attempt(save, layout)) continue;
    if (evidence.history.events[save.events.back()].time > failed.time) return false;
    ++saves;
  }
  if (layout.is_regular != false) return layout.are_all_whole && saves < layout.saves;
  return std::ranges::any_of(evidence.analysis.saves.all,
                             [](const ObservedSave& save) { return save.attempt > 0 && save.has_data; });
}

// A restart would mend that, but nobody restarts a job that has exited with 0.
bool has_left_without_its_last_save(const Evidence& evidence, const Timed<FaultFelt>& failed) {
  const RunAnalysis& analysis = evidence.analysis;
  const SaveLayout& layout = *analysis.layout;
  const AttemptRecord* victim = evidence.exits.find(failed->who);
  if (victim == nullptr || !victim->exit || failed->who.number > 0 || !evidence.runs.baseline ||
      !claimed_success(evidence.exits, last_exit_with(evidence.exits, *victim)) || layout.is_in_place)
    return false;
  if (!layout.last_step || !layout.step_of_last_save) return has_stopped_saving(evidence, failed);
  // It may print its last step after it has saved that. A save on a timer is near the end only by chance.
  const int64_t margin = layout.is_regular == false ? 0 : layout.stride;
  if (*layout.step_of_last_save + margin < *layout.last_step ||
      analysis.steps.at(analysis.end_of_attempt_at(Duration::zero())) != layout.last_step)
    return false;
  return std::ranges::none_of(analysis.saves.all, [&](const ObservedSave& save) {
    return save.step >= layout.step_of_last_save && is_published_by_first_attempt(save, layout);
  });
}

void judge_last_save(const Evidence& evidence, const Timed<FaultFelt>& failed, Judgement& judgement) {
  const auto others = results_beside_saves(evidence);
  if (!others || !std::ranges::all_of(*others, &Compared::lacks_training_state) ||
      !has_left_without_its_last_save(evidence, failed))
    return;
  const std::string start =
      fmt::format("the job exited with 0 although a {} had failed, and lacks its last save", failed->call);
  if (others->empty())
    return judgement.fail(FindingKind::swallowed_error, start + ", which is its only result");
  const std::string& other = others->front()->path;
  judgement.doubt(
      FindingKind::not_checked,
      fmt::format("{}. {} does not seem to hold the weights; if it is the result all the same, name "
                  "it with --compare",
                  start, other));
  judgement.findings.back().subjects = {other};
}

// Only a restart could tell whether that file will do, and the job has finished.
void doubt_if_saved_elsewhere(const Evidence& evidence, const Timed<FaultFelt>& failed,
                              Judgement& judgement) {
  const auto left = evidence.history.all<LeftUnwritten>();
  if (left.empty() || left[0]->saved_elsewhere.empty() || !evidence.history.all<Restarted>().empty()) return;
  const auto is_a_save = [&](const std::string& path) {
    return std::ranges::any_of(evidence.scenario.job.checkpoints, [&](const std::string& place) {
      return is_within_match(newest_glob_in(path).value_or(path), place);
    });
  };
  const auto misses_a_save = [&](const Finding& finding) {
    return finding.kind == FindingKind::swallowed_error ||
           (finding.kind == FindingKind::diverged && !finding.subjects.empty() &&
            std::ranges::all_of(finding.subjects, is_a_save));
  };
  if (std::erase_if(judgement.findings, misses_a_save) == 0) return;
  judgement.doubt(FindingKind::not_checked,
                  fmt::format("after a {} had failed, the job wrote {}. If it saves there too, name that "
                              "folder with --checkpoints as well",
                              failed->call, left[0]->saved_elsewhere));
  judgement.findings.back().subjects = {without_numbers(left[0]->saved_elsewhere)};
}

void judge_what_is_left(const Evidence& evidence, const Timed<FaultFelt>& failed, Judgement& judgement) {
  const auto restarts = evidence.history.all<Restarted>();
  for (const auto left : evidence.history.all<LeftUnwritten>()) {
    if (!claimed_success(evidence.exits, left.time)) continue;
    const bool was_started_again = !restarts.empty() && restarts.back().time >= left.time;
    std::vector<std::string> damage = damage_to_outputs(*left, evidence);
    const bool has_damaged_outputs = !damage.empty();
    const auto compared = evidence.history.all<Compared>();
    const auto is_right = [](const auto& output) { return output->likeness <= Likeness::close; };
    if (!was_started_again && !compared.empty() && std::ranges::all_of(compared, is_right)) damage.clear();
    // An incomplete checkpoint does no harm if the job knows to pass over it.
    if (!was_started_again) {
      const std::vector<std::string> more = damage_to_checkpoints(*left, evidence, judgement);
      damage.insert(damage.end(), more.begin(), more.end());
    }
    std::erase_if(judgement.findings, [&](const Finding& finding) {
      if (finding.kind == FindingKind::resume_failed) damage.push_back(finding.message);
      return finding.kind == FindingKind::resume_failed ||
             (finding.kind == FindingKind::diverged && !was_started_again && has_damaged_outputs);
    });
    if (damage.empty()) continue;
    return judgement.fail(
        FindingKind::swallowed_error,
        fmt::format("the job exited with 0 although a {} had failed; {}", failed->call, join(damage, "; ")));
  }
  if (const auto removed = removed_last_save(evidence, failed))
    return judgement.fail(
        FindingKind::swallowed_error,
        fmt::format("the job went on after a {} had failed, and removed {}, its last whole save",
                    failed->call, *removed));
  if (has_trained_without_a_save(evidence, failed))
    return judgement.fail(
        FindingKind::swallowed_error,
        fmt::format("the job trained to its end without a usable checkpoint, although a {} had failed",
                    failed->call));
  judge_last_save(evidence, failed, judgement);
}

}  // namespace

void report_swallowed_error(const Evidence& evidence, Judgement& judgement) {
  const auto felt = evidence.history.all<FaultFelt>();
  const auto failed = std::ranges::find_if(felt, [](const auto& one) { return one->error != 0; });
  if (failed == felt.end()) return;
  judge_what_is_left(evidence, *failed, judgement);
  doubt_if_saved_elsewhere(evidence, *failed, judgement);
}

}  // namespace derail::checks
