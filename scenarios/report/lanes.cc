#include "derail/scenarios/report/lanes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <set>

#include "derail/core/folded_steps.h"
#include "derail/core/signals.h"
#include "derail/core/text.h"
#include "derail/diagnosis/hangs.h"
#include "derail/diagnosis/stack_outline.h"
#include "derail/scenarios/analysis/exit_attribution.h"
#include "derail/scenarios/analysis/resumes.h"

namespace derail {
namespace {

using Kind = Lane::Kind;

class LaneBuilder {
 public:
  LaneBuilder(const History& history, Duration grace) : history_(history), attribution_(history, grace) {
    lane("");
    std::map<std::string, std::set<int>> ranks;
    for (const auto start : history.all<RankStarted>()) ranks[start->who.task].insert(start->rank);
    for (const TaskInfo& task : history.tasks()) {
      lane(task.name);
      for (const int rank : ranks[task.name]) lane(name_of_rank(task.name, rank));
    }
    for (const Event& event : history.events) lanes_.length = std::max(lanes_.length, event.time);
    has_saves_ = !history.all<Saved>().empty();
  }

  Lanes build() {
    for (const AttemptRecord& ending : attribution_.all()) add_run(ending);
    for_each_event(history_, [&](const Event& event, size_t) {
      now_ = event.time;
      std::visit(
          [this](const auto& data) {
            if constexpr (requires { this->on(data); }) this->on(data);
          },
          event.data);
    });
    // A job that does not use the worker library shows where it has resumed only by its next step.
    for (const Resume& resume : find_resumes(history_).found) {
      if (restored_.contains(resume.who) || resume.event >= history_.events.size()) continue;
      now_ = history_.events[resume.event].time;
      mark(resume.who.task, resume.from_scratch ? Kind::note : Kind::restore,
           resume.from_scratch ? "starts again from the beginning"
                               : fmt::format("goes on from step {}", resume.from));
    }
    return std::move(lanes_);
  }

 private:
  Lane& lane(const std::string& task) {
    const auto [entry, is_new] = index_.emplace(task, lanes_.all.size());
    if (is_new) lanes_.all.push_back({task});
    return lanes_.all[entry->second];
  }

  Lane::Mark& mark(const std::string& task, Kind kind, std::string label, bool is_notable = false) {
    lane(task).is_notable |= is_notable;
    return lane(task).marks.emplace_back(Lane::Mark{kind, now_, {}, std::move(label)});
  }

  void add_run(const AttemptRecord& ending) {
    Lane::Run run{ending.who.number, ending.started, ending.exit ? ending.exit->time : lanes_.length};
    run.until = std::max(run.from, run.until);
    if (!ending.steps.empty()) run.first_step = std::clamp(ending.steps.front(), run.from, run.until);
    const std::string end = !ending.exit                     ? "still running where the history ends"
                            : ending.cause == Cause::stopped ? "stopped by derail"
                                                             : describe((*ending.exit)->status);
    run.label =
        fmt::format("attempt {}: {}, {}", run.attempt, counted(std::ssize(ending.steps), "step"), end);
    lane(ending.who.task).runs.push_back(std::move(run));
  }

  // The rank's lane, if it has one.
  std::string lane_of(const Attempt& who, std::optional<int> rank) const {
    return rank && index_.contains(name_of_rank(who.task, *rank)) ? name_of_rank(who.task, *rank) : who.task;
  }

  void on(const RankStarted& start) {
    Lane& own = lane(name_of_rank(start.who.task, start.rank));
    if (running_.contains(own.task) && running_[own.task].first == start.who.number) own.runs.pop_back();
    running_[own.task] = {start.who.number, 0};
    own.runs.push_back({start.who.number,
                        now_,
                        lanes_.length,
                        {},
                        fmt::format("attempt {}: still running where the history ends", start.who.number)});
  }

  void on(const RankStepped& step) {
    const auto running = running_.find(name_of_rank(step.who.task, step.rank));
    if (running != running_.end() && running->second.second++ == 0)
      lane(running->first).runs.back().first_step = now_;
  }

  void on(const RankExited& exit) {
    const std::string name = name_of_rank(exit.who.task, exit.rank);
    const auto run = std::ranges::find_if(lane(name).runs, [&](const Lane::Run& one) {
      return one.attempt == exit.who.number && one.until == lanes_.length;
    });
    if (run == lane(name).runs.end()) return;
    const bool is_latest = running_.contains(name) && running_[name].first == exit.who.number;
    run->until = std::max(run->from, now_);
    run->label =
        fmt::format("attempt {}: {}{}", run->attempt,
                    is_latest ? counted(running_[name].second, "step") + ", " : "", describe(exit.status));
    if (is_latest) running_.erase(name);
    if (!exit.status.succeeded())
      mark(name, Kind::exit,
           describe(exit.status) + (exit.exception ? " after " + exit.exception->message : ""));
  }

  void on(const SignalReceived& signal) {
    mark(lane_of(signal.who, signal.rank), Kind::note,
         (signal.is_caught ? "catches " : "gets ") + signal_name(signal.signal));
  }

  void on(const RequeueRequested& request) {
    mark(request.who.task, Kind::note,
         request.is_another_job ? "submits another job" : "asks to be requeued");
  }

  void on(const Saved& save) { mark(save.who.task, Kind::save, fmt::format("saved step {}", save.step)); }

