#include <fmt/core.h>

#include "derail/core/error.h"
#include "derail/scenarios/spec/scenario_file.h"
#include "derail/scenarios/spec/schema.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using ScenarioFile = Sandbox;

const std::string good = "roles:\n  worker:\n    command: [sh]\n";

std::string as_utf16(const std::string& ascii) {
  std::string text = "\xff\xfe";
  for (const char c : ascii) text += {c, '\0'};
  return text;
}

TEST_F(ScenarioFile, MistakesNameFileLineAndCause) {
  std::string bomb = "x-0: &a0 [x, x, x, x, x, x, x, x, x]\n";
  for (int level = 1; level < 20; ++level) {
    bomb += fmt::format("x-{0}: &a{0} [*a{1}, *a{1}, *a{1}]\n", level, level - 1);
  }
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", ":1: the file is empty"},
      {"- a\n", ":1: expected a map"},
      {"name: x\n", ":1: `roles` is missing"},
      {good + "restrat: group", ":4: unknown key 'restrat'. Did you mean 'restart'?"},
      {good + "restart: grup", ":4: restart: 'grup' is not known here. Did you mean 'group'?"},
      {good + "grace: 1s\ngrace: 2s", ":5: 'grace' is given twice"},
      {good + "timeout: soon", ":4: timeout: expected a duration"},
      {good + "    count: 0", ":4: count: expected a whole number from 1 to 4096"},
      {good + "progress: '('", ":4: progress: not a valid regular expression"},
      {good + "source: nowhere", ":4: source: "},
      {good + "checkpoints: .", ":4: checkpoints: '.' holds the whole job"},

      {"roles:\n  worker:\n\tcommand: [sh]\n", "line 3 is indented with a tab"},
      {good + "format: 2", ":4: format: this file needs a newer derail"},
      {good + "---\n" + good, ":5: a second document"},
      {good + "env: " + std::string(1000, '['), ":4: nested more than 32"},
      {good + bomb, "larger than 4 MiB"},
      {good + "  chief: {command: [sh], count: 2}", ":4: chief: a job has at most one chief"},
      {good + "faults:\n- {do: kill, target: worker-1, when: {step: 1}}",
       ":5: target: there is no task or role 'worker-1'"},
      {good + "faults:\n- {do: kill, for: 1s, when: {step: 1}}", ":5: faults: unknown key 'for'"},
      {good + "faults:\n- {do: kill, when: {step: 1, after: 1s}}", ":5: when: give exactly one of"},
      {good + "faults:\n- {do: signal, when: {step: 1}}", ":5: faults: `signal` is missing"},
      {good + "expect: {tolerance: 0.1}", ":4: tolerance: it goes only with same_as_baseline"},
      {"roles:\n  worker:\n    command: [no-such-program]",
       ":3: command: cannot find the program 'no-such-program'"},
      {"roles:\n  worker:\n    command: A=b ./missing --flag",
       ":3: command: cannot find the program './missing'"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { read_scenario(write("bad.yaml", each.first)); },
                ThrowsMessage<InputError>(::testing::AllOf(HasSubstr("bad.yaml:"), HasSubstr(each.second))));
  }
}

TEST_F(ScenarioFile, OrdinaryVariationsMeanTheSame) {
  for (const std::string& text :
       {good + "timeout: 90", "\xef\xbb\xbf" + good + "timeout: 1.5m\nfaults:\n---\n",
        as_utf16(good + "timeout: 90s\n"),
        std::string("roles:\r\n  worker:\r\n    command: [sh]\r\ntimeout: 90s\r\n"),
        std::string(
            "x-base: &base {command: [sh], count: 9}\nroles: {worker: {<<: *base, count: 1}}\ntimeout: 90 s"),
        std::string("{\n\t\"roles\": {\"worker\": {\"command\": [\"sh\"]}},\n\t\"timeout\": 90, \"name\": "
                    "\"\\ud83d\\ude00\"\n}")}) {
    const Job job = read_scenario(write("case.yaml", text)).job;
    EXPECT_EQ(job.timeout, 90s) << text;
    EXPECT_EQ(job.roles.at(0).count, 1);
    EXPECT_THAT(job.roles.at(0).command, ElementsAre("sh"));
  }
}

TEST_F(ScenarioFile, ShellSyntaxIsNotTakenForAMissingProgram) {
  for (const char* script : {"cd sub && ./later", "f () { :; }; f", "for i in 1; do :; done", "X=1",
                             "missing || true", "$SHELL -c :"}) {
    EXPECT_NO_THROW(read_scenario(write_scenario(std::string("'") + script + "'", 1, ""))) << script;
  }
}

TEST_F(ScenarioFile, AFolderYieldsItsScenariosAndNotItsData) {
  const Path top = write("a.yml", "rolse: misspelt");
  const Path deep = write("more/b.json", R"({"roles": {}})");
  write("final.json", "[1]");
  write("more/config.yaml", "learning_rate: 1");
  write("more/chat.json", R"({"roles": ["user", "assistant"]})");
  write("unfinished/report.results.jsonl", "");
  write("unfinished/a/replay.yaml", good);
  write("out/report.json", "{}");
  write("out/a/replay.yaml", good);
  EXPECT_THAT(find_scenario_files(folder()), ElementsAre(top, deep));
}

TEST_F(ScenarioFile, AFolderYieldsScenariosInAnyEncodingAndThoseWithMistakes) {
  std::vector<Path> files;
  for (const std::string& text : {good, good + "env: ["}) {
    files.push_back(write(fmt::format("more/{}.yaml", files.size()), "\xef\xbb\xbf" + text));
    files.push_back(write(fmt::format("more/{}.yaml", files.size()), as_utf16(text)));
  }
  files.push_back(write("more/4.yaml", "name: a: b\n" + good));
  EXPECT_EQ(find_scenario_files(folder()), files);
}

TEST(ScenarioReference, TheCheckedInPageIsCurrent) {
  EXPECT_EQ(read_file(source_folder() / "docs/reference.md"), scenario_reference())
      << "run: derail schema --markdown > docs/reference.md";
}

TEST_F(ScenarioFile, OpensTheSampleOfVersion1) {
  const Scenario scenario = read_scenario(source_folder() / "tests/samples/scenario-1.yaml");
  EXPECT_EQ(scenario.job.faults.size(), 13);
  EXPECT_EQ(scenario.job.faults.at(6).headroom, 64 << 20);
  EXPECT_EQ(scenario.job.timeout, std::nullopt);
  EXPECT_THAT(scenario.expect.resumed_at, ElementsAre(4, 8));
  EXPECT_EQ(read_scenario(write("replay.yaml", scenario.replay)).replay, scenario.replay);
}

}  // namespace
}  // namespace derail::test
