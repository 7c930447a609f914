// doctor, --help, completion and colours.
#include "derail/core/text.h"
#include "derail/inject/pattern.h"
#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using FirstUse = Sandbox;

TEST_F(FirstUse, TheDoctorNamesWhatIsDeniedAndHowToEnableIt) {
  EXPECT_THAT(run({"derail", "doctor"}, folder()).text, HasSubstr("yes  ptrace"));
  const Finished strict =
      run({"forbid", "ptrace", "namespaces", "landlock", "--", "derail", "doctor"}, folder());
  EXPECT_EQ(strict.status, 0);
  for (const char* text : {"no   ptrace", "no   mount namespaces", "no   network namespaces", "no   Landlock",
                           "--cap-add SYS_PTRACE", "seccomp=unconfined"})
    EXPECT_THAT(strict.text, HasSubstr(text));
  EXPECT_THAT(run({"derail", "launch", "--", "derail", "doctor"}, folder()).text,
              HasSubstr("being traced itself"));
  const Finished homeless =
      run({"env", "TMPDIR=" + (outside() / "nowhere").native(), "derail", "doctor"}, folder());
  EXPECT_EQ(homeless.status, 3);
  EXPECT_THAT(homeless.text, HasSubstr("set TMPDIR"));
}

TEST_F(FirstUse, EachCommandHasExamplesWithItsOwnFlags) {
  const std::string commands = run({"derail", "--complete", ""}, folder()).text;
  EXPECT_GE(split(commands, '\n').size(), 13);
  const Pattern flag(R"( (?P<flag>--[a-z-]+))");
  for (const std::string_view command : split(commands, '\n')) {
    const Finished help = run({"derail", std::string(command), "--help"}, folder());
    EXPECT_EQ(help.status, 0);
    const size_t start = help.text.find("Examples:\n");
    ASSERT_NE(start, std::string::npos) << command;
    for (const std::string_view line : split(std::string_view(help.text).substr(start), '\n')) {
      std::string_view rest = line.substr(0, line.find(" -- "));
      while (auto match = command == "checkpoint" ? std::nullopt : flag.take_match(rest))
        EXPECT_THAT(help.text.substr(0, start), HasSubstr((*match)["flag"])) << line;
    }
  }
}

TEST_F(FirstUse, BashAndZshComplete) {
  const auto in_bash = [&](const std::string& words) {
    return run({"bash", "-c",
                "eval \"$(derail completion bash)\"; COMP_WORDS=(derail " + words +
                    "); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _derail; echo -n ${COMPREPLY[*]}"},
               folder())
        .text;
  };
  EXPECT_EQ(in_bash("ch"), "chaos checkpoint");
  EXPECT_EQ(in_bash("checkpoint diff --to"), "--tolerance");
  EXPECT_EQ(in_bash("explore --out report --faults p"), "power-loss preempt");
  EXPECT_EQ(in_bash("launch --restart = g"), "group");
  EXPECT_EQ(in_bash("ctl st"), "status stacks");
  EXPECT_EQ(in_bash("run ''"), "");
  EXPECT_EQ(in_bash("launch -- python --"), "");
}

TEST_F(FirstUse, ZshCompletesToo) {
  if (!is_present("/usr/bin/zsh")) GTEST_SKIP() << "there is no zsh";
  EXPECT_EQ(run({"zsh", "-fc",
                 "compdef() { :; }; compadd() { print -n ${(P)2}; }; eval \"$(derail completion zsh)\"; "
                 "words=(derail ch); CURRENT=2; _derail"},
                folder())
                .text,
            "chaos checkpoint");
}

TEST_F(FirstUse, ColoursAreOnlyForATerminalThatWantsThem) {
  const std::string command = "derail launch -- true";
  const auto on_a_terminal = [&](const char* setting) {
    return run({"env", "-u", "NO_COLOR", "TERM=xterm", setting, "script", "-qec", command, "/dev/null"},
               folder())
        .text;
  };
  EXPECT_THAT(on_a_terminal("NO_COLOR="), HasSubstr("\x1b[1;32mPASS"));
  for (const std::string& text :
       {on_a_terminal("NO_COLOR=1"), on_a_terminal("TERM=dumb"), run({"sh", "-c", command}, folder()).text}) {
    EXPECT_THAT(text, HasSubstr("PASS"));
    EXPECT_THAT(text, Not(HasSubstr("\x1b")));
  }
}

}  // namespace
}  // namespace derail::test
