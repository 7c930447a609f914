// Compares a run's outputs with those of the baseline, each as far as its scope says.
#pragma once

#include "derail/checkpoint/compare/compare.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

// The outputs, the state and the records.
std::vector<std::string> compared_paths(const Job& job);

// Whether the file, named as in a call, is a part of the state or of an output.
bool is_compared(const std::string& name, const Job& job);

// Takes a snapshot of those, and of the files whose values count as theirs.
Path keep_outputs(Workspace& workspace, const Job& job);

// Where an output is in one of the workspace's snapshots.
Path output_in(const Workspace& workspace, const Path& snapshot, const std::string& path);

// Whether the last attempt has neither made a step nor written to a checkpoint.
bool has_ended_idle(const History& history);

// Without the snapshot of the `actual` run, it is the one that has just ended. If its last attempt
// `was_idle`, an output that is a record too may lack its running metrics.
std::vector<Compared> compare_outputs(const Workspace& workspace, const Job& job, const CompareRules& rules,
                                      const Path& expected, const Path& actual = {}, bool was_idle = false);

// The least tolerance that the weights in `paths` meet. Where there are no arrays, lists of numbers stand for
// them, and else single numbers. The others may be times.
double spread_of_outputs(const Workspace& workspace, const std::vector<std::string>& paths,
                         const CompareRules& rules, const Path& expected, const Path& actual = {});

}  // namespace derail
