// The JSON Schema of a scenario file, for editors. A test holds its keys and words to the reader's.
#pragma once

#include <string>

namespace derail {

std::string scenario_schema();

}  // namespace derail
