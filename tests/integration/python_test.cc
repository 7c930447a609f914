#include <fmt/core.h>

#include "derail/diagnosis/hangs.h"
#include "derail/diagnosis/stack_match.h"
#include "derail/diagnosis/stack_text.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr const char* script = R"(import ctypes, sys, threading
def décode():
    ctypes.string_at(0)
def key(item):
    return décode()
def load():
    sorted([1],
           key=key)
def hold_the_gil():
    print("ready")
    ctypes.PyDLL(None).pause()
def wait():
    started.set()
    threading.Event().wait()
def recurse(depth):
    return recurse(depth - 1) if depth else décode()
started = threading.Event()
threading.Thread(target=wait, daemon=True).start()
started.wait()
exec(sys.argv[1])
)";

Path python_of(const std::string& version) {
  return version == "system" ? "/usr/bin/python3"
                             : source_folder() / ".deps/python" / version / "bin/python3";
}

std::vector<std::string> own_frames(const std::vector<Frame>& frames) {
  std::vector<std::string> found;
  for (const Frame& frame : frames) {
    if (frame.language == Language::python && frame.file.ends_with("job.py"))
      found.push_back(fmt::format("{}:{}", frame.function, frame.line));
  }
  return found;
}

class Python : public Sandbox, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (!is_present(python_of(GetParam())))
      GTEST_SKIP() << python_of(GetParam()) << " is missing; ./dev test installs it with micromamba";
    write("job.py", script);
  }

  Played call(const std::string& code, const std::string& rest = "") const {
    return play(fmt::format("['{}', job.py, '{}']", python_of(GetParam()).native(), code), 1, rest);
  }
};

TEST_P(Python, FramesAreWovenIntoTheNativeOnes) {
  for (const char* faulthandler : {"", "env: {PYTHONFAULTHANDLER: 1}"}) {
    const Played played = call("load()", faulthandler);
    const std::vector<ThreadStack>& threads = played.history().all<Crashed>().at(0)->process.threads;
    EXPECT_THAT(own_frames(threads.at(0).frames), ElementsAre("décode:3", "key:5", "load:7", "<module>:20"));
    EXPECT_TRUE(stack_matches(threads[0].frames, {"ffi_call", "décode", "key", "_PyEval_EvalFrameDefault",
                                                  "load", "<module>", "Py_BytesMain"}))
        << format_stack(threads[0].frames, "");
    EXPECT_THAT(own_frames(threads.at(1).frames), ElementsAre(::testing::StartsWith("wait:")));
    EXPECT_THAT(played.summary(), HasSubstr("in décode at job.py:3"));
  }
}

TEST_P(Python, AHangWithTheGilHeld) {
  const Played played = call("hold_the_gil()", "hang_timeout: 1s\nstart_timeout: none\ngrace: 10ms");
  EXPECT_THAT(own_frames(main_stack(played.history().all<Stalled>().at(0)->tasks.at(0))),
              ElementsAre("hold_the_gil:11", "<module>:20"));
}

TEST_P(Python, ADeepStackKeepsBothEnds) {
  const Played played = call("recurse(900)");
  const auto frames = own_frames(played.history().all<Crashed>().at(0)->process.threads.at(0).frames);
  ASSERT_THAT(frames.size(), ::testing::AllOf(::testing::Gt(100), ::testing::Le(500)));
  EXPECT_EQ(frames.front(), "décode:3");
  EXPECT_EQ(frames.back(), "<module>:20");
}

TEST_P(Python, AnUncaughtExceptionIsTheCause) {
  const Played played = call("décode = lambda: 1 // 0; load()");
  EXPECT_THAT(played, FailsWith("bad-exit"));
  EXPECT_THAT(played.summary(), HasSubstr("uncaught exception \"ZeroDivisionError"));
  EXPECT_THAT(own_frames(played.history().all<TaskExited>().at(0)->exception.value().frames),
              ElementsAre("key:5", "load:7", "<module>:20"));
}

INSTANTIATE_TEST_SUITE_P(Versions, Python,
                         ::testing::Values("system", "3.10", "3.12", "3.13", "3.14", "3.15"),
                         [](const auto& each) {
                           return each.param == "system" ? each.param : "3_" + each.param.substr(2);
                         });

using OtherPython = Sandbox;

TEST_F(OtherPython, AnUnknownVersionHasNativeFramesAndANote) {
  if (!is_present(python_of("3.9")))
    GTEST_SKIP() << "Python 3.9 is missing; ./dev test installs it with micromamba";
  write("job.py", script);
  const Played played = play(fmt::format("['{}', job.py, load()]", python_of("3.9").native()));
  const ProcessStacks& process = played.history().all<Crashed>().at(0)->process;
  EXPECT_THAT(process.note, HasSubstr("no Python frames"));
  EXPECT_TRUE(stack_matches(process.threads.at(0).frames, {"ffi_call"}));
}

TEST_F(OtherPython, TheExceptionIsFoundAmongOtherOutput) {
  const auto summary_of = [&](const std::string& code) {
    write("job.py",
          "import atexit, sys, traceback\ndef log():\n    try: 1 / 0\n    except Exception: "
          "traceback.print_exc()\n" +
              code);
    return play("[/usr/bin/python3, job.py]").summary();
  };
  EXPECT_THAT(summary_of("atexit.register(log); raise ValueError('first')"),
              HasSubstr("\"ValueError: first\""));
  EXPECT_THAT(summary_of("log(); raise ValueError('many' + '\\nlines' * 100)"),
              HasSubstr("\"ValueError: many\""));
  EXPECT_THAT(summary_of("raise ExceptionGroup('both', [KeyError(), OSError()])"),
              HasSubstr("ExceptionGroup: both"));
  EXPECT_THAT(summary_of("log(); sys.exit('no config')"),
              ::testing::AllOf(HasSubstr("no config"), ::testing::Not(HasSubstr("uncaught"))));
}

// The culprit's exit is held up until its peer's is over.
TEST_F(OtherPython, TheRankThatRaisedIsTheCauseEvenIfItExitsLast) {
  write("job.py", R"(import atexit, os
if os.environ["RANK"] == "0":
    alive = open("b", "w")
    open("a").read()
    os._exit(1)
alive, peer = open("b"), open("a", "w")
def leave():
    import fcntl, termios
    while fcntl.ioctl(2, termios.FIONREAD, b"    ") != bytes(4): pass
    peer.close()
    alive.read()
atexit.register(leave)
raise ValueError("bad batch")
)");
  const Played played = play("mkfifo a b 2>&-; env false; exec python3 job.py", 2, "grace: 2m");
  EXPECT_EQ(played.ending("worker-1"), "1 own");
  EXPECT_EQ(played.ending("worker-0"), "1 fallout");
}

}  // namespace
}  // namespace derail::test
