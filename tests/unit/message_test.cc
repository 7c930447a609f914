#include "derail/core/message.h"

#include <gmock/gmock.h>
#include <sys/socket.h>

#include <cmath>
#include <map>
#include <set>

#include "derail/core/error.h"
#include "derail/core/frames.h"
#include "derail/core/history_format.h"
#include "derail/core/local_socket.h"

namespace derail::test {
namespace {

using namespace std::chrono_literals;

struct MessageWithoutMembers {
  bool operator==(const MessageWithoutMembers&) const = default;
};

struct MessageOfEveryType {
  bool flag = true;
  int small = 7;
  uint64_t large = 0;
  double real = 0;
  Outcome outcome = Outcome::completed;
  std::string bytes = "default";
  Path path;
  Duration duration{};
  std::optional<int> absent = 1;
  std::optional<std::optional<Attempt>> nested;
  std::vector<std::pair<std::string, int>> list = {{"default", 1}};
  std::set<std::string> set;
  std::map<std::string, std::vector<int>> map;
  std::variant<int, MessageWithoutMembers, std::string> choice;

  bool operator==(const MessageOfEveryType&) const = default;
};

MessageOfEveryType filled_message() {
  return {false,
          INT32_MIN,
          UINT64_MAX,
          0.1,
          Outcome::hung,
          std::string("\0\xff\n\"", 4),
          "a/\x80",
          -3ns,
          std::nullopt,
          Attempt{"worker-1", 2},
          {{"", -1}, {"b", 2}},
          {"x", "y"},
          {{"k", {1, 2}}, {"l", {}}},
          MessageWithoutMembers{}};
}

TEST(Message, CarriesEveryMemberAndAnyBytes) {
  EXPECT_TRUE(decode_message<MessageOfEveryType>(encode_message(filled_message())) == filled_message());
  EXPECT_TRUE(std::isnan(decode_message<double>(encode_message(std::nan("")))));
  EXPECT_TRUE(std::signbit(decode_message<double>(encode_message(-0.0))));
}

TEST(Message, CarriesAnEvent) {
  const Event event{2s,
                    Crashed{{"a-0", 1}, 11, 0, "stack overflow", 4, {9, "train", 0, {{9, "main", {{"f"}}}}}}};
  EXPECT_EQ(encode(decode_message<Event>(encode_message(event))), encode(event));
}

TEST(Message, IsRefusedIfItIsCutShortOrHasMore) {
  const std::string bytes = encode_message(filled_message());
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_THROW(decode_message<MessageOfEveryType>(bytes.substr(0, size)), Error) << size;
  EXPECT_THROW(decode_message<MessageOfEveryType>(bytes + '\0'), Error);
}

TEST(Message, IsRefusedIfItIsOfAnotherType) {
  using Choice = std::variant<int, std::string>;
  EXPECT_THROW(decode_message<Attempt>(encode_message(ExitStatus{})), Error);
  EXPECT_THROW(decode_message<ExitStatus>(encode_message(std::vector{1, 2, 3})), Error);
  EXPECT_THROW(decode_message<int>(encode_message(int64_t{1} << 40)), Error);
  EXPECT_THROW(decode_message<std::optional<int>>(encode_message(std::vector{1, 2})), Error);
  for (const int index : {-1, 2})
    EXPECT_THROW(decode_message<Choice>(encode_message(std::vector{index, 0})), Error);
  EXPECT_THROW(decode_message<int>(R"({"order": "status"})"), Error);
  EXPECT_THROW(decode_message<std::vector<int>>("\xdd\xff\xff\xff\xff"), Error);  // Four billion elements.
}

TEST(Frames, ComeWholeHoweverTheBytesArrive) {
  auto ends = make_socket_pair();
  FrameReader reader(std::move(ends.first));
  std::vector<std::string> payloads;
  for (const char byte : frame_of("one\n") + frame_of("") + frame_of("three")) {
    send_all(ends.second.get(), {&byte, 1});
    if (auto payload = reader.next(Clock::now())) payloads.push_back(*payload);
  }
  EXPECT_THAT(payloads, ::testing::ElementsAre("one\n", "", "three"));
  EXPECT_FALSE(reader.has_ended());
}

TEST(Frames, DropOneThatIsCutShort) {
  auto ends = make_socket_pair();
  FrameReader reader(std::move(ends.first));
  send_all(ends.second.get(), message_frame(5) + frame_of("never finished").substr(0, 9));
  ends.second.reset();
  EXPECT_EQ(reader.next_message<int>(), 5);
  EXPECT_EQ(reader.next(), std::nullopt);
  EXPECT_TRUE(reader.has_ended());
}

}  // namespace
}  // namespace derail::test
