#include "derail/scenarios/init/draft.h"

#include <fmt/format.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/inject/pattern.h"
#include "derail/scenarios/learn/learner.h"
#include "derail/scenarios/spec/programs.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail {
namespace {

// Single quotes leave a pattern's backslashes alone. Only double quotes can hold any character.
std::string scalar(const std::string& text) {
  static const Pattern plain(R"(^(?:[\w./]|--?\w)[\w./=+-]*$)");
  static const Pattern special(R"([\x00-\x1f\x7f])");
  if (plain.is_found_in(text) && lowercase(text) != "null") return text;
  const bool needs_escapes = special.is_found_in(text);
  std::string quoted;
  for (const char c : text) {
    if (!needs_escapes) {
      quoted += c == '\'' ? "''" : std::string(1, c);
    } else {
      quoted += c == '"' || c == '\\' || special.is_found_in({&c, 1})
                    ? fmt::format("\\x{:02x}", static_cast<int>(c))
                    : std::string(1, c);
    }
  }
  return fmt::format("{0}{1}{0}", needs_escapes ? '"' : '\'', quoted);
}

std::string list(std::vector<std::string> items) {
  for (std::string& item : items) item = scalar(item);
  return "[" + join(items) + "]";
}

// A job's text must not end the comment that it stands in.
std::string comment(const std::string& text, const char* indent = "") {
  return fmt::format("{}# {}\n", indent, printable(text));
}

std::string time_of(Duration duration) {
  return duration >= forever ? "none" : fmt::format("{}s", seconds_in(duration));
}

std::string line_of(const char* key, const std::vector<std::string>& items, const char* remark = "") {
  return items.empty() ? "" : fmt::format("{}: {}{}\n", key, list(items), remark);
}

std::string roles_of(const Role& role) {
  return fmt::format("roles:\n  worker:\n    count: {}\n    command: {}\n", role.count, list(role.command)) +
         line_of("    resume_command", role.resume_command) + line_of("    resume_with", role.resume_with) +
         (role.has_own_resume()
              ? ""
              : comment("resume_with: [--resume, '{newest:ckpt/*}']   # if the job needs a flag to resume",
                        "    "));
}

std::string surroundings_of(const Job& job, const TimingProfile& pace, const Path& folder) {
  std::string text = "restart: group\n";
  if (std::error_code error; !std::filesystem::equivalent(folder, job.source, error))
    text += fmt::format("source: {}\n", scalar(std::filesystem::proximate(job.source, folder)));
  if (job.private_network)
    text += fmt::format("network: {}\n", job.separate_networks ? "separate" : "private");
  if (job.conventions) {
    std::vector<std::string> names;
    for (const Convention convention : *job.conventions) names.push_back(name_of(convention));
    text += fmt::format("conventions: {}\n", names.empty() ? "none" : list(names));
  }
  text += line_of("writable", job.writable);
  if (job.grace != Job().grace) text += fmt::format("grace: {}\n", time_of(job.grace));
  Job timed = job;
  if (!timed.timeout) timed.timeout = std::chrono::minutes(1);
  pace.set_time_outs(timed, 1);
  return text +
         fmt::format("timeout: {}   # for each run; one without faults took {}\n",
                     time_of(timed.timeout.value_or(forever)), format_duration(pace.whole)) +
         fmt::format("start_timeout: {}\n", time_of(timed.start_timeout.value_or(forever))) +
         fmt::format("hang_timeout: {}   # stop with stacks after this long without progress\n",
                     time_of(timed.hang_timeout.value_or(forever)));
}

// As a save begins, since a printed step can come too late. After two saves it shows best whether the job
// starts over.
std::string faults_of(Learner& learner) {
  const Timeline& timeline = learner.timeline();
  std::vector<Save> saves = timeline.saves;
  std::erase_if(saves, [](const Save& save) { return !save.has_data; });
  if (saves.empty() || !learner.lessons().has_saves) {
    return comment(
               "TO DO: no save was seen. Have the job save at least three times, and aim this at a step "
               "after a save.") +
           "faults:\n  - {do: kill, target: worker-0, when: {point: to-do}}\n";
  }
  const size_t later = std::min<size_t>(saves.size() - 1, learner.lessons().is_regular ? 2 : 1);
  // Which rank makes a folder first is a race.
  size_t index = later > 0 ? saves[later].begin : saves[0].end - 1;
  const std::vector<FileOperation>& operations = timeline.journal.operations;
  while (index + 1 < saves[later].end &&
         (operations[index].call.op == FileOp::mkdir || operations[index].call.op == FileOp::sync ||
          !is_saving(operations[index])))
    ++index;
  const Trigger when = trigger_at(timeline, index, learner.baseline().naming);
  const FileTrigger file = when.file.value_or(FileTrigger());
  return comment(fmt::format("A kill {}. Try segfault, preempt, hang, power-loss or disk-full too.",
                             later > 0 ? "as a later save begins" : "after the save")) +
         fmt::format(
             "faults:\n  - {{do: kill, target: all, when: {{attempt: 0, file: {{op: {}, path: {}, nth: {}, "
             "by: {}{}}}}}}}\n",
             name_of(file.op.value_or(FileOp::create)), scalar(file.path), when.nth, file.by,
             later > 0 ? "" : ", at: after");
}

std::string expectations_of(const Scenario& scenario) {
  const Job& job = scenario.job;
  const Expectations& expect = scenario.expect;
  return "expect:\n" +
         (job.outputs.empty()
              ? "  same_as_baseline: true\n"
              : line_of("  same_as_baseline", job.outputs, "   # must equal an uninterrupted run's")) +
         line_of("  same_state", job.state_outputs, "   # the training state in these must") +
         line_of("  records", job.records, "   # a difference in these is a warning") +
         line_of("  ignore", expect.ignore) +
         (expect.tolerance > 0
              ? fmt::format("  tolerance: {}\n", expect.tolerance)
              : comment("tolerance: 1e-6   # for a job that does not repeat bit for bit", "  "));
}

}  // namespace

