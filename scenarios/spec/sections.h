// The readers of a scenario file's larger sections.
#pragma once

#include <set>

#include "derail/scenarios/spec/field.h"
#include "derail/scenarios/spec/scenario.h"

namespace derail {

Environment read_environment(const Field& field);
Command read_command(const Field& field);
std::string read_role_name(const Field& field, const std::string& name);

// Needs the job's source and environment.
std::vector<Role> read_roles(const Field& field, const Job& job);

// A task, a role or "all". These need the job's roles.
std::string read_target(const Field& field, const Job& job);
std::vector<Fault> read_faults(const Field& field, const Job& job);
void read_expectations(const Field& field, Scenario& scenario);

Job read_baseline(const Field& field, const Job& job);

// `role_names` are those that are taken, and gets the new ones.
std::vector<Phase> read_phases(const Field& field, const Job& job, std::set<std::string>& role_names);

// With a path for each rank where one has "{rank}".
std::vector<std::string> read_paths(const Field& field, const Job& job);
std::vector<std::string> read_owned_paths(const Field& field, const Job& job);

}  // namespace derail
