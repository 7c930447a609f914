#include <map>

#include "derail/core/error.h"
#include "derail/core/history_format.h"
#include "derail/core/signals.h"
#include "derail/core/text.h"
#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Duration, ReadsTheUsualSpellings) {
  const std::map<std::string, Duration> cases = {{"250ms", 250ms}, {"5s", 5s},       {"2m", 2min},
                                                 {"1.5", 1500ms},  {"1h30m", 90min}, {" 10 Sec ", 10s},
                                                 {"0", 0s}};
  for (const auto& [text, value] : cases) EXPECT_EQ(parse_duration(text), value) << text;
  for (const char* text : {"", "s", "-1", "5x", "1m30", "nan", "1e99", "1,5s"})
    EXPECT_FALSE(parse_duration(text)) << text;
}

TEST(Text, PrintableDropsWhatATerminalWouldObey) {
  EXPECT_EQ(printable("\x1b[31mred\x1b[0m\tgrün\b\a"), "red\tgrün");
  EXPECT_EQ(printable("a\x1b]0;title\x07z"), "az");
  EXPECT_EQ(printable("a\xc2\x9bz"), "az");
  EXPECT_EQ(printable("a\xff\xe2\x82"), "a\uFFFD\uFFFD\uFFFD");
}

TEST(Signals, HaveNamesAndWords) {
  for (const char* text : {"SIGSEGV", "segv", "11"}) EXPECT_EQ(parse_signal(text), 11);
  EXPECT_FALSE(parse_signal("SIGNOPE"));
  EXPECT_EQ(signal_description(11), "Segmentation fault");
}

using Files = Sandbox;

TEST_F(Files, RemovingATreeNeverFollowsALink) {
  write_file(outside() / "precious", "x");
  write("tree/locked/file", "");
  std::filesystem::create_directory_symlink(outside(), folder() / "tree/link");
  std::filesystem::permissions(folder() / "tree/locked", std::filesystem::perms::none);
  remove_tree(folder() / "tree");
  EXPECT_FALSE(is_present(folder() / "tree"));
  EXPECT_TRUE(is_present(outside() / "precious"));
}

TEST_F(Files, WithinGoesByWholeNames) {
  EXPECT_TRUE(is_within("/a/b/c", "/a/b/"));
  EXPECT_FALSE(is_within("/a/bc", "/a/b"));
  EXPECT_FALSE(is_within("/a/b/../c", "/a/b"));
}

using HistoryFormat = Sandbox;

TEST_F(HistoryFormat, OpensTheSampleOfVersion1) {
  const History history = read_history(source_folder() / "tests/samples/history-1.jsonl");
  EXPECT_EQ(history.outcome(), Outcome::completed);
  EXPECT_EQ(history.tasks().size(), 2);
  const auto crashes = history.all<Crashed>();
  ASSERT_EQ(crashes.size(), 1);
  EXPECT_EQ(crashes[0]->last_step, 22);
  EXPECT_EQ(crashes[0]->process.threads.at(0).frames.at(0).function, "derail::injected::segfault");
  EXPECT_EQ(history.all<Compared>().at(0)->likeness, Likeness::identical);
}

TEST_F(HistoryFormat, ACutHistoryOpensAsInterruptedAndOtherDamageNamesItsLine) {
  const std::string whole =
      history_header() + encode(Event{1s, Saved{{"a-0", 1}, 4}}) + encode(Event{2s, JobEnded{}});
  const History cut = read_history(write("cut", whole.substr(0, whole.size() - 5)));
  EXPECT_EQ(cut.all<Saved>().at(0)->step, 4);
  EXPECT_EQ(cut.outcome(), Outcome::interrupted);
  EXPECT_THAT([&] { read_history(write("bad", whole + "oops\n")); },
              ThrowsMessage<InputError>(HasSubstr("bad:4:")));
}

TEST(HistoryEvents, KeepStepsSmallEnoughToAddUp) {
  const Event event = decode_event(encode(Event{1s, StepReported{{"a-0", 0}, INT64_MAX, INT64_MIN}}));
  EXPECT_EQ(std::get<StepReported>(event.data).step, int64_t{1} << 61);
  EXPECT_EQ(std::get<StepReported>(event.data).epoch, -(int64_t{1} << 61));
}

TEST(HistoryEvents, TakeNoNumberThatTheirFieldCannotHold) {
  for (const char* pid : {"2147483648", "-2147483649", "1.5", "1e300", "true"})
    EXPECT_THROW(decode_event(R"({"event":"task-started","time":0,"pid":)" + std::string(pid) + "}"), Error)
        << pid;
}

}  // namespace
}  // namespace derail::test
