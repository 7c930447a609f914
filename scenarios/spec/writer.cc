#include "derail/scenarios/spec/writer.h"

#include "derail/scenarios/spec/tables.h"

namespace derail {

std::string write_scenario(const Scenario& scenario, const std::string& description) {
  Scenario copy = scenario;  // A table needs one that it could read into.
  return to_yaml(write_table(spec::scenario_table(copy, description)));
}

}  // namespace derail
