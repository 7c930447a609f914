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

// Nothing for a call that is no part of what a save is made of. A file that is only made, as a marker is,
// counts like one that is written.
std::optional<std::string> key_of(const FileOperation& operation, const Naming& naming) {
  const FileOp op = operation.call.op;
  const bool names = op == FileOp::rename || op == FileOp::link;
  if (!is_saving(operation) || (!names && op != FileOp::write && op != FileOp::create)) return std::nullopt;
  return fmt::format("{} {} {}", operation.call.caller(), names, naming.shape_of(operation.call));
}

Work work_of(const Timeline& timeline, const Save& save, const Naming& naming) {
  Work work;
  std::set<std::pair<NodeId, std::string>> seen;
  for (size_t index = save.begin; index < save.end; ++index) {
    const FileOperation& operation = timeline.journal.operations[index];
    if (const auto key = key_of(operation, naming); key && seen.emplace(operation.node, *key).second)
      ++work[*key];
  }
  return work;
}

bool includes(const Work& all, const Work& some) {
  return !some.empty() && std::all_of(some.begin(), some.end(), [&](const auto& entry) {
    return all.contains(entry.first) && all.at(entry.first) >= entry.second;
  });
}

// A file that only one save writes, such as the settings, is no part of a save unless it is what made it
// count.
Work without_one_offs(Work work, const Timeline& timeline, const std::vector<Trial*>& crashes, int64_t before,
                      const Naming& naming) {
  std::map<std::string, int> saves;
  for (const Save& save : timeline.saves) {
    for (const auto& [key, count] : work_of(timeline, save, naming)) ++saves[key];
  }
  const auto first = std::find_if(crashes.begin(), crashes.end(), [&](const Trial* trial) {
    return trial->result.resumed && trial->result.resumed->at_most > before;
  });
  const auto decisive =
      first != crashes.end() ? key_of(timeline.operation_of((*first)->cut), naming) : std::nullopt;
  std::erase_if(work, [&](const auto& entry) { return saves[entry.first] < 2 && entry.first != decisive; });
  return work;
}

