// Whether an attempt that lives on after its replacement has put an older save in the place of a newer one.
//
// Both go on from the same save, so the old one's Nth version of a file is older than the new one's later
// ones.
#include <fmt/core.h>

#include <map>

#include "derail/scenarios/checks/check.h"

namespace derail::checks {
namespace {

// The path that the call gives new content, or takes away.
const std::string& target_of(const FileCalled& call) {
  return call.destination.empty() ? call.path : call.destination;
}

bool makes_a_version(const FileCalled& call) {
  return call.op == FileOp::create || call.op == FileOp::rename || call.op == FileOp::link ||
         (call.op == FileOp::truncate && call.is_at_open);
}

// Nothing if that attempt has done no harm.
std::optional<std::string> find_stale_save(const Evidence& evidence, int old_attempt, Duration since) {
  struct Versions {
    int of_new = 0;
    int of_old = 0;
    bool is_the_new_ones = false;
  };
  std::map<std::string, Versions> files;
  const SaveLayout& layout = *evidence.analysis.layout;
  for (const Event& event : evidence.history.events) {
    const auto* stale = std::get_if<StaleCall>(&event.data);
    const auto* call = stale != nullptr ? &stale->call : std::get_if<FileCalled>(&event.data);
    if (call == nullptr || event.time < since || (!makes_a_version(*call) && call->op != FileOp::remove))
      continue;
    Versions& file = files[target_of(*call)];
    const bool is_old = stale != nullptr && stale->attempt == old_attempt;
    if (is_old && file.is_the_new_ones && file.of_old + 1 < file.of_new &&
        layout.members.contains(layout.key_of(target_of(*call))))
      return fmt::format("{} {} when the new one had saved it {} times",
                         call->op == FileOp::remove ? "removed" : "replaced", target_of(*call), file.of_new);
    file.of_old += is_old && makes_a_version(*call) ? 1 : 0;
    file.of_new += stale == nullptr && makes_a_version(*call) ? 1 : 0;
    file.is_the_new_ones = stale == nullptr && makes_a_version(*call);
    if (call->op == FileOp::rename) files[call->path].is_the_new_ones = false;
  }
  return std::nullopt;
}

}  // namespace

void stale_saves(const Evidence& evidence, Judgement& judgement) {
  std::map<int, Duration> replaced;
  for (const AttemptRecord& ending : evidence.exits.all()) {
    if (ending.was_overlapped() && ending.replaced) replaced[ending.who.number] = ending.replaced->time;
  }
  for (const auto& [attempt, time] : replaced) {
    if (const auto harm = find_stale_save(evidence, attempt, time))
      return judgement.fail(
          FindingKind::lost_progress,
          fmt::format("the old attempt {}, so a later resume would go back to an older state", *harm));
  }
  if (replaced.empty()) return;
  evidence.analysis.layout->members.empty()
      ? judgement.doubt(FindingKind::not_checked,
                        "no save was seen, so what the old attempt did to the saves was not checked; name "
                        "the `checkpoints`")
      : judgement.confirm("the old attempt put no older save in the place of a newer one");
}

}  // namespace derail::checks
