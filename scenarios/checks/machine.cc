#include "derail/scenarios/checks/machine.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace derail {
namespace {

constexpr const char* excuse = "a disk seems to be really full, so the job's failure may not be its own: ";

bool tells_of_a_full_disk(const std::string& text) {
  return text.find(std::strerror(ENOSPC)) != std::string::npos ||
         text.find(std::strerror(EDQUOT)) != std::string::npos;
}

std::optional<std::string> sign_of_a_full_disk(const History& history) {
  for (const auto limitation : history.all<Limitation>()) {
    if (tells_of_a_full_disk(limitation->text)) return limitation->text;
  }
  for (const auto fault : history.all<FaultFired>()) {
    if (fault->effect == Effect::refusal) return std::nullopt;  // Then the job's words may be derail's doing.
  }
  for (const auto exit : history.all<TaskExited>()) {
    const auto line = std::find_if(exit->last_lines.begin(), exit->last_lines.end(), tells_of_a_full_disk);
    if (!exit->status.succeeded() && line != exit->last_lines.end()) return *line;
  }
  return std::nullopt;
}

}  // namespace

void excuse_a_full_disk(const History& history, Judgement& judgement) {
  const auto sign = judgement.verdict() == Verdict::fail ? sign_of_a_full_disk(history) : std::nullopt;
  if (!sign) return;
  for (Finding& finding : judgement.findings)
    finding.severity = std::min(finding.severity, Severity::inconclusive);
  judgement.findings.insert(judgement.findings.begin(),
                            {"not-checked", Severity::inconclusive, excuse + *sign});
}

bool is_of_a_full_disk(const Finding& finding) { return finding.message.starts_with(excuse); }

}  // namespace derail
