// One server's rows of the dense and the sparse table, and their files.
#pragma once

#include "derail/core/files.h"
#include "options.h"

namespace parameter_server {

class Shard {
 public:
  Shard(int index, int servers) : index_(index), servers_(servers) {}

  float weight(int64_t key) const;
  void apply(const Values& gradients, int64_t step);

  // `part` is "whole", "dense", "table" (the sparse one), "cache" (its hottest rows) or "patch" (the rows
  // that have changed after `since_step`).
  void save(const derail::Path& folder, const std::string& part, int64_t since_step) const;

  // On top of what it has. The files may be from any number of servers.
  void load(const derail::Path& folder);

 private:
  struct Row {
    float weight = 0;
    int64_t hits = 0;
    int64_t last_step = 0;
  };

  int index_;
  int servers_;
  std::map<int64_t, Row> rows_;
};

}  // namespace parameter_server
