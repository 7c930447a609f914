#include "derail/scenarios/explore/trial.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "derail/core/history_format.h"
#include "derail/core/text.h"
#include "derail/scenarios/checks/resumes.h"
#include "derail/scenarios/checks/stack_match.h"
#include "derail/scenarios/explore/slots.h"
#include "derail/scenarios/wire.h"

namespace derail {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Resumption, at_least, at_most)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrialResult, findings, has_landed, resumed, struck_at,
                                   has_read_a_checkpoint, is_ahead, source, was_unhandled, has_crossed_mounts,
                                   was_warm, wording, ignored_files, elapsed)

namespace {

Fault crash_of(const Subject& subject, const Trial& trial) {
  return fault_at(*trial.timeline, trial.cut, name_of(trial.family), subject.naming);
}

// The faults of the attempt that follows a state from the journal.
std::vector<Fault> sequel_of(const Subject& subject, const Trial& trial) {
  std::vector<Fault> faults = trial.journal_title.empty() ? std::vector<Fault>() : subject.order;
  for (Fault& fault : faults) fault.when.attempt = trial.timeline->attempt + 1;
  return faults;
}

void note_resume(const History& whole, int64_t stride, TrialResult& result) {
  const History renumbered = counts_per_epoch(whole) ? with_running_steps(whole) : History();
  const History& history = renumbered.events.empty() ? whole : renumbered;
  const auto restarts = history.all<Restarted>();
  const Resumes resumes = find_resumes(history);
  if (restarts.empty()) return;
  const auto reads = history.all<CheckpointRead>();
  result.has_read_a_checkpoint = !reads.empty() && reads.back().time >= restarts.back().time;
  const auto faults = history.all<FaultFired>();
  for (const Resume& resume : resumes.steps_are_usable ? resumes.found : std::vector<Resume>()) {
    if (history.events[resume.event].time < restarts.back().time) continue;
    if (!result.resumed || resume.from < result.resumed->at_most)
      result.resumed = {resume.from_at_least, resume.from};
    if (!resume.after_last_step && !faults.empty()) result.struck_at = faults.back()->step;
    // A job may save a step before it reports it, and a rank may be a step ahead of the one that does.
    result.is_ahead = result.is_ahead || resume.from > resume.reached + 2 * stride;
  }
}

TrialResult assess(const Subject& subject, const Scenario& scenario, History history) {
  Runs runs = subject.clean;
  TrialResult result;
  note_resume(history, subject.stride, result);
  result.has_crossed_mounts = !history.all<MountsCrossed>().empty();
  const auto exits = history.all<TaskExited>();
  result.was_unhandled = !exits.empty() && exits[0]->status.signal == SIGTERM;
  for (const auto reached : history.all<CallReached>()) {
    if (const Frame* frame = source_frame(reached->frames)) result.source = describe_briefly(*frame);
  }
  runs.trial = std::move(history);
  const bool leaks_anyway =
      runs.baseline && !runs.baseline->all<Leaked>().empty() && !scenario.job.faults.empty();
  for (Finding& finding : judge(scenario, runs).findings) {
    if (finding.kind == "fault-not-fired") result.has_landed = false;
    const bool is_said_once = finding.kind == "fault-not-fired" || finding.kind == "not-repeatable" ||
                              (finding.kind == "leak" && leaks_anyway) ||
                              (finding.kind == "not-checked" && finding.severity == Severity::warning);
    if (!is_said_once) result.findings.push_back(std::move(finding));
  }
  return result;
}

RunPlan plan_for(const Subject& subject, const Scenario& scenario, const Path& folder) {
  const History* baseline = subject.clean.baseline ? &*subject.clean.baseline : nullptr;
  RunPlan plan{Stage::trial, options_for(scenario, Stage::trial, baseline), folder};
  plan.options.takes_orders = false;
  plan.options.patience_with_peers = Duration::zero();
  return plan;
}

bool has_servers(const Subject& subject) {
  const auto outside =
      subject.clean.baseline ? subject.clean.baseline->all<OutsideUsed>() : std::vector<Timed<OutsideUsed>>();
  return !outside.empty() && !outside[0]->servers.empty();
}

// The files of the state that nothing but the resumed job could look at.
std::vector<Path> files_in_question(const Subject& subject, const Trial& trial) {
  std::vector<Path> files;
  if (!subject.scenario.then.empty() || has_servers(subject)) return files;
  const Journal& journal = trial.timeline->journal;
  for_each_entry(journal, state_at(journal, trial.cut), [&](const Path& path, NodeId node) {
    if (journal.nodes[node].kind == DiskNode::Kind::file) files.push_back(path);
  });
  return files;
}

History resume_from_state(Testbed& testbed, const Subject& subject, const Trial& trial, RunPlan plan) {
  const Timeline& timeline = *trial.timeline;
  Scenario resumed = replay_of(subject, trial);
  resumed.job.faults = sequel_of(subject, trial);
  resumed.job.max_restarts = 0;
  plan.options.first_attempt = timeline.attempt + 1;
  plan.options.has_saved = has_saved(timeline, trial.cut);
  plan.options.files_in_question = files_in_question(subject, trial);
  plan.prepare = [&] { lay_out(timeline, trial.cut); };
  return testbed.run(resumed, std::move(plan));
}

// A restore that takes another way usually says something else. Only the start of each log is read.
uint64_t wording_of(const Path& logs) {
  std::set<std::string> lines;
  for (const Path& log : files_below(logs)) {
    std::string start(size_t{64} << 10, '\0');
    start.resize(read_at(open_file(log, O_RDONLY).get(), start, 0, log.native()));
    for (const std::string_view line : split(start, '\n')) {
      std::string letters;
      std::copy_if(line.begin(), line.end(), std::back_inserter(letters),
                   [](char c) { return c > 'f' && c <= 'z'; });
      lines.insert(std::move(letters));
    }
  }
  uint64_t digest = 1;
  for (const std::string& line : lines) digest = digest_of(line, digest);
  return digest;
}

}  // namespace

