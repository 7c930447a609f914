// The reference trainer, and through it BackupAndRestore, under faults.
#include <fmt/core.h>

#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

class Trainer : public Sandbox {
 protected:
  Played killed(const std::string& flags, const std::string& fault, int ranks = 2) const {
    return play("exec derail-trainer " + flags, ranks,
                fmt::format(R"(checkpoints: ckpt
restart: group
faults: [{{do: kill, {}}}]
expect: {{same_as_baseline: model.safetensors, files: {{absent: ckpt/backup}}}})",
                            fault));
  }
};

TEST_F(Trainer, LearnsOnAnyNumberOfRanks) {
  for (const int ranks : {1, 3}) {
    const Played played = play("[derail-trainer, --epochs, 12]", ranks);
    const auto steps = played.history().all<StepReported>();
    ASSERT_EQ(steps.size(), 96 * ranks);
    EXPECT_LT(std::stod(steps.back()->values.at(0).second),
              std::stod(steps.front()->values.at(0).second) / 4);
  }
}

TEST_F(Trainer, RepeatsBitForBitAloneAndDependsOnItsSeed) {
  for (const char* name : {"a", "b", "c"}) {
    ASSERT_EQ(run({"derail-trainer", "--model", name, "--seed", *name == 'c' ? "1" : "0"}, folder()).status,
              0);
  }
  EXPECT_EQ(read_file(folder() / "a"), read_file(folder() / "b"));
  EXPECT_NE(read_file(folder() / "a"), read_file(folder() / "c"));
}

TEST_F(Trainer, SurvivesAKillInEveryPhaseOfASave) {
  for (const char* flags : {"--save-every 3", "--save-every 3 --background --keep 1"}) {
    for (const char* point : {"save-begin", "save-writing", "save-written", "save-publish", "saved"}) {
      EXPECT_THAT(killed(flags, fmt::format("target: worker-0, when: {{point: {}, nth: 3}}", point)),
                  Passes())
          << flags << ' ' << point;
    }
    EXPECT_THAT(killed(flags, "target: worker-3, when: {point: save-writing}", 4), Passes());
    EXPECT_THAT(killed(flags, "target: worker-0, when: {point: remove-begin}"), Passes());
  }
}

TEST_F(Trainer, EachPlantedBugIsCaught) {
  for (const auto& [bug, kind] : {std::pair("forget-optimizer", "diverged"),
                                  {"forget-random-state", "diverged"},
                                  {"forget-data-position", "diverged"},
                                  {"never-resume", "lost-progress"},
                                  {"keep-backup", "expectation"}}) {
    EXPECT_THAT(killed(fmt::format("--save-every 3 --bug {}", bug), "target: worker-1, when: {step: 14}"),
                FailsWith(kind))
        << bug;
  }
}

}  // namespace
}  // namespace derail::test
