// What derail has learned of a job by experiment, as plain data for the reports.
#pragma once

#include <string>
#include <vector>

namespace derail {

struct JobProfile {
  struct Fact {
    std::string topic;  // "saves", "steps", "state", "products", "records", "ignored" or "resume".
    std::string text;
    std::string evidence;
  };

  std::vector<Fact> facts;
};

}  // namespace derail
