// A result as text that leads with the verdict and its cause.
#pragma once

#include <string>

#include "derail/scenarios/engine/runner.h"

namespace derail {

// The first word is PASS, FAIL or INCONCLUSIVE. Every line is printable.
std::string format_profile(const JobProfile& profile);
std::string format_summary(const ScenarioResult& result);

// The verdict's cause: the gravest finding, or what the job came through.
std::string headline_of(const ScenarioResult& result);

// For the parts of a summary. "  ok      the job completed".
std::string labelled_line(std::string_view label, const std::string& content);
std::string finding_line(const Finding& finding);

}  // namespace derail