// If the job has done all that moved its resume forward at another time, and it has not moved, the job is
// passing over a complete save. `advances` are those times, in this timeline and the earlier ones.
void find_ignored_saves(const Timeline& timeline, const std::vector<Trial*>& crashes, const Naming& naming,
                        int64_t best, std::set<Work>& advances) {
  std::vector<std::pair<Trial*, Work>> standstills;
  Work work;
  bool is_certain = true;  // That nothing has moved since `work` began.
  for (const Save& save : timeline.saves) {
    if (!save.has_data || !timeline.steps[save.end - 1]) continue;
    for (const auto& [key, count] : work_of(timeline, save, naming)) work[key] += count;
    const auto found = std::find_if(crashes.begin(), crashes.end(), [&](const Trial* trial) {
      return trial->cut.operations == save.end && !trial->cut.bytes;
    });
    Trial* trial = found != crashes.end() ? *found : nullptr;
    if (trial == nullptr || !trial->result.resumed) {
      is_certain = false;
    } else if (const int64_t from = trial->result.resumed->at_most; from > best) {
      if (std::exchange(is_certain, true))
        advances.insert(without_one_offs(work, timeline, crashes, best, naming));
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

// What the timelines so far have shown.
struct Lessons {
  // By timeline and count of operations: where a crash between saves has let the job resume.
  std::map<const Timeline*, std::map<size_t, int64_t>> floors;
  std::set<Work> advances;
  bool resumes_at_all = false;

  // Where a run may resume that has got to `step`. Its ranks may be a step apart.
  int64_t floor_at_step(const Timeline& timeline, int64_t step) {
    int64_t floor = 0;
    for (const auto& [count, from] : floors[&timeline]) {
      if (timeline.steps[count - 1].value_or(step) + 1 < step) floor = from;
    }
    return floor;
  }
};

// A resumed run has to go on saving, as the run that it took over from would have.
void judge_against_parent(const Timeline& timeline, const std::vector<Trial*>& crashes, Trial& origin,
                          Lessons& lessons) {
  const int64_t start = origin.result.resumed ? origin.result.resumed->at_most : 0;
  for (Trial* trial : crashes) {
    if (!timeline.is_between_saves(trial->cut) || !trial->result.resumed ||
        trial->result.resumed->at_most > start)
      continue;
    flag_if_below(
        *trial,
        lessons.floor_at_step(*timeline.parent, timeline.steps[trial->cut.operations - 1].value_or(0)),
        "a run that was never interrupted would resume from");
  }
  const auto& floors = lessons.floors[timeline.parent];
  const auto later = std::count_if(floors.begin(), floors.end(),
                                   [&](const auto& floor) { return floor.second > start + 1; });
  const bool saves = std::any_of(timeline.saves.begin(), timeline.saves.end(), [&](const Save& save) {
    return save.has_data && timeline.steps[save.end - 1];
  });
  if (!saves && later > 0 && origin.result.resumed) {
    origin.result.findings.push_back(
        {"not-checked", later > 1 ? Severity::inconclusive : Severity::warning,
         "the resumed job never saved again, although an uninterrupted run does"});
  }
}

void judge_timeline(const Timeline& timeline, std::deque<Trial>& trials, const Subject& subject,
                    Lessons& lessons) {
  std::vector<Trial*> crashes;
  Trial* origin = nullptr;
  for (Trial& trial : trials) {
    if (trial.timeline == &timeline && trial.is_plain_crash() && trial.is_known()) crashes.push_back(&trial);
    if (timeline.parent != nullptr && trial.timeline == timeline.parent &&
        trial.journal_title == timeline.title)
      origin = &trial;
  }
  std::sort(crashes.begin(), crashes.end(), [](const Trial* left, const Trial* right) {
    return std::pair(left->cut.operations, left->cut.bytes) <
           std::pair(right->cut.operations, right->cut.bytes);
  });
  const Resumption start = origin != nullptr ? origin->result.resumed.value_or(Resumption()) : Resumption();
  if (!lessons.resumes_at_all && !timeline.saves.empty())
    find_no_resumes(timeline, crashes, !timeline.history.all<StepReported>().empty());
  find_ignored_saves(timeline, crashes, subject.naming, start.at_most, lessons.advances);
  if (origin != nullptr) judge_against_parent(timeline, crashes, *origin, lessons);
  int64_t floor = start.at_least;
  for (Trial* trial : crashes) {
    if (is_in_training(*trial)) flag_if_below(*trial, floor, "a crash before this one lets it resume from");
    if (ended_well(*trial) && trial->result.resumed) floor = std::max(floor, trial->result.resumed->at_least);
    if (ended_well(*trial) && timeline.is_between_saves(trial->cut))
      lessons.floors[&timeline][trial->cut.operations] = floor;
  }
}

}  // namespace

bool has_tested_a_restore(const std::deque<Trial>& trials) {
  return std::any_of(trials.begin(), trials.end(), [](const Trial& trial) {
    return trial.is_known() && has_resumed(trial) &&
           (trial.result.resumed || trial.timeline == nullptr ||
            trial.timeline->history.all<StepReported>().empty());
  });
}

void find_lost_progress(const Subject& subject, std::deque<Trial>& trials,
                        const std::deque<Timeline>& timelines, const Timeline& first) {
  const bool has_steps = !first.history.all<StepReported>().empty();
  Lessons lessons;
  lessons.resumes_at_all = std::any_of(trials.begin(), trials.end(), [&](const Trial& trial) {
    return !trial.live && trial.is_known() && has_resumed(trial) &&
           (!has_steps || (trial.result.resumed && is_in_training(trial)));
  });
  for (const Timeline& timeline : timelines) judge_timeline(timeline, trials, subject, lessons);
  for (Trial& trial : trials) {
    if (trial.timeline == nullptr || trial.is_plain_crash()) continue;
    int64_t floor = trial.live ? lessons.floor_at_step(first, trial.result.struck_at.value_or(0)) : 0;
    for (const auto& [count, step] : lessons.floors[trial.timeline]) {
      if (!trial.live && count <= trial.cut.operations && is_in_training(trial)) floor = step;
    }
    flag_if_below(trial, floor, "it had completed a save that lets it resume from");
  }
}

}  // namespace derail
