// Whether an attempt that lives on after its replacement has put an older save in the place of a newer one.
//
// Both go on from the same save, so the old one's Nth version of a file is older than the new one's later
// ones.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "derail/core/paths.h"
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

// With numbered saves nothing is replaced, but the old attempt's rotation may take the new one's last.
std::optional<std::string> find_stale_removal(const Evidence& evidence, int old_attempt) {
  const std::vector<Event>& events = evidence.history.events;
  const SaveLayout& layout = *evidence.analysis.layout;
  std::map<std::string, std::set<std::string>> made;  // By the old attempt, and by shape.
  for (size_t index = 0; index < events.size(); ++index) {
    const auto* stale = std::get_if<StaleCall>(&events[index].data);
    if (stale == nullptr || stale->attempt != old_attempt) continue;
    const FileCalled& call = stale->call;
    if (makes_a_version(call)) made[PathShape(target_of(call)).shape].insert(target_of(call));
    if (call.op != FileOp::remove && call.op != FileOp::rename) continue;
    const ObservedSave* newest = nullptr;
    size_t count = 0;
    for (const ObservedSave& save : evidence.analysis.saves.all) {
      if (save.attempt <= old_attempt || save.events.back() > index || !is_whole(save, layout)) continue;
      newest = &save;
      ++count;
    }
    if (newest == nullptr || !is_within(newest->file, call.path)) continue;
    size_t own = 0;
    bool has_made_it_too = false;
    for (const auto& [shape, paths] : made) {
      own = std::max(own, paths.size());
      has_made_it_too = has_made_it_too || std::ranges::any_of(paths, [&](const auto& path) {
                          return is_within(newest->file, path);
                        });
    }
    if (own < count && !has_made_it_too)
      return fmt::format("removed {}, which was the new one's last save", call.path);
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
    const std::optional<std::string> replacement = find_stale_save(evidence, attempt, time);
    if (const auto harm = replacement ? replacement : find_stale_removal(evidence, attempt))
      return judgement.fail(
          FindingKind::lost_progress,
          fmt::format("the old attempt {}, so a later resume would go back to an older state", *harm));
  }
  if (replaced.empty()) return;
  if (evidence.analysis.layout->members.empty())
    return judgement.doubt(
        FindingKind::not_checked,
        "no save was seen, so what the old attempt did to the saves was not checked; name the `checkpoints`");
  judgement.confirm(fmt::format("{} neither replaced nor removed a newer save",
                                replaced.size() > 1 ? "the old attempts" : "the old attempt"));
}

}  // namespace derail::checks
