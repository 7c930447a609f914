#include "derail/scenarios/engine/any_fault.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "derail/core/text.h"
#include "derail/inject/kinds.h"

namespace derail {

Scenario without_own_faults(const Scenario& given, Judgement& judgement) {
  Scenario scenario{.name = given.name, .job = given.job, .setup = given.setup, .then = given.then};
  scenario.job.faults.clear();
  scenario.job.relaunch.reset();

  // A key that is not named here is checked in every trial.
  Expectations& expect = scenario.expect = given.expect;
  expect.same_as_baseline = true;
  std::vector<std::string> left_out;
  const auto leave_out = [&](const char* key, bool is_given) {
    if (is_given) left_out.push_back(fmt::format("`{}`", key));
  };
  const bool changes_numbers = std::ranges::any_of(given.job.faults, [](const Fault& fault) {
    return find_fault_kind(fault.kind)->effect == Effect::numbers;
  });
  const bool ends_badly = std::exchange(expect.outcome, Outcome::completed) != Outcome::completed;
  leave_out("baseline", given.baseline.has_value());
  leave_out("outcome", ends_badly);
  leave_out("crashes", !std::exchange(expect.crashes, {}).empty());
  leave_out("exit_codes", !std::exchange(expect.exit_codes, {}).empty());
  leave_out("hang", std::exchange(expect.hang, {}).has_value());
  leave_out("output",
            std::erase_if(expect.output, [](const auto& one) { return one.present || one.attempt; }) > 0);
  leave_out("files_after_fault", !std::exchange(expect.files_after_fault, {}).empty());
  leave_out("resumed_at", !std::exchange(expect.resumed_at, {}).empty());
  leave_out("resumed_at_least", std::exchange(expect.resumed_at_least, {}).has_value());
  leave_out("peers_exit_within", std::exchange(expect.peers_exit_within, {}).has_value());
  leave_out("recovered_within", std::exchange(expect.recovered_within, {}).has_value());
  leave_out("findings", !std::exchange(expect.findings, {}).empty());
  leave_out("values", changes_numbers && std::erase_if(expect.values, [](const auto& one) {
                                           return one.step || one.equals;
                                         }) > 0);
  leave_out("files", ends_badly && !std::exchange(expect.files, {}).empty());

  if (!left_out.empty()) {
    judgement.warn(FindingKind::not_checked,
                   fmt::format("the file's {} {} to its own faults, so only `derail run` checks that",
                               join(left_out), left_out.size() == 1 ? "applies" : "apply"));
  }
  return scenario;
}

}  // namespace derail
