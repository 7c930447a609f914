// What faults do to file calls and to packets, without any process.
#include <gmock/gmock.h>

#include "derail/inject/disk/disk_fault.h"
#include "derail/inject/disk/torn_write.h"
#include "derail/inject/kinds.h"
#include "derail/inject/network/switch.h"

namespace derail {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(FaultKinds, EachIsFoundByItsNameAndExplainsItsOptions) {
  for (const FaultKind& kind : fault_kinds()) {
    EXPECT_EQ(find_fault_kind(kind.name), &kind);
    EXPECT_NE(kind.summary, "") << kind.name;
    for (const std::string& option : kind.options)
      EXPECT_THAT(kind.summary, HasSubstr("`" + option + "`")) << kind.name;
  }
}

TEST(FaultKinds, EachTypeStandsForOneKind) {
  for (int number = 0; number < static_cast<int>(FaultType::other); ++number) {
    const auto type = static_cast<FaultType>(number);
    ASSERT_EQ(std::count_if(fault_kinds().begin(), fault_kinds().end(),
                            [&](const FaultKind& kind) { return kind.type == type; }),
              1)
        << number;
    EXPECT_EQ(type_of(name_of(type)), type);
  }
}

std::vector<DiskFault> disk_faults_of(const Fault& fault) {
  std::vector<DiskFault> faults;
  FaultContext context;
  context.add_disk_fault = [&](DiskFault added) { faults.push_back(std::move(added)); };
  find_fault_kind(fault.kind)->fire(fault, context);
  return faults;
}

bool fails(std::vector<DiskFault>& faults, const FileCall& call, bool is_trigger = false) {
  return find_disk_fault(faults, DiskFault::Action::fail, call, is_trigger) != nullptr;
}

TEST(DiskFaultRules, AnIoErrorFailsItsTriggerOrOneWriteOrSync) {
  std::vector<DiskFault> faults = disk_faults_of({.kind = "io-error", .when = {.file = FileTrigger{}}});
  EXPECT_TRUE(fails(faults, {FileOp::sync, "a"}));
  EXPECT_FALSE(fails(faults, {FileOp::rename, "a", "b"}));
  EXPECT_TRUE(fails(faults, {FileOp::rename, "a", "b"}, true));
  faults[0].was_felt = true;
  EXPECT_FALSE(fails(faults, {FileOp::write, "a"}, true));
}

TEST(DiskFaultRules, AFullDiskFailsWhatNeedsSpaceOnItsPathUntilItsTimeIsOver) {
  std::vector<DiskFault> faults =
      disk_faults_of({.kind = "disk-full", .lasts = std::chrono::hours(1), .path = "ckpt"});
  faults[0].was_felt = true;
  EXPECT_TRUE(fails(faults, {FileOp::mkdir, "ckpt/a"}));
  EXPECT_FALSE(fails(faults, {FileOp::remove, "ckpt/a"}));
  EXPECT_FALSE(fails(faults, {FileOp::write, "log"}));
  faults[0].since -= std::chrono::hours(2);
  EXPECT_FALSE(fails(faults, {FileOp::mkdir, "ckpt/a"}));
}

TEST(DiskFaultRules, HeldCallsGoOnByRank) {
  EXPECT_LT(hold_order({}, {.own_rank = 0}, 9), hold_order({}, {.own_rank = 1}, 1));
  EXPECT_GT(hold_order({.last = 0}, {.own_rank = 0}, 1), hold_order({.last = 0}, {.own_rank = 1}, 9));
  EXPECT_GT(hold_order({.reverse = true}, {.own_rank = 0}, 1),
            hold_order({.reverse = true}, {.own_rank = 1}, 9));
}

TEST(DiskFaultRules, ATornWriteEndsWithinABufferAndBetweenSectors) {
  const std::vector<uint64_t> sizes = {1000, 1000};
  const auto cut = [&](uint64_t bytes, uint64_t sector) {
    const WriteCut found = cut_write(sizes, bytes, sector).value();
    return std::vector<uint64_t>{found.buffer, found.size};
  };
  EXPECT_THAT(cut(1000, 0), ElementsAre(0, 1000));
  EXPECT_THAT(cut(1100, 0), ElementsAre(1, 100));
  EXPECT_THAT(cut(1100, 512), ElementsAre(1, 24));
  EXPECT_THAT(cut(1, 512), ElementsAre(0, 512));
  EXPECT_FALSE(cut_write(sizes, 2001, 0));
}

TEST(NetworkFaultRules, APartitionLosesPacketsOneWayAndDeliversTheLastWhenItHeals) {
  std::vector<int> receivers;
  Switch network({[&](int rank, std::string_view) { receivers.push_back(rank); },
                  [](const Switch::Rule&, const Flow&) {}},
                 0);
  FaultContext context;
  context.add_network_fault = [&](const NetworkFault& effect) { network.add({0, 0, {1}, effect}); };
  find_fault_kind("partition")->fire({.direction = Direction::out}, context);
  for (const Flow& flow : {Flow{0, 1}, Flow{1, 0}, Flow{0, 2}})
    network.take(reset_frame(flow, 0, std::nullopt));
  EXPECT_THAT(receivers, ElementsAre(0, 2));
  network.remove(0, 0);
  EXPECT_THAT(receivers, ElementsAre(0, 2, 1));
}

}  // namespace
}  // namespace derail
