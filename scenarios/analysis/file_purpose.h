// What one file under the checkpoints is to the job, going by its file calls.
#pragma once

#include "derail/scenarios/analysis/run_analysis.h"

namespace derail {

enum class FilePurpose {
  save,
  temporary,  // The job would have renamed or removed it.
  other,      // It stays, and a resume was seen to do without it.
  unknown,
};

// Without a clean run this is often unknown: a file that is renamed into place and one that is renamed to a
// backup make the same calls, and only the steps between them tell which it is.
FilePurpose purpose_of(const std::string& path, const RunAnalysis& analysis, const Runs& runs);

}  // namespace derail
