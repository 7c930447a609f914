#define XXH_INLINE_ALL
#include <xxhash.h>

#include "derail/checkpoint/store.h"

#include <random>

#include "derail/checkpoint/layout.h"
#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class Store : public Sandbox {
 protected:
  Store() {
    state_.add("weights", std::span(weights_), {2, 3});
    state_.add_scalar("count", count_);
    state_.add_streamed("random", random_);
  }

  Path path() const { return folder() / "a/ckpt"; }

  void save(std::initializer_list<int64_t> steps, size_t keep = 2) {
    CheckpointStore store(path(), keep);
    for (const int64_t step : steps) store.save(count_ = step, state_);
  }

  std::vector<float> weights_ = {1, 2, 3, 4, 5, 6};
  int64_t count_ = 0;
  std::mt19937 random_;
  State state_{"model"};
};

TEST_F(Store, RestoresEveryKindOfState) {
  EXPECT_EQ(CheckpointStore(path()).restore(state_), std::nullopt);
  random_.discard(17);
  save({7});
  const auto next = random_();
  weights_.assign(6, 0);
  count_ = 0;
  EXPECT_EQ(CheckpointStore(path()).restore(state_), 7);
  EXPECT_THAT(weights_, ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_EQ(count_, 7);
  EXPECT_EQ(random_(), next);
}

TEST_F(Store, KeepsTheLastFewAndRemovesOnlyItsOwn) {
  write("a/ckpt/notes.txt", "mine");
  write("a/ckpt/.partial-00000003/rank-0.safetensors", "torn");
  save({8, 9, 10, 10, 100000000}, 3);
  EXPECT_THAT(published_steps(path()), ElementsAre(9, 10, 100000000));
  CheckpointStore(path()).remove_all();
  EXPECT_THAT(files_below(path()), ElementsAre(path() / "notes.txt"));
}

TEST_F(Store, NoChangedByteOfAnyFileGoesUnnoticed) {
  State small("model");
  small.add_scalar("count", count_);
  CheckpointStore store(path());
  for (const int64_t step : {1, 2}) store.save(count_ = step, small);
  ::testing::internal::CaptureStderr();
  for (const Path& file : files_below(checkpoint_folder(path(), 2))) {
    const std::string whole = read_file(file);
    for (size_t index = 0; index < whole.size(); ++index) {
      std::string damaged = whole;
      damaged[index] ^= 4;
      write_file(file, damaged);
      EXPECT_EQ(CheckpointStore(path()).restore(small), 1) << file << " byte " << index;
      EXPECT_EQ(count_, 1);
    }
    remove_tree(file);
    EXPECT_EQ(CheckpointStore(path()).restore(small), 1);
    write_file(file, whole);
  }
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              HasSubstr("skipping the damaged checkpoint of step 2"));
  EXPECT_EQ(store.restore(small), 2);
}

TEST_F(Store, ADamagedCheckpointDoesNotPushAnIntactOneOut) {
  save({1, 2});
  write_file(shard_file(checkpoint_folder(path(), 2), 0), "");
  CheckpointStore store(path());
  ASSERT_EQ(store.restore(state_), 1);
  store.save(3, state_);
  EXPECT_THAT(published_steps(path()), ElementsAre(1, 3));
}

TEST_F(Store, DoesNotStartAfreshInSilence) {
  save({1});
  write_file(checkpoint_folder(path(), 1) / "manifest.json", "{");
  EXPECT_THROW(CheckpointStore(path()).restore(state_), DamagedCheckpoint);
}

TEST_F(Store, RefusesAnotherModelsStateAndLeavesBothAlone) {
  save({1});
  State renamed("other");
  EXPECT_THAT([&] { CheckpointStore(path()).restore(renamed); },
              ThrowsMessage<StateMismatch>(HasSubstr("not of 'other'")));
  EXPECT_THROW(CheckpointStore(path(), 1).save(2, renamed), StateMismatch);
  EXPECT_THAT(published_steps(path()), ElementsAre(1));

  State reshaped("model");
  count_ = -1;
  reshaped.add_scalar("count", count_);
  reshaped.add("weights", std::span(weights_), {3, 2});
  EXPECT_THAT([&] { CheckpointStore(path()).restore(reshaped); },
              ThrowsMessage<StateMismatch>(HasSubstr("F32[2, 3] there and F32[3, 2] here")));
  EXPECT_EQ(count_, -1);
}

TEST_F(Store, ABackgroundSaveHoldsTheStateOfItsCall) {
  CheckpointStore store(path());
  for (const int64_t step : {1, 2}) {
    store.save_in_background(count_ = step, state_);
    count_ = 99;
  }
  while (published_steps(path()).size() < 2) store.advance();
  EXPECT_EQ(store.restore(state_), 2);
  EXPECT_EQ(count_, 2);
}

TEST_F(Store, OneRanksFailureIsEveryRanksAndPublishesNothing) {
  const Played played = play("[member, failed-save]", 2);
  EXPECT_THAT(played.output, HasSubstr("[worker-0]: caught: rank 1 could not write its shard"));
  EXPECT_THAT(played.output, HasSubstr("File too large"));
  EXPECT_THAT(played.output, HasSubstr("[worker-0]: published: 1\n"));
}

TEST_F(Store, OpensTheSampleOfVersion1) {
  weights_.assign(6, 0);
  EXPECT_EQ(CheckpointStore(source_folder() / "tests/samples/checkpoint-1").restore(state_), 7);
  EXPECT_THAT(weights_, ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST_F(Store, ThePythonPackageOpensAShard) {
  if (python_with_packages().empty()) GTEST_SKIP() << "no Python with safetensors; ./dev test installs one";
  save({7});
  const Finished python = run({python_with_packages(), "-c",
                               "import sys, safetensors.numpy as s; t = s.load_file(sys.argv[1]); "
                               "print(t['weights'].tolist(), t['count'])",
                               shard_file(checkpoint_folder(path(), 7), 0)},
                              folder());
  EXPECT_EQ(python.text, "[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]] 7\n");
}

TEST_F(Store, TheCommandLineListsAndVerifies) {
  save({1, 2});
  EXPECT_THAT(run({"derail", "checkpoint", "list", path()}, folder()).text,
              HasSubstr("step 2, model model, 1 rank"));
  EXPECT_EQ(run({"derail", "checkpoint", "verify", path()}, folder()).status, 0);
  write_file(shard_file(checkpoint_folder(path(), 2), 0), "short");
  const Finished damaged = run({"derail", "checkpoint", "verify", path()}, folder());
  EXPECT_EQ(damaged.status, 1);
  EXPECT_THAT(damaged.text, HasSubstr("step-00000002  DAMAGED"));
  EXPECT_EQ(run({"derail", "checkpoint", "verify", outside()}, folder()).status, 3);
  EXPECT_EQ(run({"derail", "checkpoint", "verify", "missing"}, folder()).status, 2);
}

TEST(Checksum, OfALargeShardIsPlainXxh3) {
  std::string bytes(size_t{9} << 20, '\0');
  for (size_t index = 0; index < bytes.size(); ++index) bytes[index] = static_cast<char>(index * index >> 7);
  const PrivateFolder folder;
  const Path file = folder.path() / "shard";
  const Digest digest = write_shard(file, {{"bytes", ElementType::u8, {std::ssize(bytes)}, bytes}}, [] {});
  const std::string whole = read_file(file);
  EXPECT_EQ(digest, (Digest{whole.size(), XXH3_64bits(whole.data(), whole.size())}));
  EXPECT_EQ(digest, digest_of_file(file));
}

}  // namespace
}  // namespace derail::test
