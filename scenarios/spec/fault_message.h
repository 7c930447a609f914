// Faults for a job that is running. They are read through the same table as those of a file, but need no
// `when`. All failures are InputErrors.
#pragma once

#include "derail/supervisor/job/job.h"

namespace derail {

// One entry of `faults`, as YAML.
Fault read_fault_text(const std::string& text, const Job& job);

// To and from protobuf's JSON form of the Fault message of control.proto. That has a field for each key, and
// those of `when` among them.
std::string write_fault_message(Fault fault, const Job& job);
Fault read_fault_message(const std::string& json, const Job& job);

// The name of a key's field.
std::string message_field_for(const std::string& key);

}  // namespace derail