Draft draft_scenario(const Scenario& given, const LearnOptions& options, const Path& folder) {
  Draft draft;
  Learner learner(given, options, draft.result);
  if (learner.begin()) {
    learner.add_clean_run();
    learner.conclude();
  }
  Scenario scenario = learner.baseline().scenario;
  const Outcome outcome = learner.timeline().history.outcome();
  if (outcome != Outcome::completed) {
    // A long job may be stopped once it has saved a few times.
    if ((outcome != Outcome::interrupted && outcome != Outcome::timed_out) || !learner.lessons().has_saves)
      return draft;
    scenario.job.outputs = given.job.outputs;
    scenario.job.state_outputs = scenario.job.records = {};
  }
  const Job& job = scenario.job;
  std::string head = comment("`derail init` learned this from running the job. Next:") +
                     comment("  derail run --out report FILE       tries the fault below") +
                     comment("  derail explore --out report FILE   tries every moment of every save") + "#\n";
  for (const JobProfile::Fact& fact : draft.result.profile.facts)
    head += comment(fmt::format("{:<10}{} ({})", fact.topic, fact.text, fact.evidence));
  for (const Finding& finding : draft.result.judgement.findings)
    head += comment((finding.severity == Severity::warning ? "" : "TO DO: ") + finding.message);
  draft.text = join(
      {head,
       fmt::format("name: {}\n", scalar(name_after(job.roles.at(0).command))) + roles_of(job.roles[0]) +
           line_of("checkpoints", job.checkpoints) +
           (job.progress ? fmt::format("progress: {}\n", scalar(*job.progress)) : ""),
       surroundings_of(job, learner.baseline().pace, folder), faults_of(learner), expectations_of(scenario)},
      "\n");
  return draft;
}

}  // namespace derail
