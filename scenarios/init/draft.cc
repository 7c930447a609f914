#include "derail/scenarios/init/draft.h"

#include <fmt/format.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/scenarios/learn/learner.h"
#include "derail/scenarios/spec/programs.h"
#include "derail/scenarios/spec/writer.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail {
namespace {

// A job's text must not end the comment that it stands in.
std::string comment(const std::string& text, const std::string& indent = "") {
  return fmt::format("{}# {}\n", indent, printable(text));
}

// The file with comments. Each goes above the first line that starts with the given text.
std::string with_comments(std::string yaml,
                          const std::vector<std::pair<std::string, std::string>>& comments) {
  for (const auto& [start, text] : comments) {
    const size_t at = yaml.find('\n' + start);
    if (at == std::string::npos || text.empty()) continue;
    const std::string indent(start.find_first_not_of(' '), ' ');
    yaml.insert(at + 1, (indent.empty() ? "\n" : "") + comment(text, indent));
  }
  return yaml;
}

// Adds a kill as a save begins, since a printed step can come too late. After two saves it shows best whether
// the job starts over. Returns the comment that goes with it.
std::string add_first_fault(Learner& learner, Job& job) {
  const Timeline& timeline = learner.timeline();
  std::vector<Save> saves = timeline.saves;
  std::erase_if(saves, [](const Save& save) { return !save.has_data; });
  if (saves.empty() || !learner.learned().has_saves) {
    job.faults = {{.kind = "kill", .target = tasks_of(job).at(0).name, .when = {.point = "to-do"}}};
    return "TO DO: no save was seen. Have the job save at least three times, and aim this at a step after a "
           "save.";
  }
  const size_t later = std::min<size_t>(saves.size() - 1, learner.learned().is_regular ? 2 : 1);
  // Which rank makes a folder first is a race.
  size_t index = later > 0 ? saves[later].begin : saves[0].end - 1;
  const std::vector<FileOperation>& operations = timeline.journal.operations;
  while (index + 1 < saves[later].end &&
         (operations[index].call.op == FileOp::mkdir || operations[index].call.op == FileOp::sync ||
          !is_saving(operations[index])))
    ++index;
  const Trigger call = trigger_at(timeline, index, learner.baseline().normalizer);
  const FileTrigger seen = call.file.value_or(FileTrigger());
  const FileTrigger file{seen.op.value_or(FileOp::create), seen.path, seen.by, later == 0};
  job.faults = {{.kind = "kill", .when = {.attempt = 0, .nth = call.nth, .file = file}}};
  return fmt::format("A kill {}. Try segfault, preempt, hang, power-loss or disk-full too.",
                     later > 0 ? "as a later save begins" : "after the save");
}

// After a kill, in case the job takes no notice of the signal and finishes.
std::string add_warning_signal(Learner& learner, const Deployment& deployment, Job& job) {
  const Timeline& timeline = learner.timeline();
  const std::vector<FileOperation>& operations = timeline.journal.operations;
  const auto is_a_start = [](const FileOperation& one) {
    return is_saving(one) && one.call.op == FileOp::write && !one.is_mapped;
  };
  const auto first = std::ranges::find_if(operations, is_a_start);
  std::vector<Save> saves = timeline.saves;
  std::erase_if(saves, [&](const Save& save) { return !save.has_data; });
  if (first == operations.end()) return "A kill as a save begins.";
  std::string shape = learner.baseline().normalizer.shape_of(first->call);
  std::ranges::replace(shape, '#', '*');
  const bool kills_too = job.max_restarts > 1 && saves.size() > 2;
  const auto second = kills_too ? std::find_if(operations.begin() + static_cast<ptrdiff_t>(saves[1].begin),
                                               operations.end(), is_a_start)
                                : operations.end();
  job.faults.clear();
  if (second != operations.end())
    job.faults.push_back(
        {.kind = "kill",
         .when = trigger_at(timeline, second - operations.begin(), learner.baseline().normalizer)});
  job.faults.push_back(
      {.kind = "preempt",
       .when = {.attempt = static_cast<int>(job.faults.size()), .file = FileTrigger{FileOp::write, shape}},
       .signal = deployment.signal,
       .process = deployment.process});
  return fmt::format("{}he scheduler's warning amid a save.",
                     job.faults.size() > 1 ? "A kill amid the second save, and then t" : "T");
}

std::string file_for(Scenario scenario, Learner& learner, const Path& folder) {
  Job& job = scenario.job;
  if (scenario.name.empty()) scenario.name = name_after(job.roles.at(0).command);
  job.restart = RestartPolicy::group;
  std::error_code error;
  job.source = std::filesystem::equivalent(folder, job.source, error)
                   ? Path()
                   : std::filesystem::proximate(job.source, folder);
  const TimingProfile& timing = learner.baseline().timing;
  if (!job.timeout) job.timeout = std::chrono::minutes(1);
  timing.set_time_outs(job, 1);
  std::string about_fault = add_first_fault(learner, job);
  if (job.deployment && job.faults[0].when.file)
    about_fault = add_warning_signal(learner, *job.deployment, job);
  return with_comments(
      write_scenario(scenario, ""),
      {{"    command:",
        job.roles[0].has_own_resume()
            ? ""
            : "resume_with: [--resume, '{newest:ckpt/*}']   # if the job needs a flag to resume"},
       {"timeout:", "For each run. One without faults took " + format_duration(timing.whole)},
       {"hang_timeout:", "Stop with stacks after this long without progress"},
       {"deployment:",
        "Exit code 0 with work left is a failure here, unless the job has asked for a requeue"},
       {"faults:", about_fault},
       {"expect:", "The run is compared with an uninterrupted one"},
       {"  same_as_baseline:", scenario.expect.tolerance > 0
                                   ? ""
                                   : "tolerance: 1e-6   # for a job that does not repeat bit for bit"},
       {"  same_state:", "Only the training state in these has to be equal"},
       {"  records:", "A difference in these is a warning"}});
}

}  // namespace

Draft draft_scenario(const Scenario& given, const LearnOptions& options, const Path& folder,
                     const std::vector<JobProfile::Fact>& deployment_facts) {
  Draft draft;
  Learner learner(given, options, draft.result);
  if (learner.make_clean_runs()) learner.conclude();
  Scenario scenario = learner.baseline().scenario;
  const Outcome outcome = learner.timeline().history.outcome();
  if (outcome != Outcome::completed) {
    // A long job may be stopped once it has saved a few times.
    if ((outcome != Outcome::interrupted && outcome != Outcome::timed_out) || !learner.learned().has_saves)
      return draft;
    scenario.job.outputs = given.job.outputs;
    scenario.job.state_outputs = scenario.job.records = {};
  }
  std::string head = comment("`derail init` learned this from running the job. Next:") +
                     comment("  derail run --out report FILE       tries the fault below") +
                     comment("  derail explore --out report FILE   tries every moment of every save") + "#\n";
  std::vector<JobProfile::Fact>& facts = draft.result.profile.facts;
  facts.insert(facts.begin(), deployment_facts.begin(), deployment_facts.end());
  for (const JobProfile::Fact& fact : draft.result.profile.facts)
    head += comment(fmt::format("{:<10}{} ({})", fact.topic, fact.text, fact.evidence));
  for (const Finding& finding : draft.result.judgement.findings)
    head += comment((finding.severity == Severity::warning ? "" : "TO DO: ") + finding.message);
  draft.text = head + '\n' + file_for(scenario, learner, folder);
  return draft;
}

}  // namespace derail
