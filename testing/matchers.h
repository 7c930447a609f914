// gMock matchers for a Result. `task` may be a task, a role or "all", and any attempt counts.
// What derail could not check does not match. An unknown name throws, so that it cannot satisfy a Not().
#pragma once

#include <gmock/gmock.h>

#include "derail/testing/result.h"

namespace derail::testing {

using ResultMatcher = ::testing::Matcher<const Result&>;

// The verdict that `derail run` would give, and a finding of a kind such as FindingKind::leak.
ResultMatcher Passed();
ResultMatcher HasFinding(const std::string& kind);

// Of every task that is named.
ResultMatcher DiedOf(const std::string& task, int signal);
ResultMatcher ExitedWith(const std::string& task, int code);

// The functions go from the innermost outwards, with gaps, and may leave out namespaces.
ResultMatcher CrashedIn(const std::string& task, const std::vector<std::string>& functions);
ResultMatcher HungIn(const std::string& task, const std::vector<std::string>& functions);

// A hang or a time-out has this task, and no other, as its culprit.
ResultMatcher HungOn(const std::string& culprit);

// A line matches the regular expression.
ResultMatcher Printed(const std::string& task, const std::string& pattern);

// There was a resume, and each went on from this many finished steps.
ResultMatcher ResumedAt(int64_t step);

// Needs Options::same_as_baseline.
ResultMatcher MatchesBaseline();

// No process and no shared memory.
ResultMatcher LeftNothingBehind();

}  // namespace derail::testing
