// What the explorer tried, as plain data for the reports.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace derail {

enum class Safety { untried, safe, unsafe };  // Each outranks those before it.

struct Exploration {
  // The points of one kind of fault: `tried`, `identical`, `late` and `untried` add up to all of them.
  struct Tally {
    int64_t tried = 0;
    int64_t identical = 0;  // To a state that was tried.
    int64_t late = 0;       // The job had ended before the fault came.
    int64_t untried = 0;
    int64_t unsafe = 0;

    int64_t points() const { return tried + identical + late + untried; }
  };

  struct Call {
    std::string op;
    std::string path;
    std::string by;
    std::map<std::string, Safety> safety;  // By fault.
  };
  struct Save {
    std::optional<int64_t> after_step;
    std::vector<Call> calls;
  };
  struct Run {
    std::string title;
    std::vector<Save> saves;
  };

  std::map<std::string, Tally> tallies;  // By fault.
  std::vector<Run> runs;
  int64_t trials = 0;
  int slots = 1;
};

}  // namespace derail
