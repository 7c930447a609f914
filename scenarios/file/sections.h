// The readers of a scenario file's larger sections.
#pragma once

#include "derail/scenarios/file/field.h"
#include "derail/scenarios/scenario.h"

namespace derail {

Environment read_environment(const Field& field);

// Needs the job's source and environment.
std::vector<Role> read_roles(const Field& field, const Job& job);

// A task, a role or "all". These need the job's roles.
std::string read_target(const Field& field, const Job& job);
std::vector<Fault> read_faults(const Field& field, const Job& job);
void read_expectations(const Field& field, Scenario& scenario);

std::vector<std::string> read_owned_paths(const Field& field, const Job& job);

}  // namespace derail
