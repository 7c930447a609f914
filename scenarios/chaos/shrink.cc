#include "derail/scenarios/chaos/shrink.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/scenarios/explore/slots.h"
#include "derail/scenarios/file/writer.h"
#include "derail/supervisor/interruption.h"

namespace derail {
namespace {

constexpr int tries_for_each = 2;
constexpr int replays = 5;
constexpr int replays_needed = 2;  // A job that fails now and then by itself may do so in one.

class Shrinker {
 public:
  Shrinker(const Defeat& defeat, Testbed& testbed, const Subject& subject, Path folder)
      : testbed_(testbed),
        subject_(subject),
        folder_(std::move(folder)),
        best_(defeat.schedule),
        finding_(defeat.bout.findings.at(0)) {
    Schedule fired;
    for (size_t index = 0; index < best_.size(); ++index) {
      if (defeat.bout.tolls.at(index).has_fired) fired.push_back(best_[index]);
    }
    if (fired.size() < best_.size()) try_out(fired);
  }

  // A fault that is out may let an earlier one go too, so it takes passes until nothing changes.
  void take_faults_out() {
    for (size_t before = SIZE_MAX; best_.size() < std::exchange(before, best_.size());) {
      for (size_t index = best_.size(); index-- > 0 && best_.size() > 2;) {
        if (try_out({best_[index]})) break;
      }
      for (size_t index = best_.size(); index-- > 0;) {
        Schedule fewer = best_;
        fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(index));
        try_out(fewer);
      }
    }
  }

  // A step and a kill say least, and depend least on timing.
  void simplify() {
    for (size_t index = 0; index < best_.size(); ++index) {
      const Fault& fault = best_[index].fault;
      if (!best_[index].ends_attempt || (fault.kind == "kill" && fault.when.delay == Duration::zero()))
        continue;
      Schedule plainer = best_;
      plainer[index].fault = {"kill", fault.target, fault.when};
      plainer[index].fault.when.delay = {};
      try_out(plainer);
    }
  }

  int count_replays() {
    int hits = 0;
    for (int count = 0; count < replays; ++count) hits += fails(best_) ? 1 : 0;
    return hits;
  }

  const Schedule& best() const { return best_; }
  const Finding& finding() const { return finding_; }

 private:
  bool fails(const Schedule& schedule) {
    if (was_interrupted()) return false;
    const Path place = folder_.native() + ".try";
    const Bout bout = run_bout_alone(testbed_, subject_, schedule, place);
    const bool has_failed = bout.fails_with(finding_.kind);
    if (has_failed) {
      finding_ = *std::find_if(bout.findings.begin(), bout.findings.end(),
                               [&](const Finding& one) { return one.kind == finding_.kind; });
      remove_results(folder_);
      std::error_code ignored;
      std::filesystem::rename(place, folder_, ignored);
    }
    remove_results(place);
    return has_failed;
  }

  bool try_out(const Schedule& schedule) {
    for (int count = 0; count < tries_for_each; ++count) {
      if (!fails(schedule)) continue;
      best_ = schedule;
      return true;
    }
    return false;
  }

  Testbed& testbed_;
  const Subject& subject_;
  Path folder_;
  Schedule best_;
  Finding finding_;
};

}  // namespace

Bout run_bout_alone(Testbed& testbed, const Subject& subject, const Schedule& schedule, const Path& folder) {
  Bout bout = decode_bout("");
  Slots slots(testbed.workspace(), 1);
  slots.start(
      [&] { return encode(run_bout(testbed, subject, scenario_with(subject.scenario, schedule), folder)); },
      [&](const std::string& answer) { bout = decode_bout(answer); });
  slots.wait();
  return bout;
}

Finding shrink(const Defeat& defeat, Testbed& testbed, const Subject& subject, const Path& folder) {
  Shrinker shrinker(defeat, testbed, subject, folder);
  shrinker.take_faults_out();
  shrinker.simplify();
  const int hits = shrinker.count_replays();

  Scenario replay = scenario_with(subject.scenario, shrinker.best());
  std::vector<std::string> faults;
  faults.reserve(replay.job.faults.size());
  for (const Fault& fault : replay.job.faults) faults.push_back(describe(fault));
  Finding finding = shrinker.finding();
  replay.name += "-" + finding.kind;
  if (hits < replays_needed) {
    finding.message = fmt::format("run {} failed with {}, and its replays did not: {}", defeat.number,
                                  finding.kind, finding.message);
    finding.kind = "not-confirmed";
    finding.severity = Severity::inconclusive;
  }
  finding.shrinking = {defeat.number, defeat.alike, std::ssize(defeat.schedule), faults, replays, hits};
  std::filesystem::create_directories(folder);
  write_file(finding.replay = folder / "replay.yaml", write_scenario(replay, printable(finding.message)));
  return finding;
}

}  // namespace derail
