#include "derail/scenarios/analysis/resumes.h"

#include <algorithm>

#include <map>
#include <set>

#include "derail/core/folded_steps.h"
#include "derail/core/history_format.h"
#include "derail/core/text.h"
#include "derail/inject/pattern.h"

namespace derail {
namespace {

struct Track {
  std::optional<int64_t> origin;  // The first step of a fresh start.
  int64_t stride = 0;             // Between the first two reports.
  std::optional<int64_t> last;
  int attempt = 0;
  size_t faults_at_last_resume = 0;
  bool is_announced = false;   // The resume that the next step would show is known already.
  bool was_run_again = false;  // By its own launcher or wrapper.
  size_t resumes = 0;

  int64_t finished(int64_t step) const { return origin == 0 ? step + 1 : step; }
};

class ResumeFinder {
 public:
  Resumes run(const History& history) {
    for_each_event(history, [&](const Event& event, size_t index) {
      const EventData& data = event.data;
      if (std::holds_alternative<FaultFired>(data) || std::holds_alternative<Crashed>(data)) ++faults_;
      if (const auto* again = std::get_if<RunAgain>(&data)) tracks_[again->who.task].was_run_again = true;
      if (const auto* resumed = std::get_if<Resumed>(&data)) on_resumed(*resumed, index);
      if (const auto* step = std::get_if<StepReported>(&data)) on_step(*step, index);
    });
    const bool completed = history.outcome() == Outcome::completed;
    for (Resume& resume : result_.found) {
      const Track& track = tracks_[resume.who.task];
      resume.after_last_step = completed && track.last && resume.reached >= track.finished(*track.last);
    }
    return result_;
  }

 private:
  void on_resumed(const Resumed& resumed, size_t index) {
    Track& track = tracks_[resumed.who.task];
    if (!track.last && resumed.who.number == 0) return;  // From a checkpoint that was an input.
    const int64_t reached = track.last ? track.finished(*track.last) : resumed.step;
    result_.found.push_back({resumed.who, track.resumes++, index, reached, resumed.step, resumed.step});
    track.is_announced = true;
  }

  void on_step(const StepReported& report, size_t index) {
    Track& track = tracks_[report.who.task];
    const int64_t step = report.step;
    const size_t resumes_before = track.resumes;
    if (track.last && track.origin && !track.is_announced) {
      // Ranks that share a pipe may be a step apart, so only a larger leap back counts.
      const bool went_back = step < *track.last - 1;
      if (report.who.number != track.attempt || track.was_run_again ||
          (went_back && faults_ > track.faults_at_last_resume)) {
        const bool from_scratch = step <= *track.origin;
        const int64_t from = from_scratch ? 0 : track.finished(step) - 1;
        const int64_t at_least = from_scratch ? 0 : from + 1 - std::max<int64_t>(track.stride, 1);
        result_.found.push_back(
            {report.who, track.resumes++, index, track.finished(*track.last), from, at_least, from_scratch});
      } else if (went_back) {
        result_.steps_are_usable = false;
      } else if (track.stride == 0 && step > *track.last) {
        track.stride = step - *track.last;
      }
    }
    if (!track.origin) track.origin = step;
    if (track.resumes > resumes_before || track.is_announced) track.faults_at_last_resume = faults_;
    track.last = step;
    track.attempt = report.who.number;
    track.is_announced = track.was_run_again = false;
  }

