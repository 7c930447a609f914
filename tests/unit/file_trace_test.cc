#include "derail/scenarios/analysis/file_trace.h"

#include <gtest/gtest.h>

namespace derail::test {
namespace {

using Action = TracedCall::Action;

class FileTracing : public ::testing::Test {
 protected:
  void restart() { history_.events.push_back({{}, Restarted{}}); }

  void call(FileOp op, const std::string& path, const std::string& destination = "") {
    FileCalled called;
    called.is_at_open = op == FileOp::truncate;
    called.op = op;
    called.path = path;
    called.destination = destination;
    history_.events.push_back({{}, called});
  }

  void publish(const std::string& path) {
    call(FileOp::create, path + ".lock");
    call(FileOp::rename, path + ".lock", path);
  }

  Action last_action() const { return trace_files(history_, StepIndex(history_), {}).calls.back().action; }

 private:
  History history_;
};

TEST_F(FileTracing, AFolderOfPartsThatWerePublishedOneByOneIsItselfPublished) {
  publish("tmp/part-0/index");
  publish("tmp/part-1/index");
  call(FileOp::rename, "tmp", "save");
  EXPECT_EQ(last_action(), Action::publish);
}

TEST_F(FileTracing, ADraftThatAnEarlierAttemptMadeIsBegunAgainAndNotReopened) {
  call(FileOp::create, "draft");
  call(FileOp::truncate, "draft");
  EXPECT_EQ(last_action(), Action::write);
  call(FileOp::create, "draft");
  restart();
  call(FileOp::truncate, "draft");
  EXPECT_EQ(last_action(), Action::begin);
}

TEST_F(FileTracing, AFolderWhoseSuccessorIsReadyIsRetired) {
  call(FileOp::create, "tmp/weights");
  call(FileOp::rename, "tmp", "save");
  call(FileOp::create, "tmp/weights");
  call(FileOp::rename, "save", "old");
  EXPECT_EQ(last_action(), Action::retire);
}

}  // namespace
}  // namespace derail::test
