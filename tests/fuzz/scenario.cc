// Scenario files, and the faults that `derail ctl inject` takes. Reading them runs no program.
#include "derail/core/error.h"
#include "derail/scenarios/spec/fault_message.h"
#include "derail/scenarios/spec/scenario_file.h"
#include "harness.h"

namespace derail::fuzz {
namespace {

void try_as_fault(std::string_view input) {
  try {
    const Fault fault = read_fault_text(std::string(input), {.roles = {{"worker", 2}}});
    require(!describe(fault).empty(), "a fault can be described");
  } catch (const InputError&) {
    // It may still be a message of the control service.
  }
  try {
    read_fault_message(std::string(input), {.roles = {{"worker", 2}}});
  } catch (const InputError&) {
    return;
  }
}

}  // namespace

void try_input(std::string_view input) {
  if (input.starts_with('{')) try_as_fault(input);
  const Path file = write_input("case.yaml", input);
  std::vector<Scenario> scenarios;
  try {
    scenarios = read_scenarios(file);
  } catch (const InputError& error) {
    return require(std::string_view(error.what()).starts_with(file.native()), "a refusal names the file");
  }
  const Scenario& last = scenarios.at(scenarios.size() - 1);
  if (!last.skipped_because.empty()) return;
  const Job replayed = read_scenario(write_input("replay.yaml", last.replay)).job;
  require(replayed.roles.size() == last.job.roles.size() && replayed.faults.size() == last.job.faults.size(),
          "a replay file has the same job");
}

}  // namespace derail::fuzz
