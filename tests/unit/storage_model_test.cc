// What the local disk keeps of hand-made journals.
#include "derail/checkpoint/storage/storage_model.h"

#include <gmock/gmock.h>

#include "derail/core/error.h"

namespace derail {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class LocalDiskModel : public ::testing::Test {
 protected:
  static constexpr NodeId folder = 0;

  NodeId create(const std::string& name) {
    const auto node = static_cast<NodeId>(journal_.nodes.size());
    journal_.nodes.emplace_back();
    journal_.operations.push_back({.node = node, .names = {{folder, name, node}}});
    return node;
  }
  void write(NodeId node, uint64_t offset, uint64_t size) {
    journal_.operations.push_back({.node = node, .data = {{node, false, offset, size}}});
  }
  void rename(NodeId node, const std::string& from, const std::string& to) {
    journal_.operations.push_back({.node = node, .names = {{folder, from}, {folder, to, node}}});
  }
  FileOperation& sync(NodeId node) {
    return journal_.operations.emplace_back(FileOperation{.node = node, .synced = {node}});
  }

  // "name=WRITTEN/SIZE" for each file.
  std::string files_at(const Cut& cut) const {
    const DiskState state = model_.state_at(journal_, cut);
    std::string text;
    for (const auto& [name, node] : state.nodes[folder].entries) {
      uint64_t written = 0;
      for (const DataChange& change : state.nodes[node].data) written += change.size;
      text += (text.empty() ? "" : " ") + name + "=" + std::to_string(written) + "/" +
              std::to_string(state.nodes[node].size());
    }
    return text;
  }
  std::string left_by(Loss loss, const std::string& only = "") const {
    return files_at({journal_.operations.size(), std::nullopt, loss, only});
  }

  const StorageModel& model_ = storage_model("local");
  Journal journal_{.folder = "/job", .nodes = {{.kind = DiskNode::Kind::folder, .root = "/job"}}};
};

TEST_F(LocalDiskModel, EachLossTakesItsPartOfWhatIsUnsynced) {
  write(create("a"), 0, 100);
  EXPECT_EQ(left_by(Loss::nothing), "a=100/100");
  EXPECT_EQ(left_by(Loss::data), "a=0/0");
  EXPECT_EQ(left_by(Loss::tail), "a=50/50");
  EXPECT_EQ(left_by(Loss::zeros), "a=0/100");
  EXPECT_EQ(left_by(Loss::names), "");
  EXPECT_EQ(left_by(Loss::all), "");
}

TEST_F(LocalDiskModel, AKillCanTearAWrite) {
  write(create("a"), 0, 100);
  EXPECT_EQ(files_at({1, 30}), "a=30/30");
}

TEST_F(LocalDiskModel, AnFsyncKeepsTheDataAndTheNameButARenameNeedsAnother) {
  const NodeId file = create("tmp");
  write(file, 0, 100);
  sync(file);
  rename(file, "tmp", "state");
  EXPECT_EQ(left_by(Loss::all), "tmp=100/100");
  sync(folder);
  EXPECT_EQ(left_by(Loss::all), "state=100/100");
}

TEST_F(LocalDiskModel, ADirectoryFsyncKeepsNoData) {
  write(create("a"), 0, 100);
  sync(folder);
  EXPECT_EQ(left_by(Loss::all), "a=0/0");
}

TEST_F(LocalDiskModel, ASyncCoversOnlyItsRangeAndWhatCameBeforeItBegan) {
  const NodeId file = create("a");
  write(file, 0, 100);
  sync(file).synced_range = {0, 40};
  EXPECT_EQ(left_by(Loss::all), "a=40/40");
  const size_t began = journal_.operations.size();
  write(file, 100, 50);
  sync(file).synced_until = began;
  EXPECT_EQ(left_by(Loss::all), "a=100/100");
}

TEST_F(LocalDiskModel, NoSyncMakesUpForAFailedOne) {
  const NodeId file = create("a");
  write(file, 0, 100);
  sync(file).failed_syncs = {{file, FileRange()}};
  EXPECT_EQ(left_by(Loss::all), "a=0/0");
  write(file, 0, 100);
  sync(file);
  EXPECT_EQ(left_by(Loss::all), "a=100/100");
}

TEST_F(LocalDiskModel, AGlobNarrowsTheLossOfData) {
  write(create("a"), 0, 10);
  write(create("b"), 0, 20);
  EXPECT_EQ(left_by(Loss::data, "b"), "a=10/10 b=0/0");
}

TEST_F(LocalDiskModel, CountsThePendingChangesAndNamesTheLossesThatTheyAllow) {
  const NodeId file = create("a");
  write(file, 0, 10);
  write(file, 10, 10);
  const DiskState state = state_at(journal_, {3});
  EXPECT_EQ(state.nodes[file].unsynced, 2U);
  EXPECT_EQ(state.unsynced_names, 1U);
  EXPECT_THAT(model_.possible_losses(false, false), IsEmpty());
  EXPECT_THAT(model_.possible_losses(false, true), ElementsAre(Loss::names, Loss::all));
  EXPECT_THAT(model_.possible_losses(true, false),
              ElementsAre(Loss::data, Loss::tail, Loss::zeros, Loss::all));
}

TEST(StorageModels, AJournalGetsTheOneThatItNames) {
  EXPECT_THROW(state_at({.storage = "tape"}, {}), InputError);
}

}  // namespace
}  // namespace derail
