// What the experiments say beyond the baseline's scenario, in words for the user.
#pragma once

#include "derail/scenarios/engine/trial.h"
#include "derail/scenarios/job_profile.h"
#include "derail/scenarios/learn/file_roles.h"
#include "derail/scenarios/learn/step_counter.h"

namespace derail {

struct Lessons {
  std::vector<std::string> resume_flags;
  std::optional<StepCounter> counter;
  std::optional<FileRoles> roles;  // Unless the user has named the outputs.
  bool has_state = false;          // More than step numbers are compared.
  bool has_saves = false;
  bool is_regular = true;
  std::string unnamed_place;               // As in SavePlaces.
  std::vector<std::string> files_read;     // By the resume.
  std::vector<std::string> files_written;  // By the first run.
};

JobProfile describe_lessons(const Scenario& given, const Baseline& baseline, const Lessons& lessons);

// What differs between the clean runs, and what there is nothing to check with.
void judge_lessons(const Scenario& given, const Baseline& baseline, const Timeline& clean_run,
                   const Lessons& lessons, Judgement& judgement);

}  // namespace derail
