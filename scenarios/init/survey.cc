#include "derail/scenarios/init/survey.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/inject/scratch.h"
#include "derail/scenarios/checks/checks.h"
#include "derail/scenarios/checks/resumes.h"
#include "derail/supervisor/interruption.h"

namespace derail {
namespace {

constexpr size_t most_output_bytes = size_t{16} << 20;

// Each task's lines.
class Transcript {
 public:
  void take(std::string_view text) {
    for (const std::string_view line : split(text, '\n')) {
      const size_t end = line.find("]: ");
      if (end != std::string_view::npos && (bytes_ += line.size()) <= most_output_bytes)
        tasks_[std::string(line.substr(1, end - 1))].emplace_back(line.substr(end + 3));
    }
  }

  std::optional<ProgressGuess> guess() const {
    for (const auto& [task, lines] : tasks_) {
      if (auto found = guess_progress(lines)) return found;
    }
    return std::nullopt;
  }

 private:
  std::map<std::string, std::vector<std::string>> tasks_;
  size_t bytes_ = 0;
};

std::string glob_for_any_number(const std::string& path) {
  std::string glob;
  for (const char c : literal_glob(path)) {
    const bool is_digit = c >= '0' && c <= '9';
    if (!is_digit || !glob.ends_with('*')) glob += is_digit ? '*' : c;
  }
  return glob;
}

// At a call like `first` in a later save, if there are enough of those.
std::optional<Fault> kill_at_a_later(const FileCall& first, const FileTrigger& trigger,
                                     const Journal& journal, int tasks) {
  // Ranks under one launcher count together.
  std::set<int> ranks;
  int count = 0;
  for (const FileOperation& operation : journal.operations) {
    if (operation.call.task.name != first.task.name || !matches(trigger, operation.call)) continue;
    ranks.insert(operation.call.rank());
    ++count;
  }
  const int saves = count / std::max(1, static_cast<int>(ranks.size()));
  // Another rank may still be at the save before, so several need one more to fall back on.
  const int whole = std::max(saves / 2, tasks > 1 || first.own_rank ? 2 : 1);
  if (saves <= whole) return std::nullopt;
  return Fault{.kind = "kill",
               .target = first.task.name,
               .when = {.nth = whole * (count / saves) + 1, .file = trigger}};
}

// As a save's first file is made or moved in. Unlike a printed step, that cannot come too late.
std::optional<Fault> kill_before_a_save(const Journal& journal, const Places& places, int tasks) {
  const auto is_in_a_save = [&](const std::string& path) {
    return !is_log(path) && std::any_of(places.checkpoints.begin(), places.checkpoints.end(),
                                        [&](const std::string& place) { return is_within(path, place); });
  };
  std::set<std::pair<FileOp, std::string>> tried;
  for (const bool is_known : {true, false}) {
    for (const FileOperation& operation : journal.operations) {
      const FileCall& call = operation.call;
      const FileOp op = call.op == FileOp::rename ? FileOp::rename : FileOp::create;
      const std::string& path = op == FileOp::rename ? call.destination : call.path;
      if (!matches({.op = op}, call) || !is_in_a_save(path) || (is_known && !places.saved.contains(path)))
        continue;
      const FileTrigger trigger{.op = op, .path = glob_for_any_number(path)};
      if (!tried.emplace(op, trigger.path).second) continue;
      if (auto fault = kill_at_a_later(call, trigger, journal, tasks)) return fault;
    }
  }
  return std::nullopt;
}

// With the worker library, two steps after a save that it has announced.
std::optional<Fault> kill_after_a_save(const History& history) {
  const auto saves = history.all<Saved>();
  const auto steps = history.all<StepReported>();
  if (saves.empty() || steps.empty() || counts_per_epoch(history)) return std::nullopt;
  const int64_t step = saves[(saves.size() - 1) / 2]->step + 2;
  const auto found =
      std::find_if(steps.rbegin(), steps.rend(), [&](const auto& one) { return one->step == step; });
  if (found == steps.rend() || step >= steps.back()->step) return std::nullopt;
  const auto last = std::max_element(
      steps.begin(), steps.end(), [](const auto& left, const auto& right) { return left->who < right->who; });
  return Fault{.kind = "kill", .target = (*last)->who.task, .when = {.step = step}};
}

Survey watch(const Job& given, const std::vector<std::string>& absent,
             const std::function<void(std::string_view)>& on_output) {
  Scenario scenario{.job = given};
  // With any path of its own, a job that reaches for its source by name is kept off the user's files.
  scenario.job.outputs = absent;
  scenario.job.outputs.emplace_back(".derail-init");
  Testbed testbed(scenario.job, {});
  Transcript transcript;
  RunPlan plan{Stage::baseline, options_for(scenario, Stage::baseline, nullptr)};
  plan.options.journal = testbed.workspace().root() / "journal";
  plan.observer.on_output = [&](std::string_view lines) {
    transcript.take(lines);
    on_output(lines);
  };
  Survey seen{.history = testbed.run(scenario, plan), .has_seen_files = is_present(plan.options.journal)};
  if (seen.history.outcome() != Outcome::completed) seen.failure = baseline_failure(scenario, seen.history);
  const Journal journal = seen.has_seen_files ? read_journal(plan.options.journal) : Journal();
  seen.places = guess_places(journal, testbed.workspace().folder(), given.source);
  if (!given.checkpoints.empty()) seen.places.checkpoints = given.checkpoints;
  if (!given.progress && seen.history.all<StepReported>().empty()) seen.progress = transcript.guess();
  seen.fault = kill_after_a_save(seen.history);
  if (!seen.fault) seen.fault = kill_before_a_save(journal, seen.places, given.roles.at(0).count);
  return seen;
}

}  // namespace

Survey survey(const Job& job, const std::function<void(std::string_view)>& on_output,
              const std::function<void(const std::string&)>& on_stage) {
  const auto run_without = [&](const std::vector<std::string>& absent) {
    on_stage(absent.empty() ? "watching a run" : "watching a run without the earlier " + join(absent));
    return watch(job, absent, on_output);
  };
  std::vector<std::string> absent =
      job.checkpoints.empty() ? find_old_checkpoints(job.source) : std::vector<std::string>();
  Survey seen = run_without(absent);
  if (seen.history.outcome() == Outcome::failed && !absent.empty() && !was_interrupted()) {
    absent.clear();  // They may have been its inputs.
    seen = run_without(absent);
  }
  // The scenario will start without all of these, and then the job may do otherwise.
  const auto was_there = [&](const std::string& place) {
    const std::vector<Path> files = files_below(job.source / place);
    return std::any_of(files.begin(), files.end(), [&](const Path& file) {
      return std::none_of(absent.begin(), absent.end(),
                          [&](const std::string& gone) { return is_within(file, job.source / gone); });
    });
  };
  const std::vector<std::string> saves = seen.places.checkpoints;
  if (seen.failure || !job.checkpoints.empty() || was_interrupted() ||
      std::none_of(saves.begin(), saves.end(), was_there))
    return seen;
  Survey again = run_without(saves);
  return again.failure ? seen : again;
}

}  // namespace derail
