// Globs for a job's files that hold in every run, although its temporary files have random names.
#pragma once

#include <set>

#include "derail/checkpoint/storage/journal.h"

namespace derail {

class PathNormalizer {
 public:
  PathNormalizer() = default;
  PathNormalizer(const Journal& first, const Journal& second);  // Of two clean runs.

  // For a call with two paths, that of its destination.
  std::string glob_of(const FileCall& call) const { return glob_of(call, false); }

  // The same without its numbers, so that the files of all saves and ranks have one shape.
  std::string shape_of(const FileCall& call) const;

 private:
  std::string glob_of(const FileCall& call, bool keeps_new_numbers) const;
  std::string glob_of_part(const std::string& part) const;

  bool has_a_timestamp(const std::string& part) const;

  std::set<std::string> stamps_;    // Digits of the dates and times at which the runs took place.
  std::set<std::string> varying_;   // The shapes of parts that only one of the runs has.
  std::set<std::string> numbered_;  // The shapes of those that both have.
  std::set<std::string> parts_;     // Between slashes, in both runs.
  std::set<std::string> words_;     // Between dots and dashes too.
};

}  // namespace derail
