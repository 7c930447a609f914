#include "derail/scenarios/engine/any_fault.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "derail/core/text.h"
#include "derail/inject/kinds.h"

namespace derail {

Scenario for_any_fault(const Scenario& given, Judgement& judgement) {
  Scenario scenario{.name = given.name, .job = given.job, .setup = given.setup, .then = given.then};
  scenario.job.faults.clear();
  scenario.job.relaunch.reset();

  // A new field does not compile until it has been given its place here.
  auto [outcome, crashes, exit_codes, hang, output, files, files_after_fault, same_as_baseline, tolerance,
        resumed_at, max_lost_steps, peers_exit_within, recovered_within, findings, ignore, resumed_at_least,
        values, ranks_agree] = given.expect;
  std::vector<std::string> left_out;
  const auto leave_out = [&](const char* key, bool is_given) {
    if (is_given) left_out.push_back(fmt::format("`{}`", key));
  };
  const bool changes_numbers =
      std::any_of(given.job.faults.begin(), given.job.faults.end(),
                  [](const Fault& fault) { return find_fault_kind(fault.kind)->effect == Effect::numbers; });
  leave_out("baseline", given.baseline.has_value());
  leave_out("outcome", outcome != Outcome::completed);
  leave_out("crashes", !crashes.empty());
  leave_out("exit_codes", !exit_codes.empty());
  leave_out("hang", hang.has_value());
  leave_out("output",
            std::erase_if(output, [](const ExpectedOutput& one) { return one.present || one.attempt; }) > 0);
  leave_out("files_after_fault", !files_after_fault.empty());
  leave_out("resumed_at", !resumed_at.empty());
  leave_out("resumed_at_least", resumed_at_least.has_value());
  leave_out("peers_exit_within", peers_exit_within.has_value());
  leave_out("recovered_within", recovered_within.has_value());
  leave_out("findings", !findings.empty());
  leave_out("values", changes_numbers && std::erase_if(values, [](const ExpectedValue& one) {
                                           return one.step || one.equals;
                                         }) > 0);
  if (outcome != Outcome::completed) leave_out("files", !std::exchange(files, {}).empty());
  scenario.expect = {.output = output,
                     .files = files,
                     .same_as_baseline = true,
                     .tolerance = tolerance,
                     .max_lost_steps = max_lost_steps,
                     .ignore = ignore,
                     .values = values,
                     .ranks_agree = ranks_agree};
  if (!left_out.empty()) {
    judgement.warn(FindingKind::not_checked,
                   fmt::format("the file's {} {} to its own faults, so only `derail run` checks that",
                               join(left_out), left_out.size() == 1 ? "applies" : "apply"));
  }
  return scenario;
}

}  // namespace derail
