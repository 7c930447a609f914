// The flags that may make a job resume. They are advice, and decide nothing.
#pragma once

#include "derail/scenarios/engine/baseline.h"

namespace derail {

// From the job's --help if its script has a parser that would answer that, and else from the script's own
// text.
std::vector<std::string> find_resume_flags(Testbed& testbed, const Baseline& baseline);

// The same in a text.
std::vector<std::string> resume_flags_in(std::string_view text);

}  // namespace derail
