#include "derail/scenarios/verdict/finding.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "derail/core/text.h"

namespace derail {

void Judgement::sort() {
  std::stable_sort(findings.begin(), findings.end(),
                   [](const Finding& left, const Finding& right) { return left.severity > right.severity; });
}

Verdict Judgement::verdict() const {
  Severity worst = Severity::warning;
  for (const Finding& finding : findings) worst = std::max(worst, finding.severity);
  if (worst == Severity::error) return Verdict::fail;
  return worst == Severity::inconclusive ? Verdict::inconclusive : Verdict::pass;
}

const std::vector<std::string>& finding_kinds() {
#define DERAIL_NAME(name) #name,
  static const std::vector<std::string> kinds = [] {
    std::vector<std::string> names = {DERAIL_FINDING_KINDS(DERAIL_NAME)};
    for (std::string& name : names) std::replace(name.begin(), name.end(), '_', '-');
    return names;
  }();
  return kinds;
}

const std::string& name_of(FindingKind kind) { return finding_kinds().at(static_cast<size_t>(kind)); }

FindingKind finding_kind_named(std::string_view name) {
  const auto found = std::ranges::find(finding_kinds(), name);
  return found != finding_kinds().end() ? static_cast<FindingKind>(found - finding_kinds().begin())
                                        : FindingKind::not_checked;
}

bool Judgement::fails_with(FindingKind kind) const {
  return std::ranges::any_of(
      findings, [&](const Finding& one) { return one.kind == kind && one.severity == Severity::error; });
}

const char* name_of(Reason reason) {
  constexpr std::array names = {"other",          "full-disk",    "protected-file",    "unproven-resume",
                                "over-the-limit", "started-over", "no-record",         "hidden-by-noise",
                                "inexact-state",  "skipped-work", "lost-with-the-pod", "thin-shard"};
  return names.at(static_cast<size_t>(reason));
}

const char* name_of(Severity severity) {
  if (severity == Severity::error) return "error";
  return severity == Severity::inconclusive ? "inconclusive" : "warning";
}

const char* name_of(Verdict verdict) {
  if (verdict == Verdict::fail) return "fail";
  return verdict == Verdict::inconclusive ? "inconclusive" : "pass";
}

Verdict verdict_named(std::string_view name) {
  return name == "pass" ? Verdict::pass : name == "fail" ? Verdict::fail : Verdict::inconclusive;
}

std::string describe_loss(const StateDiagnosis& state) {
  std::set<std::string> names;
  for (const StateDiagnosis::Part& part : state.lost) names.insert(part.seen.name);
  return names.empty() ? "" : "the resume loses " + counted(std::ssize(names), "thing");
}

std::string fix_for(const StateDiagnosis& state) {
  std::vector<std::string> fixes;
  for (const StateDiagnosis::Part& part : state.lost) {
    if (std::ranges::count(fixes, part.seen.fix) == 0) fixes.push_back(part.seen.fix);
  }
  return join(fixes, "; ");
}

std::string headline_of(const Finding& finding) {
  const std::string loss = finding.state ? describe_loss(*finding.state) : "";
  if (!finding.origin)
    return fmt::format("{}: {}{}", name_of(finding.kind), loss.empty() ? "" : loss + ", and ",
                       finding.message);
  return fmt::format("{}: {} ({})", name_of(finding.kind), finding.origin->diagnosis,
                     counted(finding.origin->crash_points, "crash point"));
}

std::string message_of(const Finding::Origin& origin) {
  return fmt::format("{} ({}). {}{}: {}", origin.diagnosis, counted(origin.crash_points, "crash point"),
                     origin.moment, origin.source.empty() ? "" : ", in " + origin.source, origin.symptom);
}

}  // namespace derail
