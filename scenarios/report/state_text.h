// A finding's lost state in words, for the terminal, the page and the JUnit file.
#pragma once

#include "derail/scenarios/verdict/finding.h"

namespace derail {

// One part, on all the ranks on which it is alike.
struct StateRow {
  std::string name;
  std::string kind;
  std::string ranks;   // Empty if the job has one.
  std::string status;  // "saved, but never restored", "equal".
  std::string source;  // "made at train.py:88".
};

std::vector<StateRow> lost_rows(const StateDiagnosis& state);
std::vector<StateRow> other_rows(const StateDiagnosis& state);

// What follows the rows, each with its label: the proof, the samples, the next save and the notes.
std::vector<std::pair<std::string, std::string>> state_remarks(const StateDiagnosis& state);

}  // namespace derail
