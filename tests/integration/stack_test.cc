#include <fmt/core.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/diagnosis/stack_match.h"
#include "derail/diagnosis/stack_text.h"
#include "derail/supervisor/stack/names.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::HasSubstr;

MATCHER_P(Shows, names, "") {
  *result_listener << format_stack(arg.frames, "\n");
  std::vector<std::string> wanted;
  for (const std::string_view name : split(names, ' ')) wanted.emplace_back(name);
  return stack_matches(arg.frames, wanted);
}

class Stack : public Sandbox {
 protected:
  Crashed crash_of(const std::string& command) const {
    const Played played = play(command);
    EXPECT_THAT(played, FailsWith("crash"));
    return *played.history().all<Crashed>().at(0);
  }

  static std::string source_of(const Frame& frame) {
    const std::string text = read_file(frame.file);
    return std::string(split(text, '\n').at(frame.line - 1));
  }
};

TEST_F(Stack, HasExactLinesAndInlinedFramesHoweverTheProgramWasBuilt) {
  for (const char* program : {"crasher", "crasher-plain", "crasher-static"}) {
    SCOPED_TRACE(program);
    const Crashed crash = crash_of(fmt::format("[{}, segfault]", program));
    const ThreadStack& thread = crash.process.threads.at(0);
    ASSERT_THAT(thread, Shows("model::store_weight model::Layer<int>::update model::train_step main _start"));
    EXPECT_TRUE(thread.frames[0].inlined);
    EXPECT_THAT(source_of(thread.frames[0]), HasSubstr("// The crash."));
    EXPECT_THAT(source_of(thread.frames[1]), HasSubstr("// The inlined call."));
    EXPECT_THAT(format_crash(crash), HasSubstr("Segmentation fault (SIGSEGV) at address 0x0"));
  }
}

TEST_F(Stack, OfAStrippedProgramHasOffsetsAndNoGuesses) {
  const std::vector<Frame> frames = crash_of("[crasher-stripped, segfault]").process.threads.at(0).frames;
  ASSERT_GE(frames.size(), 4);
  EXPECT_EQ(frames[0].function, "");
  EXPECT_THAT(format_stack(frames, ""), HasSubstr("#0  crasher-stripped+0x"));
  EXPECT_TRUE(stack_matches(frames, {"__libc_start_main"}));
}

TEST_F(Stack, OfAnOverflowKeepsBothEnds) {
  const Crashed crash = crash_of("ulimit -s 8192; exec crasher overflow");
  EXPECT_EQ(crash.detail, "stack overflow");
  EXPECT_THAT(crash.process.threads.at(0), Shows("recurse recurse main"));
  EXPECT_LT(split(format_crash(crash), '\n').size(), 20);
}

TEST_F(Stack, LeadsThroughTheCLibrary) {
  for (const char* program : {"crasher", "crasher-static"}) {
    EXPECT_THAT(crash_of(fmt::format("[{}, double-free]", program)).process.threads.at(0),
                Shows("abort free free_twice main"));
    EXPECT_THAT(crash_of(fmt::format("[{}, throw]", program)).process.threads.at(0),
                Shows("abort __cxa_throw load_data main"));
  }
}

TEST_F(Stack, NamesAnUncaughtException) {
  EXPECT_EQ(crash_of("[crasher, throw]").detail, "uncaught std::runtime_error: no such shard");
}

// Opening a FIFO blocks, and it is the job that says where its debug information is.
TEST_F(Stack, ACrashIsReportedEvenIfNamingItsFramesGetsStuck) {
  const Crashed crash =
      crash_of("cp \"$(command -v crasher-stripped)\" stuck; mkfifo stuck.debug; exec ./stuck segfault");
  EXPECT_THAT(crash.process.note, HasSubstr("took too long"));
  EXPECT_GE(crash.process.threads.at(0).frames.size(), 4);
}

TEST_F(Stack, FindsTheCallerOfANullFunction) {
  EXPECT_THAT(crash_of("[crasher, null-call]").process.threads.at(0), Shows("call_nothing main"));
}

TEST_F(Stack, HasEveryThreadWithTheCrashingOneFirst) {
  const std::vector<ThreadStack> threads = crash_of("[crasher, thread]").process.threads;
  ASSERT_EQ(threads.size(), 3);
  EXPECT_EQ(threads[0].name, "loader");
  EXPECT_THAT(threads[0], Shows("train_step"));
  EXPECT_THAT(threads, ::testing::Contains(Shows("wait_for_ever")));
}

TEST_F(Stack, IsTakenForAGrandchildWhoseCrashTheTaskHides) {
  EXPECT_THAT(crash_of("(crasher segfault | cat); exit 0").process.threads.at(0), Shows("train_step"));
}

TEST_F(Stack, ASignalThatIsSurvivedIsNoCrash) {
  EXPECT_THAT(play("[crasher, survive, survive]"), Passes());
  EXPECT_THAT(crash_of("[crasher, survive, throw]").process.threads.at(0), Shows("load_data"));
}

TEST_F(Stack, AHandlerThatDoesNotSurviveShowsTheFirstFault) {
  for (const char* way : {"raise-again", "exit-in-handler"}) {
    const Crashed crash = crash_of(fmt::format("[crasher, {}]", way));
    EXPECT_EQ(crash.process.threads.at(0).frames.at(0).function, "model::store_weight") << way;
    EXPECT_EQ(crash.address, 0);
  }
}

TEST_F(Stack, ComesWithTheLastStep) {
  const Played played =
      play("echo step 41; echo step 42; crasher segfault", 1, "progress: 'step (?P<step>\\d+)'");
  EXPECT_EQ(played.history().all<Crashed>().at(0)->last_step, 42);
}

TEST(Names, AreTheProgrammers) {
  for (const auto& [symbol, name] : {std::pair("_ZN1a1B3runEi.cold", "a::B::run"),
                                     {"_Z3maxIiET_S0_S0_", "max<int>"},
                                     {"_ZNK1AclEv", "A::operator()"},
                                     {"_Z4nameB5cxx11v", "name"},
                                     {"free@@GLIBC_2.2.5", "free"},
                                     {"step.constprop.0", "step"},
                                     {"main.train", "main.train"}}) {
    Frame frame;
    name_frame(frame, symbol);
    EXPECT_EQ(frame.function, name);
  }
}

}  // namespace
}  // namespace derail::test
