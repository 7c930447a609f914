#include "derail/core/glob.h"

#include <gtest/gtest.h>

namespace derail {
namespace {

TEST(Globs, MatchTheirOwnSpelling) {
  EXPECT_TRUE(glob_matches("case[n=1]", "case[n=1]"));
  EXPECT_TRUE(glob_matches("rank-[0-3]", "rank-2"));
  EXPECT_FALSE(glob_matches("rank-[0-3]", "rank-4"));
  EXPECT_TRUE(glob_covers("run[1]", "run[1]/state"));
}

TEST(Globs, CoverWhatLiesBelowAMatch) {
  EXPECT_TRUE(glob_covers("./ckpt/", "ckpt/step-1/state"));
  EXPECT_FALSE(glob_covers("ckpt", "ckpt-old/state"));
  EXPECT_TRUE(glob_covers("*.pt", "ckpt/model.pt"));
  EXPECT_TRUE(glob_covers("ckpt/**/state", "ckpt/state"));
  EXPECT_TRUE(glob_covers("", "anything"));
}

TEST(Globs, OnADiskMatchNameByName) {
  EXPECT_TRUE(is_within_match("out/step-1/state", "out/step-*"));
  EXPECT_FALSE(is_within_match("out/deep/step-1", "*/step-*"));
  EXPECT_TRUE(leads_to_match("out", "out/step-*"));
  EXPECT_FALSE(leads_to_match("logs", "out/step-*"));
}

}  // namespace
}  // namespace derail
