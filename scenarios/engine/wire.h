// Judgements as the JSON that derail's own processes send each other. Include this from sources only.
#pragma once

#include "derail/core/json.h"
#include "derail/scenarios/verdict/finding.h"

namespace derail {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, kind, severity, message, expected, reason, subjects)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Judgement, findings, confirmed)

}  // namespace derail
