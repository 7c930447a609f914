#include "derail/scenarios/init/survey.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/scenarios/checks/checks.h"
#include "derail/scenarios/checks/resumes.h"
#include "derail/supervisor/interruption.h"

namespace derail {
namespace {

constexpr size_t most_output_bytes = size_t{16} << 20;

// A fault at a printed step lands a little later, and must not find the job gone.
constexpr Duration slow_enough_for_steps = std::chrono::milliseconds(100);

class Transcript {
 public:
  void take(std::string_view text) {
    for (const std::string_view line : split(text, '\n')) {
      const size_t end = line.find("]: ");
      if (end == std::string_view::npos || (bytes_ += line.size()) > most_output_bytes) continue;
      Lines& lines = tasks_[std::string(line.substr(1, end - 1))];
      lines.texts.emplace_back(line.substr(end + 3));
      lines.times.push_back(Clock::now());
    }
  }

  // Also gives the mean time of a step in the second half of the run.
  std::optional<ProgressGuess> guess(Duration& pace) const {
    for (const auto& [task, lines] : tasks_) {
      std::optional<ProgressGuess> found = guess_progress(lines.texts);
      if (!found) continue;
      const size_t middle =
          std::find(lines.texts.begin(), lines.texts.end(), found->example) - lines.texts.begin();
      pace =
          (lines.times.back() - lines.times.at(middle)) / std::max<int64_t>(1, std::ssize(found->steps) / 2);
      return found;
    }
    return std::nullopt;
  }

 private:
  struct Lines {
    std::vector<std::string> texts;
    std::vector<Clock::time_point> times;
  };
  std::map<std::string, Lines> tasks_;
  size_t bytes_ = 0;
};

// Just before the job starts to write a save. Unlike a printed step, it cannot come too late.
std::optional<Fault> kill_before_a_save(const Journal& journal, const std::vector<std::string>& checkpoints) {
  const auto& operations = journal.operations;
  for (const std::string& place : checkpoints) {
    FileTrigger trigger{.op = FileOp::create, .path = literal_glob(place)};
    std::vector<const FileCall*> calls;
    for (const FileOperation& operation : operations) {
      if (matches(trigger, operation.call) &&
          (calls.empty() || operation.call.task.name == calls[0]->task.name))
        calls.push_back(&operation.call);
    }
    if (calls.size() < 2) continue;
    // Each save begins with a file like the first one's.
    std::vector<int> starts;
    for (size_t index = 0; index < calls.size(); ++index) {
      if (without_numbers(calls[index]->path) == without_numbers(calls[0]->path))
        starts.push_back(static_cast<int>(index));
    }
    return Fault{.kind = "kill",
                 .target = calls[0]->task.name,
                 .when = {.nth = starts[starts.size() / 2] + 1, .file = trigger}};
  }
  return std::nullopt;
}

std::optional<Fault> choose_fault(const Job& job, const Survey& seen, const Journal& journal, Duration pace) {
  const auto reported = seen.history.all<StepReported>();
  std::optional<int64_t> step;
  if (!reported.empty() && !counts_per_epoch(seen.history)) step = reported[reported.size() * 5 / 8]->step;
  if (seen.progress && !seen.progress->has_epochs)
    step = seen.progress->steps[seen.progress->steps.size() * 5 / 8];
  const bool is_exact = !reported.empty() && !job.progress;
  std::optional<Fault> fault = step && (is_exact || pace >= slow_enough_for_steps)
                                   ? std::nullopt
                                   : kill_before_a_save(journal, seen.places.checkpoints);
  if (!fault && step)
    fault = Fault{.kind = "kill", .target = tasks_of(job).back().name, .when = {.step = step}};
  return fault;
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
  Duration pace{};
  if (!given.progress && seen.history.all<StepReported>().empty()) seen.progress = transcript.guess(pace);
  seen.fault = choose_fault(given, seen, journal, pace);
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
