// What a campaign of random faults has covered, as plain data for the reports.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "derail/core/clock.h"

namespace derail {

struct Campaign {
  // A mean and a maximum, since those of several shards can be put together.
  struct Statistic {
    int64_t count = 0;
    double sum = 0;
    double most = 0;

    void add(double value) {
      most = count++ == 0 || value > most ? value : most;
      sum += value;
    }
  };
  struct Kind {
    std::string family;
    int64_t drawn = 0;
    int64_t fired = 0;
    int64_t during_recovery = 0;  // Of those: after a restart, and before its first step.
    Statistic seconds_to_detect;
    Statistic seconds_to_recover;
    Statistic steps_lost;
  };

  uint64_t seed = 0;
  int64_t runs = 0;
  int64_t failed = 0;
  int64_t inconclusive = 0;  // Neither passed nor failed.
  int64_t resumed = 0;       // Passed, and resumed from a checkpoint on the way.
  int slots = 1;
  std::map<std::string, Kind> kinds;
  std::map<std::string, std::string> left_out;  // Families or kinds, each with the reason.
};

}  // namespace derail
