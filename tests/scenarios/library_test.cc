#include <algorithm>

#include "derail/scenarios/file/scenario_file.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

class Library : public Sandbox, public ::testing::WithParamInterface<Path> {};

TEST_P(Library, Passes) {
  const Played played = play_file(GetParam());
  EXPECT_THAT(played, test::Passes());
  for (const Finding& finding : played.judgement.findings) EXPECT_TRUE(finding.expected) << finding.message;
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
