// The operations of a timeline at which trials are aimed, and the order in which they are tried.
#pragma once

#include "derail/scenarios/explore/trial.h"

namespace derail {

// One file operation, and its place among those of the same kind on files of the same shape.
struct CrashPoint {
  size_t index = 0;
  std::string kind;   // Alike in every save.
  size_t in_row = 0;  // Its index in a run of consecutive writes to one file.
  size_t row = 1;
  size_t nth = 0;  // Among all of its kind.
  size_t of_kind = 0;
  int save_order = 0;

  bool is_at_an_end() const { return in_row == 0 || in_row + 1 == row; }
};

// In the order in which they are to be tried.
std::vector<CrashPoint> find_crash_points(const Timeline& timeline, const PathNormalizer& normalizer);

// Those with data, made while the job was still training.
std::vector<const Save*> real_saves(const Timeline& timeline);

// How much of a write lands when it is torn. Nothing if it cannot be.
std::optional<uint64_t> half_of(const FileOperation& operation);

// Orders trials round-robin by kind.
class TrialList {
 public:
  explicit TrialList(const Timeline& timeline) : timeline_(timeline) {}

  Trial& add(FaultFamily family, const Cut& cut, const std::string& kind) {
    return trials_.emplace_back(
        Trial{.family = family,
              .timeline = &timeline_,
              .cut = cut,
              .priority = trials_of_kind_[name_of(family) + kind]++,
              .shape = interned(name_of(family) + (timeline_.attempt > 0 ? " resumed " : " ") + kind)});
  }

  // Building a state takes a pass through the journal, so in a long one only the first points get theirs.
  bool can_afford_state(bool is_between_saves) {
    return (replayed_[is_between_saves] += timeline_.journal.operations.size()) <= most_operations_replayed;
  }

  std::deque<Trial> take() { return std::move(trials_); }

 private:
  static constexpr size_t most_operations_replayed = 10'000'000;

  const Timeline& timeline_;
  std::map<std::string, int> trials_of_kind_;
  std::map<bool, size_t> replayed_;
  std::deque<Trial> trials_;
};

}  // namespace derail