const Finding* TrialResult::error() const {
  return !findings.empty() && findings[0].severity == Severity::error ? findings.data() : nullptr;
}

std::string encode(const TrialResult& result) { return dump_json(Json(result)); }

TrialResult decode_result(const std::string& text) {
  if (text.empty()) return {{{"not-checked", Severity::inconclusive, "the process of a trial was killed"}}};
  return parse_json(text);
}

Scenario replay_of(const Subject& subject, const Trial& trial) {
  Scenario scenario = subject.scenario;
  Job& job = scenario.job;
  if (trial.live) {
    job.faults = *trial.live;
  } else {
    job.faults = trial.timeline->faults;
    job.faults.push_back(crash_of(subject, trial));
  }
  job.max_restarts = static_cast<int>(std::count_if(job.faults.begin(), job.faults.end(),
                                                    [](const Fault& fault) { return fault.kind != "hold"; }));
  if (!trial.live) {
    for (Fault& fault : sequel_of(subject, trial)) job.faults.push_back(std::move(fault));
  }
  if (trial.family == FaultFamily::preempt && job.hang_timeout) *job.hang_timeout += job.grace;
  scenario.expect.resumed_at_least = trial.floor;
  return scenario;
}

std::string describe(const Trial& trial) {
  if (trial.live && !trial.live->empty() && !trial.is_at_a_call()) {
    Fault fault = trial.live->back();
    fault.when.attempt.reset();
    return fault.when.delay > Duration::zero()
               ? fmt::format("{}, {} later", describe(fault), format_duration(fault.when.delay))
               : describe(fault);
  }
  if (!trial.is_at_a_call()) return "run without faults";
  const FileOperation& operation = trial.timeline->operation_of(trial.cut);
  const std::optional<int64_t> step = trial.timeline->steps[trial.timeline->index_of(trial.cut)];
  const std::string moment = trial.cut.bytes ? fmt::format("{} bytes into", *trial.cut.bytes)
                             : trial.live    ? "at"
                                             : "after";
  const std::string target =
      trial.live && trial.live->back().target != "all" ? " of " + trial.live->back().target : "";
  std::string text =
      fmt::format("{}{} {} {}'s {}{}", name_of(trial.family), target, moment, operation.call.caller(),
                  describe(operation.call), operation.is_mapped ? " through a memory map" : "");
  if (step) text += fmt::format(", after step {}", *step);
  if (trial.family == FaultFamily::power_loss)
    text += fmt::format(" ({})", describe_loss(trial.cut.lose, trial.cut.only));
  if (!trial.live && !trial.timeline->faults.empty()) text += ", " + trial.timeline->title;
  return text;
}

TrialResult run_trial(Testbed& testbed, const Subject& subject, const Trial& trial, const TrialMeans& means) {
  const Clock::time_point start = Clock::now();
  const Scenario replay = replay_of(subject, trial);
  RunPlan plan = plan_for(subject, replay, trial.folder);
  RunOptions& options = plan.options;
  options.journal = means.journal;
  options.import_recorder = means.import_recorder;
  options.warm = means.warm;
  options.verify_journal = !means.journal.empty();
  options.name_call_sites = false;
  options.watch_reads = !means.journal.empty() || !options.stepping_tasks || options.stepping_tasks->empty();
  const History history = trial.live ? testbed.run(replay, std::move(plan))
                                     : resume_from_state(testbed, subject, trial, std::move(plan));
  TrialResult result =
      assess(subject, replay,
             trial.live ? history : splice(*trial.timeline, trial.cut, crash_of(subject, trial), history));
  result.was_warm = !history.all<StartedWarm>().empty();
  if (result.was_warm) result.wording = wording_of(trial.folder / "logs");
  for (const auto ignored : history.all<FilesIgnored>()) result.ignored_files = ignored->files;
  result.elapsed = Clock::now() - start;
  return result;
}

TrialResult run_alone(Testbed& testbed, const Subject& subject, const Trial& trial, const TrialMeans& means) {
  TrialResult result = decode_result("");
  Slots slots(testbed.workspace(), 1);
  slots.start([&] { return encode(run_trial(testbed, subject, trial, means)); },
              [&](const std::string& answer) { result = decode_result(answer); });
  slots.wait();
  remove_results(trial.folder);
  return result;
}

TrialResult run_replay(Testbed& testbed, const Subject& subject, const Scenario& replay, const Path& folder) {
  return assess(subject, replay, testbed.run(replay, plan_for(subject, replay, folder)));
}

Timeline timeline_of(const Subject& subject, const Trial& trial, const Path& journal) {
  Timeline timeline{trial.journal_title, read_journal(journal), read_history(trial.folder / "history.jsonl")};
  timeline.faults = replay_of(subject, trial).job.faults;
  if (!trial.live) {
    const size_t own_events = timeline.history.events.size();
    timeline.history = splice(*trial.timeline, trial.cut, crash_of(subject, trial), timeline.history);
    timeline.first_event = timeline.history.events.size() - own_events;
    timeline.attempt = trial.timeline->attempt + 1;
    timeline.parent = trial.timeline;
    timeline.parent_cut = trial.cut;
  }
  find_saves(timeline, subject.naming);
  return timeline;
}

}  // namespace derail
