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

}  // namespace

void stale_saves(const Evidence& evidence, Judgement& judgement) {
  struct Versions {
    int of_new = 0;
    int of_old = 0;
    bool is_the_new_ones = false;
  };
  std::map<std::string, Versions> files;
  const SaveLayout& layout = *evidence.analysis.layout;
  bool has_overlapped = false;
  for (const Event& event : evidence.history.events) {
    if (std::holds_alternative<Restarted>(event.data)) files.clear();
    const auto* stale = std::get_if<StaleCall>(&event.data);
    const auto* call = stale != nullptr ? &stale->call : std::get_if<FileCalled>(&event.data);
    if (call == nullptr) continue;
    has_overlapped = has_overlapped || stale != nullptr;
    Versions& file = files[target_of(*call)];
    const bool is_restored = layout.members.contains(layout.key_of(target_of(*call)));
    if (stale != nullptr && (makes_a_version(*call) || call->op == FileOp::remove) && is_restored &&
        file.is_the_new_ones && file.of_old + 1 < file.of_new) {
      return judgement.fail(
          FindingKind::lost_progress,
          fmt::format("the old attempt {} {} when the new one had saved it {} times, so a later resume would "
                      "go back to an older state",
                      call->op == FileOp::remove ? "removed" : "replaced", target_of(*call), file.of_new));
    }
    if (makes_a_version(*call)) ++(stale != nullptr ? file.of_old : file.of_new);
    if (makes_a_version(*call) || call->op == FileOp::remove)
      file.is_the_new_ones = stale == nullptr && call->op != FileOp::remove;
    if (call->op == FileOp::rename) files[call->path].is_the_new_ones = false;
  }
  if (has_overlapped) judgement.confirm("the old attempt put no older save in the place of a newer one");
}

}  // namespace derail::checks
