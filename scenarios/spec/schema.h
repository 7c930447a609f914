// Descriptions of the scenario file, made from the tables of its keys.
#pragma once

#include <string>

namespace derail {

// The JSON Schema, for editors. docs/scenario.schema.json is a copy.
std::string scenario_schema();

// The reference page, in Markdown. docs/reference.md is a copy.
std::string scenario_reference();

}  // namespace derail