  std::map<std::string, Track> tracks_;
  size_t faults_ = 0;
  Resumes result_;
};

// "step-12.rank-0" and "step-16.rank-1" are files of one shape.
std::set<std::string> shapes_of(const std::vector<std::string>& files) {
  std::set<std::string> shapes;
  for (const std::string& file : files) {
    shapes.insert(without_numbers(file));
  }
  return shapes;
}

// The files that make up a whole save, markers included: those that a run writes again and again.
std::set<std::string> recurring_shapes(const History& run) {
  std::set<std::string> seen;
  std::set<std::string> recurring;
  for (const auto written : run.all<CheckpointsWritten>()) {
    for (const std::string& shape : shapes_of(written->files)) {
      if (!seen.insert(shape).second) recurring.insert(shape);
    }
  }
  return recurring;
}

struct Write {
  int64_t after_step;
  std::set<std::string> shapes;
  bool names_resumed_step = false;
  bool is_settled = false;  // The task reported another step after it was seen.
};

// A job's own files are weak evidence: a save may be under way in the background, or be of the best model
// rather than the latest. So a newer save counts only if it looks like a whole one.
SaveEvidence judge_writes(const std::vector<Write>& writes, const std::set<std::string>& whole,
                          const Resume& resume) {
  std::set<std::string> used;  // What the save that it resumed from consists of.
  std::set<std::string> newer;
  SaveEvidence evidence;
  for (const Write& write : writes) {
    // A job may print a step before or after doing it, so one step of difference shows nothing. And a save
    // in the background lands steps later, so the first whole one from there on may be the one that it used.
    if (!resume.from_scratch && (write.after_step <= resume.from + 1 || used.empty() ||
                                 !std::ranges::includes(used, whole) || write.names_resumed_step)) {
      if (write.after_step >= resume.from_at_least - 1) used.insert(write.shapes.begin(), write.shapes.end());
      continue;
    }
    newer.insert(write.shapes.begin(), write.shapes.end());
    if (!std::ranges::includes(newer, used) || !std::ranges::includes(newer, whole)) continue;
    if (write.is_settled) {
      evidence = {SaveEvidence::Strength::certain, write.after_step};
    } else if (evidence.strength == SaveEvidence::Strength::none && resume.from_scratch &&
               (!whole.empty() || resume.reached - write.after_step > 2)) {
      // It has all the files of a save, or the job ran too fast to be watched.
      evidence = {SaveEvidence::Strength::likely, write.after_step};
    }
  }
  return evidence;
}

}  // namespace

bool counts_per_epoch(const History& history) {
  // A short job may have no attempt that spans two epochs.
  std::map<std::string, const StepReported*> last;
  for (const auto step : outer_steps(history)) {
    const StepReported* before = std::exchange(last[step->who.task], step.data);
    if (before != nullptr && step->step < before->step && before->epoch && step->epoch > before->epoch)
      return true;
  }
  return false;
}

History with_running_steps(History history, bool keep_every_event) {
  int64_t first_epoch = INT64_MAX;
  int64_t lowest = INT64_MAX;
  int64_t highest = 0;
  for_each_step(history, [&](Timed<StepReported> step) {
    first_epoch = std::min(first_epoch, step->epoch.value_or(INT64_MAX));
    lowest = std::min(lowest, step->step);
    highest = std::max(highest, step->step);
  });
  const int64_t length = highest + (lowest == 0 ? 1 : 0);
  std::map<std::pair<std::string, int64_t>, int64_t> latest;
  const std::function<void(std::vector<Event>&)> renumber = [&](std::vector<Event>& events) {
    std::erase_if(events, [&](const Event& event) {
      const auto* step = std::get_if<StepReported>(&event.data);
      return step != nullptr && !step->epoch && !keep_every_event;
    });
    for (Event& event : events) {
      if (auto* step = std::get_if<StepReported>(&event.data)) {
        int64_t& running = latest[{step->who.task, step->step}];
        const long double epochs = step->epoch.value_or(first_epoch) - first_epoch;
        step->step = running = bounded_step(epochs * length + step->step);
      } else if (auto* written = std::get_if<CheckpointsWritten>(&event.data)) {
        written->after_step = latest[{written->who.task, written->after_step}];
      } else if (auto* fold = std::get_if<StepsFolded>(&event.data)) {
        std::vector<Event> steps = unfold(*fold);
        renumber(steps);
        *fold = fold_in_memory(steps);
      }
    }
  };
  renumber(history.events);
  return history;
}

Resumes find_resumes(const History& history) { return ResumeFinder().run(history); }

SaveEvidence skipped_save(const History& history, const History* baseline, const Resume& resume) {
  int64_t announced = -1;
  std::vector<Write> writes;
  size_t settled = 0;
  const Pattern resumed_step(R"((?i)(step|iter|checkpoint|ckpt)\D{0,2}0*)" + std::to_string(resume.from) +
                             R"((\D|$))");
  Attempt writer;
  int stepping = 0;
  for (size_t index = 0; index < resume.event; ++index) {
    const EventData& data = history.events[index].data;
    // An earlier resume has been judged for the saves that it passed over. They may be gone for good reason.
    if (const auto* step = std::get_if<StepReported>(&data);
        step != nullptr && step->who.task == resume.who.task &&
        std::exchange(stepping, step->who.number) != step->who.number) {
      if (announced > step->step + 1) announced = -1;
      std::erase_if(writes, [&](const Write& write) { return write.after_step > step->step + 1; });
      settled = std::min(settled, writes.size());
    }
    if (const auto* fault = std::get_if<FaultFired>(&data);
        fault != nullptr && fault->effect == Effect::damage) {
      announced = -1;
      writes.clear();
      settled = 0;
    } else if (const auto* saved = std::get_if<Saved>(&data);
               saved != nullptr && saved->who.task == resume.who.task) {
      announced = saved->step;
    } else if (const auto* written = std::get_if<CheckpointsWritten>(&data);
               written != nullptr &&
               (written->who.task == resume.who.task || written->after_step < resume.reached)) {
      if (written->who != std::exchange(writer, written->who)) settled = writes.size();
      writes.push_back({written->after_step, shapes_of(written->files),
                        std::ranges::any_of(written->files, [&](const std::string& file) {
                          return resumed_step.is_found_in(file);
                        })});
    } else if (const auto* step = std::get_if<StepReported>(&data); step != nullptr && step->who == writer) {
      for (; settled < writes.size(); ++settled) writes[settled].is_settled = true;
    }
  }
  if (announced >= 0)
    return announced > resume.from ? SaveEvidence{SaveEvidence::Strength::certain, announced}
                                   : SaveEvidence{};
  // A job that announces its saves would have announced this one.
  if (!history.all<Saved>().empty()) return {};
  return judge_writes(writes, recurring_shapes(baseline != nullptr ? *baseline : history), resume);
}

}  // namespace derail
