#include "derail/scenarios/explore/lost_progress.h"

#include <fmt/core.h>

#include <algorithm>

namespace derail {
namespace {

using Work = std::map<std::string, int>;  // How many files of each kind a stretch of a run wrote.

bool ended_well(const Trial& trial) { return trial.is_known() && trial.result.error() == nullptr; }
bool is_in_training(const Trial& trial) {
  return trial.timeline->index_of(trial.cut) < trial.timeline->last_step_at;
}
bool is_plain_crash(const Trial& trial) { return !trial.live && trial.cut.lose == Loss::nothing; }

bool has_resumed(const Trial& trial) {
  return trial.result.resumed ? trial.result.resumed->at_most > 0 : trial.result.has_read_a_checkpoint;
}

void flag(Trial& trial, int64_t floor, const std::string& reason) {
  const int64_t from = trial.result.resumed ? trial.result.resumed->at_most : 0;
  const std::string start = from > 0               ? fmt::format("resumed from step {}", from)
                            : trial.result.resumed ? "started again from the beginning"
                                                   : "opened no checkpoint";
  trial.floor = floor;
  trial.result.findings.insert(trial.result.findings.begin(), {"lost-progress", Severity::error,
                                                               fmt::format("the job {}, {}", start, reason)});
}

void flag_if_below(Trial& trial, int64_t floor, const char* reason) {
  if (ended_well(trial) && trial.result.resumed && trial.result.resumed->at_most < floor)
    flag(trial, floor, fmt::format("although {} step {}", reason, floor));
}

void add_work(const Timeline& timeline, const Save& save, const Naming& naming, Work& work) {
  std::set<std::pair<NodeId, bool>> seen;
  for (size_t index = save.begin; index < save.end; ++index) {
    const FileOperation& operation = timeline.journal.operations[index];
    const FileOp op = operation.call.op;
    const bool names = op == FileOp::rename || op == FileOp::link;
    // A file that is only made, as a marker is, counts like one that is written.
    if (!is_saving(operation) || (!names && op != FileOp::write && op != FileOp::create)) continue;
    if (seen.emplace(operation.node, names).second)
      ++work[fmt::format("{} {} {}", operation.call.caller(), names, naming.shape_of(operation.call))];
  }
}

bool includes(const Work& all, const Work& some) {
  return !some.empty() && std::all_of(some.begin(), some.end(), [&](const auto& entry) {
    return all.contains(entry.first) && all.at(entry.first) >= entry.second;
  });
}

// If the job has done all that moved its resume forward at another time, and it has not moved, the job is
// passing over a complete save.
void find_ignored_saves(const Timeline& timeline, const std::vector<Trial*>& crashes, const Naming& naming,
                        int64_t best) {
  std::set<Work> advances;
  std::vector<std::pair<Trial*, Work>> standstills;
  Work work;
  bool is_certain = true;  // That nothing has moved since `work` began.
  for (const Save& save : timeline.saves) {
    if (!save.has_data) continue;
    add_work(timeline, save, naming, work);
    const auto found = std::find_if(crashes.begin(), crashes.end(), [&](const Trial* trial) {
      return trial->cut.operations == save.end && !trial->cut.bytes;
    });
    Trial* trial = found != crashes.end() ? *found : nullptr;
    if (trial == nullptr || !trial->result.resumed) {
      is_certain = false;
    } else if (const int64_t from = trial->result.resumed->at_most; from > best) {
      if (std::exchange(is_certain, true)) advances.insert(work);
      work.clear();
      best = from;
    } else if (from == best && is_in_training(*trial) && from + 1 < timeline.steps[save.begin].value_or(0)) {
      standstills.emplace_back(trial, work);
    }
  }
  for (const auto& [trial, done] : standstills) {
    if (!ended_well(*trial) ||
        std::none_of(advances.begin(), advances.end(),
                     [&done = done](const Work& advance) { return includes(done, advance); }))
      continue;
    flag(*trial, trial->result.resumed->at_most + 1,
         fmt::format("although it had completed a save after step {}",
                     timeline.steps[trial->cut.operations - 1].value_or(0)));
  }
}

void find_no_resumes(const Timeline& timeline, const std::vector<Trial*>& crashes, bool has_steps) {
  std::vector<Trial*> fresh_starts;
  for (Trial* trial : crashes) {
    // Without steps, only the last save is known to be the end of training.
    const bool is_midway =
        has_steps ? trial->result.resumed.has_value() : trial->cut.operations < timeline.saves.back().end;
    if (ended_well(*trial) && timeline.is_between_saves(trial->cut) && is_midway)
      fresh_starts.push_back(trial);
  }
  const auto saves = std::count_if(timeline.saves.begin(), timeline.saves.end(),
                                   [&](const Save& save) { return timeline.is_between_saves({save.end}); });
  // One save may be finished only by the next.
  if (std::ssize(fresh_starts) < std::min<int64_t>(2, saves - (has_steps ? 0 : 1))) return;
  for (Trial* trial : fresh_starts) flag(*trial, 1, "as it does after every one of its saves");
}

// By the count of operations: where a crash between saves has let the job resume.
using Floors = std::map<size_t, int64_t>;

Floors judge_timeline(const Timeline& timeline, std::deque<Trial>& trials, const Subject& subject,
                      bool resumes_at_all) {
  std::vector<Trial*> crashes;
  int64_t floor = 0;
  int64_t start = 0;
  for (Trial& trial : trials) {
    if (trial.timeline == &timeline && is_plain_crash(trial) && trial.is_known()) crashes.push_back(&trial);
    if (trial.timeline == timeline.parent && trial.journal_title == timeline.title && trial.result.resumed) {
      floor = trial.result.resumed->at_least;
      start = trial.result.resumed->at_most;
    }
  }
  std::sort(crashes.begin(), crashes.end(), [](const Trial* left, const Trial* right) {
    return std::pair(left->cut.operations, left->cut.bytes) <
           std::pair(right->cut.operations, right->cut.bytes);
  });
  if (!resumes_at_all) find_no_resumes(timeline, crashes, !timeline.history.all<StepReported>().empty());
  find_ignored_saves(timeline, crashes, subject.naming, start);
  Floors floors;
  for (Trial* trial : crashes) {
    if (is_in_training(*trial)) flag_if_below(*trial, floor, "a crash before this one lets it resume from");
    if (ended_well(*trial) && trial->result.resumed) floor = std::max(floor, trial->result.resumed->at_least);
    if (ended_well(*trial) && timeline.is_between_saves(trial->cut)) floors[trial->cut.operations] = floor;
  }
  return floors;
}

}  // namespace

bool has_tested_a_restore(const std::deque<Trial>& trials) {
  return std::any_of(trials.begin(), trials.end(), [](const Trial& trial) {
    return trial.is_known() && has_resumed(trial) &&
           (trial.result.resumed || trial.timeline == nullptr ||
            trial.timeline->history.all<StepReported>().empty());
  });
}

void find_lost_progress(const Subject& subject, std::deque<Trial>& trials, const Timeline& first) {
  const bool resumes_at_all = std::any_of(trials.begin(), trials.end(), [](const Trial& trial) {
    const bool has_steps = trial.timeline != nullptr && !trial.timeline->history.all<StepReported>().empty();
    return !trial.live && trial.is_known() && has_resumed(trial) && (trial.result.resumed || !has_steps) &&
           (!has_steps || is_in_training(trial));
  });
  std::map<const Timeline*, Floors> floors;
  for (const Trial& trial : trials) {
    if (trial.timeline != nullptr && !floors.contains(trial.timeline))
      floors[trial.timeline] = judge_timeline(*trial.timeline, trials, subject, resumes_at_all);
  }
  for (Trial& trial : trials) {
    if (trial.timeline == nullptr || is_plain_crash(trial)) continue;
    int64_t floor = 0;
    for (const auto& [count, step] : floors[trial.live ? &first : trial.timeline]) {
      // A running job's ranks may be a step apart.
      const bool was_complete =
          trial.live ? first.steps[count - 1].value_or(INT64_MAX - 1) + 1 < trial.result.struck_at.value_or(0)
                     : count <= trial.cut.operations && is_in_training(trial);
      if (was_complete) floor = step;
    }
    flag_if_below(trial, floor, "it had completed a save that lets it resume from");
  }
}

}  // namespace derail
