#include <algorithm>
#include <cmath>

#include "derail/core/text.h"
#include "derail/scenarios/spec/sections.h"
#include "derail/scenarios/verdict/finding.h"

namespace derail {
namespace {

Job with_later_roles(const Scenario& scenario) {
  Job job{scenario.job.roles};
  for (const Phase& phase : scenario.then) job.roles.insert(job.roles.end(), phase.begin(), phase.end());
  return job;
}

double read_bound(const Field& field) {
  const auto number = parse_number(field.text());
  if (!number || std::isnan(*number)) field.refuse("expected a number");
  return *number;
}

ExpectedValue read_value(const Field& field, const Job& job) {
  field.allow({"name", "task", "step", "equals", "above", "below"});
  ExpectedValue value{field.get("name").text()};
  if (const auto task = field.find("task")) value.task = read_target(*task, job);
  if (const auto step = field.find("step")) value.step = step->integer(0, INT64_MAX);
  if (const auto equals = field.find("equals")) value.equals = equals->text();
  if (const auto above = field.find("above")) value.above = read_bound(*above);
  if (const auto below = field.find("below")) value.below = read_bound(*below);
  if (!value.equals && !value.above && !value.below) field.refuse("give equals, above or below");
  return value;
}

Agreement read_agreement(const Field& field, Job& job) {
  Agreement agreement;
  if (field.is_map()) field.allow({"values", "files", "tolerance"});
  if (const auto values = field.is_map() ? field.find("values") : field) {
    agreement.all_values = values->as_flag() == true;
    if (!values->as_flag()) agreement.values = values->texts();
  }
  if (!field.is_map()) return agreement;
  if (!field.find("values") && !field.find("files")) field.refuse("give values or files to agree on");

  if (const auto tolerance = field.find("tolerance")) agreement.tolerance = tolerance->number();
  if (const auto files = field.find("files")) {
    agreement.files = files->texts();
    const std::vector<std::string> paths = read_owned_paths(*files, job);
    for (const std::string& pattern : agreement.files) {
      if (for_each_rank(pattern, job).size() < 2)
        files->refuse("each needs {rank} in it, and the job several ranks");
    }
    // Like the baseline's outputs, they must start absent.
    std::set<std::string> known(job.outputs.begin(), job.outputs.end());
    for (const std::string& path : paths) {
      if (known.insert(path).second) job.outputs.push_back(path);
    }
  }
  return agreement;
}

ExpectedCrash read_crash(const Field& field, const Job& job) {
  field.allow({"task", "attempt", "signal", "stack"});
  ExpectedCrash crash;
  if (const auto task = field.find("task")) crash.task = read_target(*task, job);
  if (const auto attempt = field.find("attempt")) crash.attempt = attempt->small_integer(0, INT32_MAX);
  if (const auto signal = field.find("signal")) crash.signal = signal->signal();
  if (const auto stack = field.find("stack")) crash.stack = stack->texts();
  return crash;
}

ExpectedHang read_hang(const Field& field, const Job& job) {
  if (!field.is_map()) return {field.as_flag() == true ? "all" : read_target(field, job)};
  field.allow({"task", "culprit", "stack"});
  ExpectedHang hang;
  if (const auto task = field.find("task")) hang.task = read_target(*task, job);
  if (const auto culprit = field.find("culprit")) {
    hang.is_culprit = culprit->as_flag();
    if (!hang.is_culprit) hang = {read_target(*culprit, job), true};
  }
  if (const auto stack = field.find("stack")) hang.stack = stack->texts();
  return hang;
}

void read_output_list(const Field& field, bool present, Scenario& scenario) {
  for (const Field& item : field.items()) {
    ExpectedOutput& output = scenario.expect.output.emplace_back(ExpectedOutput{.present = present});
    if (item.is_map()) item.allow({"pattern", "task", "attempt"});
    output.pattern = (item.is_map() ? item.get("pattern") : item).pattern();
    if (!item.is_map()) continue;
    if (const auto task = item.find("task")) output.task = read_target(*task, with_later_roles(scenario));
    if (const auto attempt = item.find("attempt")) output.attempt = attempt->small_integer(0, INT32_MAX);
  }
}

void read_output(const Field& field, Scenario& scenario) {
  if (!field.is_map() || field.find("pattern")) return read_output_list(field, true, scenario);
  field.allow({"present", "absent"});
  if (const auto present = field.find("present")) read_output_list(*present, true, scenario);
  if (const auto absent = field.find("absent")) read_output_list(*absent, false, scenario);
}

ExpectedFiles read_files(const Field& field, const Job& job) {
  field.allow({"present", "absent"});
  ExpectedFiles files;
  if (const auto present = field.find("present")) files.present = read_paths(*present, job);
  if (const auto absent = field.find("absent")) files.absent = read_paths(*absent, job);

  return files;
}

void read_recovery(const Field& field, Scenario& scenario) {
  Expectations& expect = scenario.expect;
  if (const auto same = field.find("same_as_baseline")) {
    expect.same_as_baseline = same->as_flag().value_or(true);
    if (!same->as_flag()) scenario.job.outputs = read_owned_paths(*same, scenario.job);
  }
  for (const auto& [key, paths] :
       {std::pair("same_state", &scenario.job.state_outputs), std::pair("records", &scenario.job.records)}) {
    const auto given = field.find(key);
    if (!given) continue;
    if (field.find("same_as_baseline") && !expect.same_as_baseline)
      given->refuse("it needs a baseline, and same_as_baseline is false");
    *paths = read_owned_paths(*given, scenario.job);
    expect.same_as_baseline = true;
  }
  if (const auto tolerance = field.find("tolerance")) {
    if (!expect.same_as_baseline) tolerance->refuse("it goes only with same_as_baseline");
    expect.tolerance = tolerance->number();
  }
  if (const auto ignore = field.find("ignore")) {
    if (!expect.same_as_baseline) ignore->refuse("it goes only with same_as_baseline");
    expect.ignore = ignore->texts();
  }
  if (const auto least = field.find("resumed_at_least"))
    expect.resumed_at_least = least->integer(0, INT64_MAX);
  if (const auto resumed = field.find("resumed_at")) {
    for (const Field& item : resumed->items()) expect.resumed_at.push_back(item.integer(0, INT64_MAX));
  }
  if (const auto lost = field.find("max_lost_steps")) expect.max_lost_steps = lost->integer(0, INT64_MAX);
  if (const auto peers = field.find("peers_exit_within")) expect.peers_exit_within = peers->duration();
  if (const auto recovered = field.find("recovered_within")) expect.recovered_within = recovered->duration();
}

}  // namespace

void read_expectations(const Field& field, Scenario& scenario) {
  field.allow({"outcome",
               "crashes",
               "exit_codes",
               "hang",
               "output",
               "files",
               "files_after_fault",
               "same_as_baseline",
               "tolerance",
               "resumed_at",
               "max_lost_steps",
               "peers_exit_within",
               "recovered_within",
               "findings",
               "ignore",
               "resumed_at_least",
               "values",
               "ranks_agree",
               "same_state",
               "records"});
  Expectations& expect = scenario.expect;
  const Job everyone = with_later_roles(scenario);
  if (const auto outcome = field.find("outcome")) {
    expect.outcome = outcome->choice<Outcome>({{"completed", Outcome::completed},
                                               {"failed", Outcome::failed},
                                               {"hung", Outcome::hung},
                                               {"timed-out", Outcome::timed_out}});
    // A phase that never ran, or that failed for a reason of its own, would pass for a check.
    if (expect.outcome != Outcome::completed && !scenario.then.empty())
      outcome->refuse("`then` runs only after a job that has completed");
  }
  if (const auto crashes = field.find("crashes")) {
    for (const Field& item : crashes->items()) expect.crashes.push_back(read_crash(item, everyone));
  }
  if (const auto codes = field.find("exit_codes")) {
    for (const Field& member : codes->members()) {
      const Node name{Node::Kind::scalar, 0, member.key()};
      std::vector<int>& wanted = expect.exit_codes[read_target(member.with(name), everyone)];
      for (const Field& item : member.items()) wanted.push_back(item.small_integer(0, 255));
      if (wanted.empty()) member.refuse("give a code");
    }
  }
  if (const auto hang = field.find("hang"); hang && hang->as_flag() != false)
    expect.hang = read_hang(*hang, everyone);
  if (const auto output = field.find("output")) read_output(*output, scenario);
  if (const auto files = field.find("files")) expect.files = read_files(*files, scenario.job);
  if (const auto files = field.find("files_after_fault")) {
    if (scenario.job.faults.empty()) files->refuse("this scenario has no fault");
    expect.files_after_fault = read_files(*files, scenario.job);
  }
  read_recovery(field, scenario);
  if (const auto agreement = field.find("ranks_agree"))
    expect.ranks_agree = read_agreement(*agreement, scenario.job);
  if (const auto values = field.find("values")) {
    for (const Field& item : values->items()) expect.values.push_back(read_value(item, everyone));
  }
  if (const auto findings = field.find("findings")) {
    for (const Field& item : findings->items())
      expect.findings.push_back(finding_kinds()[item.one_of(finding_kinds())]);
  }
}

}  // namespace derail
