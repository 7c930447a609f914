#include "derail/core/text.h"
#include "derail/testing/scenario_tests.h"
#include "support/program.h"
#include "support/sandbox.h"
#include "support/sanitizers.h"

namespace derail::test {
namespace {

using ::testing::HasSubstr;
using Package = Sandbox;

TEST_F(Package, AnotherProjectBuildsAndPassesAgainstIt) {
  if (is_sanitized) GTEST_SKIP() << "an ordinary project cannot link libraries that need a sanitizer";
  // Moved after it was installed, so that nothing in it may depend on where that was.
  const Path prefix = outside() / "moved here";
  for (const std::vector<std::string>& command : std::vector<std::vector<std::string>>{
           {"cmake", "--install", build_folder(), "--prefix", outside() / "prefix"},
           {"mv", outside() / "prefix", prefix},
           {"cmake", "-S", source_folder() / "examples/gtest", "-B", "build", "-G", "Ninja",
            "-DCMAKE_PREFIX_PATH=" + prefix.native()},
           {"cmake", "--build", "build"}}) {
    const Finished done = run(command, folder());
    ASSERT_EQ(done.status, 0) << done.text;
  }
  EXPECT_THAT(read_file(folder() / "build/build.ninja"), ::testing::Not(HasSubstr(build_folder().native())));
  const Finished tests = run({"env", "PATH=/usr/bin:/bin", folder() / "build/example_test"}, folder());
  EXPECT_EQ(tests.status, 0) << tests.text;
  EXPECT_THAT(tests.text, HasSubstr("[       OK ] Recovery.kill"));
  EXPECT_THAT(tests.text, HasSubstr("[  PASSED  ] 7 tests"));
}

TEST_F(Package, EachInstalledHeaderNeedsOnlyInstalledOnes) {
  const Path headers = outside() / "include";
  ASSERT_EQ(run({"cmake", "--install", build_folder(), "--prefix", outside()}, folder()).status, 0);
  std::string includes;
  for (const Path& header : files_below(headers))
    includes += "#include \"" + header.lexically_relative(headers).native() + "\"\n";
  EXPECT_THAT(includes, HasSubstr("derail/worker/c_api.h"));
  EXPECT_THAT(includes, ::testing::Not(HasSubstr("derail/scenarios/")));
  const Finished done =
      run({"c++", "-std=c++20", "-fsyntax-only", "-I", headers, write("all.cc", includes)}, folder());
  EXPECT_EQ(done.status, 0) << done.text;

  // What users may copy from has to build against the package too.
  const std::string directive = "#include \"derail/";
  for (const Path& example : files_below(source_folder() / "examples")) {
    const std::string text = read_file(example);
    for (const std::string_view line : split(text, '\n')) {
      if (!line.starts_with(directive)) continue;
      EXPECT_THAT(includes, HasSubstr(std::string(line))) << example;
    }
  }
}

TEST_F(Package, TheGuidesExamplesAreThatProjects) {
  const std::string source = read_file(source_folder() / "examples/gtest/example_test.cc");
  const std::string guide = read_file(source_folder() / "docs/testing.md");
  const std::string opening = "```cpp\n";
  int examples = 0;
  for (size_t start = 0; (start = guide.find(opening, start)) != std::string::npos; ++examples) {
    start += opening.size();
    EXPECT_THAT(source, HasSubstr(guide.substr(start, guide.find("```", start) - start)));
  }
  EXPECT_GE(examples, 6);
}

TEST_F(Package, AScenarioFileGivesAResult) {
  EXPECT_THAT(testing::run_scenario_file(write_scenario("echo oh; exit 3", 1, "")).describe(),
              HasSubstr("FAIL case: bad-exit"));
  EXPECT_THROW(testing::run_scenario_file(write("bad.yaml", "rolse:")), InputError);
}

}  // namespace
}  // namespace derail::test
