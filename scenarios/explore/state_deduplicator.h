// Finds crash states from which the job is bound to go on as it does from one that has been tried.
#pragma once

#include <deque>

#include "derail/scenarios/explore/trial.h"

namespace derail {

class StateDeduplicator {
 public:
  // derail itself goes by the names and times of the files that match `named_places`.
  explicit StateDeduplicator(const Baseline& baseline, std::vector<Path> named_places = {})
      : baseline_(baseline), named_places_(std::move(named_places)) {}

  // A trial that has been started on the same state, or has finished on one that differs only in what the job
  // never looked at. One that has rejoined another counts only if this one `may_rejoin`.
  const Trial* find(const Trial& trial, bool may_rejoin = false) const;

  // One whose state differs only in files that are no part of a save, and that neither the job nor derail has
  // read. The job may have seen their sizes, so this is only for points that would otherwise get no trial.
  const Trial* find_apart_from_logs(const Trial& trial) const;

  // It stands for its state from now on.
  void note_start(const Trial& trial);

  // Once it has finished.
  void learn_from(const Trial& trial);

  // Valid until it is asked about another trial.
  const CrashListing& listing_of(const Trial& trial) const;

  void forget_all() {
    states_.clear();
    by_names_.clear();
    by_names_of_logs_.clear();
    by_links_.clear();
  }

 private:
  // A fingerprint, and the facts that bear on the judgement.
  using Key = std::tuple<uint64_t, bool, int, DueSave, std::optional<int64_t>, bool>;
  using Ignored = std::set<std::string>;
  // By names alone, by the files whose content does not count, and by the content of the rest.
  using ByNames = std::map<Key, std::map<Ignored, std::map<uint64_t, const Trial*>>>;

  // A trial, and the fingerprint of what it has seen of its state.
  struct View {
    const Trial* trial = nullptr;
    Ignored ignored;
    NamesSeen names;
    uint64_t fingerprint = 0;
  };

  bool is_in_a_named_place(const std::string& path) const;
  uint64_t named_times_of(const Trial& trial) const;
  Key key_of(const Trial& trial, uint64_t fingerprint) const;
  const Trial* find_in(const ByNames& index, const Trial& trial, bool may_rejoin) const;
  void add_to(ByNames& index, const Trial& trial, const Ignored& ignored) const;
  uint64_t fingerprint_in(const View& view, const CrashListing& listing) const;

  const Baseline& baseline_;
  std::vector<Path> named_places_;
  mutable std::pair<const Timeline*, Cut> listed_point_;
  mutable CrashListing listing_;
  mutable std::optional<uint64_t> named_times_;  // A digest of those in the listing.
  std::map<Key, const Trial*> states_;
  ByNames by_names_;
  ByNames by_names_of_logs_;
  std::set<std::string> logs_;                // The files that some trial has seen and not read.
  std::set<std::string> opened_;              // By any trial.
  std::map<Key, std::deque<View>> by_links_;  // By their links alone. Only the latest are kept.
};

// The outputs, the buckets, and the globs of `{newest:GLOB}` and of expected files.
std::vector<Path> places_named_in(const Scenario& scenario, const Workspace& workspace);

}  // namespace derail
