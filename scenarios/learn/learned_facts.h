// What the experiments say beyond the baseline's scenario, in words for the user.
#pragma once

#include "derail/scenarios/engine/trial.h"
#include "derail/scenarios/learn/file_roles.h"
#include "derail/scenarios/learn/step_counter.h"
#include "derail/scenarios/result/job_profile.h"

namespace derail {

struct LearnedFacts {
  std::vector<std::string> resume_flags;
  std::optional<StepCounter> counter;
  std::optional<FileRoles> roles;  // Unless the user has named the outputs.
  bool has_state = false;          // More than step numbers are compared.
  bool has_saves = false;
  bool is_regular = true;
  std::string unnamed_place;               // As in SavePlaces.
  std::vector<std::string> files_read;     // By the resume.
  std::vector<std::string> files_written;  // By the first run.
  std::string read_across_ranks;
  std::string local_copy;  // The resume read this file, and not the object of its size.
};

JobProfile describe_learned_facts(const Scenario& given, const Baseline& baseline,
                                  const LearnedFacts& learned);

// What differs between the clean runs, and what there is nothing to check with.
void judge_learned_facts(const Scenario& given, const Baseline& baseline, const Timeline& clean_run,
                         const LearnedFacts& learned, Judgement& judgement);

}  // namespace derail
