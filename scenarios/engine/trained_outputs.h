// Tells which outputs can stand in for the training state in the checkpoints. A vocabulary, a file of
// settings or a marker is the same whatever the weights are.
#pragma once

#include "derail/checkpoint/compare/compare.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

// Sets `lacks_training_state` by the baseline's files, which are in the snapshot `expected`. It reads them
// all.
void mark_outputs_without_state(const Workspace& workspace, const CompareRules& rules, const Path& expected,
                                std::vector<Compared>& outputs);

}  // namespace derail
