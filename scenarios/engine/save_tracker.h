// Follows a resumed attempt's calls on its checkpoints: what it has saved, and what is left of the crash
// state.
#pragma once

#include "derail/scenarios/analysis/path_normalizer.h"
#include "derail/scenarios/analysis/save_layout.h"

namespace derail {

using FileDigests =
    std::map<std::string, uint64_t>;  // By name, as FileCalled spells it. Folders and links too.

// A save's files, each by a glob that holds in every run and a digest.
using SaveDigests = std::set<std::pair<std::string, uint64_t>>;

// The shapes of the files whose bytes differ between two runs without faults.
std::set<std::string> find_varying_files(const History& first, const History& second,
                                         const PathNormalizer& normalizer);

class SaveTracker {
 public:
  struct Rules {
    const SaveLayout& layout;
    const PathNormalizer& normalizer;
    const std::set<std::string>& varying;  // Their bytes do not count.
  };

  struct File {
    uint64_t digest = 0;
    bool is_folder = false;
    bool is_known = false;   // It has been begun in this attempt, and all its bytes repeat.
    bool is_opaque = false;  // Its bytes vary, or were written where they are not followed.
    bool is_link = false;
  };

  static constexpr uint64_t folder = 0;  // In place of a digest.

  SaveTracker(FileDigests crash_state, const Rules& rules)
      : rules_(rules), untouched_(std::move(crash_state)) {}

  void follow(const FileCalled& call);

  const FileDigests& untouched() const { return untouched_; }
  bool has_saved(const SaveDigests& save) const;
  SaveDigests saved() const;
  std::map<std::string, File> written_beside_saves() const;
  bool are_all_bytes_known() const;
  // Whether the digests stand for all bytes of the written files that have one of these shapes.
  bool has_digests_of(const std::set<std::string>& shapes) const;

  size_t entry_count() const { return untouched_.size() + written_.size(); }
  std::multiset<std::string> entries() const;  // The globs of all that is there now.

 private:
  bool is_of_a_save(const std::string& name, const File& file) const;
  void put(const std::string& name, File file);
  File take(const std::string& name);
  void move(const FileCalled& call);

  Rules rules_;
  FileDigests untouched_;
  std::map<std::string, File> written_;
  std::map<SaveDigests::value_type, int> saved_;  // How many of the written files each stands for.
};

}  // namespace derail
