// What the tables of a scenario's parts use of each other. table.h says how a table works.
//
// A codec keeps references to its arguments, and looks at them only when it reads or writes. The functions
// that build tables are marked cold, which keeps the optimizer from spending a minute on them.
#pragma once

#include "derail/inject/kinds.h"
#include "derail/scenarios/spec/scenario.h"
#include "derail/scenarios/spec/table.h"

namespace derail::spec {

// top_level.cc. A relative `source` is resolved against the job's present one.
inline constexpr int format_version = 1;
[[gnu::cold]] Table scenario_table(Scenario& scenario, const std::string& description = "");

// With a path for each rank where one has "{rank}". The job's outputs have to be able to start absent.
Codec<std::vector<std::string>> paths(const Job& job);
Codec<std::vector<std::string>> output_paths(const Job& job);

// roles.cc
Codec<std::vector<Role>> roles(const Job& job);
Codec<Environment> variables();
Codec<Command> command_line();
Codec<Command> command_of(const Role& role, const Job& job);  // Refuses a program that does not exist.
Codec<std::string> target(const Job& job);                    // A task, a role or "all".
void check_role_name(const Field& field, const std::string& name);

// faults.cc. A fault for a job that is running needs no `when`. Once the fault has a kind, its table has only
// the keys of that kind.
[[gnu::cold]] Table fault_table(Fault& fault, const Job& job, bool is_running);
Codec<Fault> one_fault(const Job& job, bool is_running);

// expectations.cc
[[gnu::cold]] Table expectations_table(Scenario& scenario);

// variations.cc
Codec<std::vector<Phase>> phases(const Scenario& scenario);
Codec<Job> baseline_of(const Job& job);

}  // namespace derail::spec
