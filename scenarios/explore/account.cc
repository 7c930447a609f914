#include "derail/scenarios/explore/account.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/inject/scratch.h"
#include "derail/scenarios/checks/resumes.h"
#include "derail/scenarios/explore/lost_progress.h"

namespace derail {
namespace {

using State = Trial::State;

constexpr size_t most_named = 3;
constexpr size_t most_remarks = 5;

std::string some_of(std::vector<std::string> names) {
  if (names.size() <= most_named) return join(names);
  const size_t more = names.size() - most_named;
  names.resize(most_named);
  return fmt::format("{} and {} more", join(names), more);
}

OutsideUsed outside_of(const std::optional<History>& run) {
  const auto used = run ? run->all<OutsideUsed>() : std::vector<Timed<OutsideUsed>>();
  return used.empty() ? OutsideUsed() : *used[0];
}

std::vector<std::string> files_elsewhere(const Subject& subject) {
  std::vector<std::string> files = outside_of(subject.clean.baseline).files;
  std::erase_if(files,
                [](const std::string& file) { return file.starts_with("/dev/") || !is_present(file); });
  return files;
}

Exploration::Run strips_of(const Timeline& timeline, const std::deque<Trial>& trials) {
  std::map<size_t, std::map<std::string, Safety>> marks;
  for (const Trial& trial : trials) {
    if (trial.timeline != &timeline || !trial.is_at_a_call() ||
        (trial.is_reference && !trial.is_for_another_shard))
      continue;
    // A live kill comes before its call.
    if (trial.live && trial.family == FaultFamily::kill) continue;
    Safety& mark = marks[timeline.index_of(trial.cut)][name_of(trial.family)];
    if (trial.is_known() && !trial.is_reference)
      mark = std::max(mark, trial.result.error() != nullptr ? Safety::unsafe : Safety::safe);
  }
  // A power loss may lose nothing, and is then a kill.
  const std::string& power_loss = name_of(FaultFamily::power_loss);
  const bool loses_power = std::any_of(marks.begin(), marks.end(),
                                       [&](const auto& one) { return one.second.contains(power_loss); });
  for (auto& [index, mark] : marks) {
    if (const auto kill = mark.find(name_of(FaultFamily::kill)); loses_power && kill != mark.end())
      mark[power_loss] = std::max(mark[power_loss], kill->second);
  }
  Exploration::Run run{timeline.title};
  auto save = timeline.saves.begin();
  bool is_in_save = false;
  for (size_t index = 0; index < timeline.journal.operations.size(); ++index) {
    const FileOperation& operation = timeline.journal.operations[index];
    const auto& mark = marks[index];
    const bool is_unsafe =
        std::any_of(mark.begin(), mark.end(), [](const auto& one) { return one.second == Safety::unsafe; });
    const bool is_restoring = operation.call.op == FileOp::read && !mark.empty();
    const bool is_final =
        operation.is_on_outputs && index >= timeline.last_step_at && operation.call.op != FileOp::read;
    if (!is_saving(operation) && !is_unsafe && !is_restoring && !is_final) continue;
    const bool begins_save = save != timeline.saves.end() && save->begin == index;
    if (begins_save || run.saves.empty() ||
        (!is_in_save && run.saves.back().after_step != timeline.steps[index]))
      run.saves.push_back({timeline.steps[index]});
    is_in_save = is_in_save || begins_save;
    const FileCall& call = operation.call;
    run.saves.back().calls.push_back(
        {name_of(call.op), call.destination.empty() ? call.path : call.destination, call.caller(), mark});
    if (is_in_save && save->end == index + 1) {
      is_in_save = false;
      ++save;
    }
  }
  return run;
}

void judge_means(const Subject& subject, const Timeline& baseline, Judgement& judgement) {
  const Job& job = subject.scenario.job;
  const bool has_steps = !baseline.history.all<StepReported>().empty();
  const bool is_pattern_wrong =
      job.progress && !has_steps && job.progress->find("<step>") != std::string::npos;
  const bool are_steps_usable =
      has_steps && (counts_per_epoch(baseline.history) || find_resumes(baseline.history).steps_are_usable);
  if (is_pattern_wrong) {
    judgement.doubt("not-checked", "no line of the job's output matched the progress pattern");
  } else if (!has_steps && job.outputs.empty()) {
    judgement.doubt("not-checked",
                    "there are neither outputs nor steps to compare, so only whether the job finishes was "
                    "checked; give --compare and --progress");
  } else if (!are_steps_usable) {
    judgement.warn(
        "not-checked",
        fmt::format("{}, so a resume from too old a checkpoint would go unnoticed",
                    has_steps ? "the steps start again by themselves and the pattern has no (?P<epoch>...)"
                              : "there is no --progress with a (?P<step>...)"));
  }
  if (has_steps && job.outputs.empty())
    judgement.warn("not-checked",
                   "there is no --compare, so only what the job reports for its steps was compared");
}

}  // namespace

Exploration tally(const std::deque<Trial>& trials) {
  Exploration exploration;
  for (const Trial& trial : trials) {
    if (trial.state == State::done) ++exploration.trials;
    if (trial.state == State::done && !trial.live) exploration.trial_times.push_back(trial.result.elapsed);
    if (trial.is_reference || trial.timeline == nullptr) continue;
    Exploration::Tally& counts = exploration.tallies[name_of(trial.family)];
    if (!trial.is_known()) {
      ++(trial.state == State::done ? counts.late : counts.untried);
      continue;
    }
    ++(trial.state == State::done ? counts.tried : counts.identical);
    if (trial.result.error() != nullptr) ++counts.unsafe;
  }
  std::set<const Timeline*> shown = {nullptr};
  for (const Trial& trial : trials) {
    if (shown.insert(trial.timeline).second) exploration.runs.push_back(strips_of(*trial.timeline, trials));
  }
  // Resumed runs come in as they finish.
  if (!exploration.runs.empty())
    std::sort(exploration.runs.begin() + 1, exploration.runs.end(),
              [](const auto& left, const auto& right) { return left.title < right.title; });
  return exploration;
}

void judge_baselines(const Subject& subject, const Timeline& baseline, Judgement& judgement) {
  const std::vector<std::string> files = files_elsewhere(subject);
  if (std::none_of(baseline.saves.begin(), baseline.saves.end(),
                   [](const Save& save) { return save.has_data; })) {
    std::set<std::string> written(files.begin(), files.end());
    for (const FileOperation& operation : baseline.journal.operations) {
      const FileCall& call = operation.call;
      if (call.op == FileOp::rename) written.erase(call.path);
      if ((call.op == FileOp::write || call.op == FileOp::rename) && !is_bytecode_cache(call.path))
        written.insert(call.destination.empty() ? call.path : call.destination);
    }
    judgement.doubt(
        "nothing-to-explore",
        fmt::format("the job saved nothing under {}{}", join(subject.scenario.job.checkpoints),
                    written.empty() ? "" : "; it wrote " + some_of({written.begin(), written.end()})));
  } else if (!files.empty()) {
    judgement.warn(
        "not-checked",
        fmt::format(
            "the job also writes {}. Files outside its folder are not put back as a crash would leave them",
            some_of(files)));
  }
  if (const auto servers = outside_of(subject.clean.baseline).servers; !servers.empty()) {
    judgement.warn(
        "not-checked",
        fmt::format("the job connects to {}. What it stores there, as in an object store, is not followed",
                    some_of(servers)));
  }
  const auto& operations = baseline.journal.operations;
  const auto mapped = std::find_if(operations.begin(), operations.end(), [](const FileOperation& one) {
    return one.is_mapped && is_saving(one) && !is_scratch(one.call.path) && !one.call.path.ends_with("-shm");
  });
  if (mapped != operations.end()) {
    judgement.warn("not-checked",
                   fmt::format("the job stores into {} through a memory map. The order of the stores between "
                               "two calls is not known, so not every torn state was tried",
                               mapped->call.path));
  }
  if (!subject.clean.second_baseline) return;
  const auto noise =
      differences_between(baseline.history, *subject.clean.second_baseline, subject.scenario.expect);
  if (!noise.empty()) {
    judgement.doubt("not-repeatable", fmt::format("two runs without faults differ: {}. Equality with them "
                                                  "was not checked there; --tolerance or --ignore may help",
                                                  join(noise, "; ")));
  }
  judge_means(subject, baseline, judgement);
}

void judge_coverage(const std::deque<Trial>& trials, const Exploration& exploration,
                    const std::set<FaultFamily>& families, Judgement& judgement) {
  std::map<std::string, size_t> remarks;  // How many there are of each kind.
  std::set<std::string> said;
  int64_t sampled_out = 0;
  int64_t unreached = 0;
  for (const Trial& trial : trials) {
    if (trial.is_reference) continue;
    const bool is_save =
        trial.is_at_a_call() && !trial.live && is_saving(trial.timeline->operation_of(trial.cut));
    sampled_out += trial.state == State::skipped && is_save ? 1 : 0;
    unreached += trial.state == State::waiting || trial.state == State::running ? 1 : 0;
    if (!trial.is_known()) continue;
    if (trial.result.is_ahead && !trial.live && said.insert("ahead").second) {
      judgement.doubt(
          "not-checked",
          fmt::format("after a {}, the job resumed from a step that it had not reached. It keeps state that "
                      "derail cannot put back, in an object store or outside its folder",
                      describe(trial)));
    }
    for (const Finding& finding : trial.result.findings) {
      if (finding.severity == Severity::error || !said.insert(without_numbers(finding.message)).second)
        continue;
      if (++remarks[finding.kind + name_of(finding.severity)] > (finding.kind == "litter" ? 1 : most_remarks))
        continue;
      judgement.findings.push_back(
          {finding.kind, finding.severity, fmt::format("{} (after a {})", finding.message, describe(trial))});
    }
  }
  if (sampled_out > 0)
    judgement.warn("not-checked", fmt::format("{} amid long runs of writes to one file were not tried",
                                              counted(sampled_out, "point")));
  if (unreached > 0)
    judgement.warn("not-checked",
                   fmt::format("the budget ran out with {} still to go", counted(unreached, "trial")));
  if (judgement.verdict() != Verdict::pass) return;
  for (const FaultFamily family : families) {
    const std::string& fault = name_of(family);
    const Exploration::Tally counts =
        exploration.tallies.contains(fault) ? exploration.tallies.at(fault) : Exploration::Tally();
    if (counts.tried + counts.identical > 0 || (unreached > 0 && counts.late == 0)) continue;
    judgement.doubt("fault-not-fired",
                    fmt::format("no {} took place: {}", fault,
                                counts.late > 0 ? "the job had always ended by then"
                                                : "the job makes no call that it could strike"));
  }
  if (!has_tested_a_restore(trials)) {
    judgement.doubt(
        "not-checked",
        unreached > 0
            ? "no trial so far has resumed from a checkpoint"
            : "no trial resumed from a checkpoint in the middle of training, so no restore was tested");
  }
}

std::optional<std::string> shared_resource(const Subject& subject, const Journal& baseline) {
  // No rename leads into a slot, or out of one.
  for (const FileOperation& operation : baseline.operations) {
    const FileCall& call = operation.call;
    if (!call.destination.empty() && !call.path.starts_with("/proc/") &&
        call.path.starts_with('/') != call.destination.starts_with('/'))
      return "a " + describe(call);
  }
  const OutsideUsed first = outside_of(subject.clean.baseline);
  const OutsideUsed second = outside_of(subject.clean.second_baseline);
  for (const auto list : {&OutsideUsed::claims, &OutsideUsed::files}) {
    if (list == &OutsideUsed::claims && subject.scenario.job.private_network) continue;
    const auto both = std::find_first_of((first.*list).begin(), (first.*list).end(), (second.*list).begin(),
                                         (second.*list).end());
    if (both != (first.*list).end()) return *both;
  }
  return std::nullopt;
}

}  // namespace derail
