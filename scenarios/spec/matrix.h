// One file as several scenarios: a variant for each combination of the values under `matrix`.
#pragma once

#include "derail/scenarios/spec/field.h"

namespace derail {

struct Variant {
  std::string label;  // "[optimizer=adam,ranks=2]". Empty if there is no matrix.
  std::string skipped_because;
  std::shared_ptr<const Node> document;  // With the values filled in, and without `matrix` and `skip`.
};

std::vector<Variant> expand_matrix(const Path& file, const std::shared_ptr<const Node>& document);

}  // namespace derail
