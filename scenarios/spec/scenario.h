// A scenario as a value: a job, its faults, and what has to hold. docs/reference.md explains each key.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "derail/supervisor/job/job.h"

namespace derail {

// What is not set matches anything.
struct ExpectedCrash {
  std::string task = "all";
  std::optional<int> attempt;
  int signal = 0;
  std::vector<std::string> stack;  // Innermost first, with gaps.
};

struct ExpectedHang {
  std::string task = "all";
  std::optional<bool> is_culprit;
  std::vector<std::string> stack;
};

struct ExpectedOutput {
  std::string pattern;
  std::string task = "all";
  std::optional<int> attempt;
  bool present = true;
};

struct ExpectedFiles {
  std::vector<std::string> present;
  std::vector<std::string> absent;

  bool empty() const { return present.empty() && absent.empty(); }
};

struct ExpectedValue {
  std::string name;
  std::string task = "all";
  std::optional<int64_t> step;  // By default the last that has it.
  std::optional<std::string> equals;
  std::optional<double> above;
  std::optional<double> below;
};

struct Agreement {
  bool all_values = false;
  std::vector<std::string> values;
  std::vector<std::string> files;  // Each with "{rank}" in it.
  double tolerance = 0;
};

// The path with each rank in place of "{rank}", or else the path alone.
std::vector<std::string> for_each_rank(const std::string& path, const Job& job);

// The outputs with a fixed name, which a job that has finished must have written.
std::vector<std::string> final_outputs(const Job& job);

struct Expectations {
  Outcome outcome = Outcome::completed;
  std::vector<ExpectedCrash> crashes;
  std::map<std::string, std::vector<int>> exit_codes;  // By task or role. One code, or one per attempt.
  std::optional<ExpectedHang> hang;
  std::vector<ExpectedOutput> output;
  ExpectedFiles files;
  ExpectedFiles files_after_fault;

  bool same_as_baseline = false;  // Steps, reported values, and the job's `outputs`.
  double tolerance = 0;
  std::vector<int64_t> resumed_at;  // One step for every resume, or one each.
  std::optional<int64_t> max_lost_steps;
  std::optional<Duration> peers_exit_within;
  std::optional<Duration> recovered_within;

  std::vector<std::string> findings;

  std::vector<std::string> ignore;  // Globs for the keys, files and reported values that are not compared.
  std::optional<int64_t> resumed_at_least;  // For the last resume.
  std::vector<ExpectedValue> values;
  Agreement ranks_agree;
  bool exact_state = false;
};

// A job of its own in the same folder, with the surroundings of the main one.
using Phase = std::vector<Role>;

struct Scenario {
  std::string name;
  Job job;
  Expectations expect;
  std::string replay;  // A scenario file that runs this from any folder. Empty if there is none.

  std::optional<Job> baseline;  // If it differs from `job` in more than its faults.
  std::vector<Phase> setup;
  std::vector<Phase> then;
  std::string skipped_because;
};

}  // namespace derail
