// report.json (docs/formats.md).
#pragma once

#include <memory>

#include "derail/scenarios/runner.h"

namespace derail {

class JsonReport {
 public:
  // Makes the folder, and removes an earlier report so that it cannot be taken for this one.
  // Throws an InputError if nothing can be written there.
  explicit JsonReport(Path folder);
  ~JsonReport();

  // A subfolder that no other scenario of this report has.
  Path folder_for(const std::string& name);

  void add(const ScenarioResult& result);
  void add_skipped(const Scenario& scenario);
  // `work` says what is being split, so that shards of other work are not merged with this one.
  void note_shard(int number, int count, const std::string& work = "");

  // Atomically.
  void write() const;

 private:
  struct Content;

  Path folder_;
  std::unique_ptr<Content> content_;
};

}  // namespace derail