  void on(const CheckpointsWritten& written) {
    if (has_saves_ || written.files.empty()) return;
    const std::string more =
        written.files.size() > 1 ? fmt::format(" and {} more", written.files.size() - 1) : "";
    mark(written.who.task, Kind::save,
         fmt::format("wrote {}{} after step {}", written.files[0], more, written.after_step));
  }

  void on(const Resumed& resume) {
    restored_.insert(resume.who);
    mark(resume.who.task, Kind::restore, fmt::format("restored the checkpoint of step {}", resume.step));
  }

  void on(const CheckpointRead& read) { mark(read.who.task, Kind::restore, "opened " + read.file); }

  void on(const FaultFired& fault) {
    Lane::Mark& added = mark(lane_of(fault.who, fault.process.empty() ? fault.rank : std::nullopt),
                             Kind::fault, describe(fault), true);
    const AttemptRecord* ending = attribution_.find(fault.who);
    if (ending == nullptr) return;
    const bool lasts = fault.effect == Effect::stall || fault.effect == Effect::severance;
    if (const auto healed = ending->healed.find(fault.fault); healed != ending->healed.end()) {
      added.lasts = std::max(Duration(), healed->second - now_);
    } else if (lasts) {
      added.lasts = std::max(Duration(), (ending->exit ? ending->exit->time : lanes_.length) - now_);
    }
  }

  void on(const FaultMisfired& misfire) {
    mark("", Kind::note, "a fault was due and could not fire: " + misfire.reason);
  }

  void on(const FaultFelt& felt) {
    if (felt.error != 0)
      mark(felt.who.task, Kind::note, fmt::format("{} fails: {}", felt.call, std::strerror(felt.error)));
  }

  void on(const StorageDiffered& differed) {
    mark(differed.who.task, Kind::note, differed.call + ": " + differed.property);
  }

  void on(const Crashed& crash) {
    mark(lane_of(crash.who, crash.process.has_own_rank ? crash.process.rank : std::nullopt), Kind::crash,
         describe(crash), true);
  }

  void on(const TaskExited& exit) {
    const AttemptRecord* ending = attribution_.find(exit.who);
    if (exit.status.succeeded() || ending == nullptr || ending->cause == Cause::stopped) return;
    mark(exit.who.task, Kind::exit,
         fmt::format("{}{} ({})", describe(exit.status),
                     exit.exception ? " after " + exit.exception->message : "", name_of(ending->cause)),
         ending->cause == Cause::own);
  }

  void on(const Stalled& stall) {
    const Diagnosis diagnosis = diagnose(stall);
    mark("", Kind::note, fmt::format("the job {}; {}", describe(stall), diagnosis.summary));
    for (const StalledTask& task : stall.tasks) {
      const bool is_culprit = diagnosis.culprits.contains(task.who.task);
      const AttemptRecord* ending = attribution_.find(task.who);
      Duration since =
          stall.whole_run_timed_out ? Duration() : now_ - std::clamp(stall.limit, Duration(), now_);
      if (ending != nullptr)
        since = std::max(since, ending->steps.empty() ? ending->started : ending->steps.back());
      Lane::Mark& added = mark(task.who.task, Kind::hang,
                               is_culprit              ? "hangs, and is the culprit"
                               : task.waits_at.empty() ? "makes no progress"
                                                       : "waits at " + task.waits_at,
                               is_culprit);
      added.time = std::min(since, now_);
      added.lasts = now_ - added.time;
    }
  }

  void on(const Restarted& restart) {
    std::vector<std::string> names;
    for (const Attempt& who : restart.ended) names.push_back(who.task);
    mark("", Kind::note, "restarting " + join_ranges(names));
  }

  void on(const NodeLost& loss) { mark("", Kind::fault, "lost the node " + loss.node); }
  void on(const Leaked& leak) { mark(leak.who.task, Kind::note, "left behind, and removed: " + leak.what); }
  void on(const JobEnded& end) {
    mark("", Kind::note, fmt::format("the outcome is '{}'", name_of(end.outcome)));
  }

  const History& history_;
  const ExitAttribution attribution_;
  Lanes lanes_;
  std::map<std::string, size_t> index_;
  std::map<std::string, std::pair<int, int64_t>>
      running_;  // By a rank's lane: its attempt, and its steps so far.
  std::set<Attempt> restored_;
  bool has_saves_ = false;
  Duration now_{};
};

}  // namespace

const char* name_of(Lane::Kind kind) {
  constexpr std::array names = {"save", "restore", "note", "exit", "hang", "crash", "fault"};
  return names.at(static_cast<size_t>(kind));
}

Lanes lanes_of(const History& history, Duration grace) { return LaneBuilder(history, grace).build(); }

std::string describe(const FaultFired& fault) {
  std::string text = fault.kind;
  if (!fault.who.task.empty())
    text += " on " + (fault.process.empty() ? "" : "the process `" + fault.process + "` of ") +
            (fault.rank && fault.process != "launcher" ? fmt::format("rank {} of ", *fault.rank) : "") +
            fault.who.task;
  if (fault.step && !fault.who.task.empty()) text += fmt::format(" after step {}", *fault.step);
  return fault.detail.empty() ? text : fmt::format("{} ({})", text, fault.detail);
}

}  // namespace derail
