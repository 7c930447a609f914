#include <algorithm>

#include "derail/scenarios/spec/scenario_file.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

class Library : public Sandbox, public ::testing::WithParamInterface<Path> {};

TEST_P(Library, Passes) {
  int played_variants = 0;
  for (const Scenario& scenario : read_scenarios(GetParam())) {
    if (!scenario.skipped_because.empty()) continue;
    ++played_variants;
    const Played played = play_scenario(scenario);
    EXPECT_THAT(played, test::Passes());
    for (const Finding& finding : played.judgement.findings)
      EXPECT_TRUE(finding.expected) << scenario.name << ": " << finding.message;
  }
  EXPECT_GT(played_variants, 0);
}

INSTANTIATE_TEST_SUITE_P(Scenarios, Library,
                         ::testing::ValuesIn(find_scenario_files(source_folder() / "scenarios/library")),
                         [](const auto& each) {
                           std::string name = each.param.stem();
                           std::replace(name.begin(), name.end(), '-', '_');
                           return name;
                         });

}  // namespace
}  // namespace derail::test
