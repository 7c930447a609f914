#include "derail/scenarios/explore/confirm.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/scenarios/explore/slots.h"
#include "derail/scenarios/file/writer.h"
#include "derail/supervisor/interruption.h"

namespace derail {
namespace {

// A job that fails now and then by itself may do so in one replay too, but hardly in two.
constexpr int replays_needed = 2;
constexpr int most_replays = 4;
constexpr size_t most_examples = 4;

struct Proof {
  const Trial* trial = nullptr;
  Path folder;
  std::string source;
};

std::optional<Proof> prove(const Trial& trial, const Subject& subject, Testbed& testbed, const Path& folder,
                           int side_by_side) {
  const Scenario replay = replay_of(subject, trial);
  // A slot's mount could be the cause of a failure, so the first to cross one ends this.
  bool uses_slots = side_by_side > 1 && !trial.result.has_crossed_mounts;
  std::optional<Proof> proof;
  int hits = 0;
  int count = 0;
  const auto note = [&](const Path& place, bool was_in_a_slot, const TrialResult& result) {
    if (was_in_a_slot && result.has_crossed_mounts) {
      uses_slots = false;
    } else if (std::any_of(result.findings.begin(), result.findings.end(), [&](const Finding& finding) {
                 return finding.kind == trial.result.error()->kind && finding.severity == Severity::error;
               })) {
      ++hits;
      proof = {&trial, place, result.source};
    }
  };
  // If the first two both miss, this is no example to hand out.
  while (hits < replays_needed && count < (hits > 0 ? most_replays : replays_needed) && !was_interrupted()) {
    const bool is_pair = uses_slots;
    Slots slots(testbed.workspace(), is_pair ? 2 : 1);
    while (slots.has_room()) {
      const Path place = folder / fmt::format("replay-{}", count++);
      remove_results(place);
      slots.start([&] { return encode(run_replay(testbed, subject, replay, place)); },
                  [&, place](const std::string& answer) { note(place, is_pair, decode_result(answer)); });
    }
    while (!slots.is_idle() && !was_interrupted()) slots.wait();
    if (is_pair && !uses_slots) count = hits = 0;
  }
  return hits >= replays_needed ? proof : std::nullopt;
}

Finding finding_for(const Bug& bug, const Proof& proof, bool is_confirmed) {
  const Trial& trial = *proof.trial;
  Finding::Origin origin{name_of(bug.family), std::ssize(bug.trials),        bug.diagnosis(),
                         describe(trial),     trial.result.error()->message, proof.source,
                         bug.usual_fix()};
  if (trial.is_at_a_call()) {
    const FileCall& call = trial.timeline->operation_of(trial.cut).call;
    origin.rank = call.rank();
    origin.operation = describe(call);
  } else if (trial.timeline == nullptr) {
    origin.moment = trial.journal_title.empty() ? "without any fault" : trial.journal_title;
  }
  if (!is_confirmed)
    origin.diagnosis = fmt::format("a trial failed with {}, and its replays did not", bug.kind);
  const std::string message =
      fmt::format("{} ({}). {}{}: {}", origin.diagnosis, counted(origin.crash_points, "crash point"),
                  origin.moment, origin.source.empty() ? "" : ", in " + origin.source, origin.symptom);
  return {is_confirmed ? bug.kind : "not-confirmed", is_confirmed ? Severity::error : Severity::inconclusive,
          message, false, std::move(origin)};
}

}  // namespace

std::vector<Finding> confirm(const std::vector<Bug>& bugs, const Subject& subject, Testbed& testbed,
                             const Path& folder, int side_by_side) {
  std::vector<Finding> findings;
  for (const Bug& bug : bugs) {
    std::optional<Proof> proof;
    const size_t examples = std::min(bug.trials.size(), most_examples);
    for (size_t index = 0; index < examples && !proof; ++index) {
      // The best ones, and then others that are unlike them.
      const size_t chosen = index < 2 ? index : (bug.trials.size() - 1) * index / (examples - 1);
      proof = prove(*bug.trials[chosen], subject, testbed, folder / "trials", side_by_side);
    }
    const Trial& first = *bug.trials[0];
    const Proof shown =
        proof.value_or(Proof{&first, first.twin != nullptr ? first.twin->folder : first.folder});
    Finding& finding = findings.emplace_back(finding_for(bug, shown, proof.has_value()));

    const Path home = folder / fmt::format("finding-{}", findings.size());
    std::error_code ignored;
    std::filesystem::rename(shown.folder, home, ignored);
    std::filesystem::create_directories(home);
    Scenario replay = replay_of(subject, *shown.trial);
    replay.name = fmt::format("{}-{}", replay.name, bug.kind);
    write_file(finding.replay = home / "replay.yaml", write_scenario(replay, printable(finding.message)));
  }
  return findings;
}

}  // namespace derail
