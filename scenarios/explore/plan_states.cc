// The trials that start from a state which is built from the journal. The others are in plan_live.cc.
#include "derail/scenarios/explore/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <utility>

#include "derail/core/text.h"

#include "derail/checkpoint/storage/storage_model.h"
#include "derail/scenarios/explore/crash_points.h"

namespace derail {
namespace {

constexpr size_t most_writes_in_a_row = 32;
constexpr size_t most_of_an_output = 8;
constexpr size_t most_names_among_checkpoints = 32;
constexpr size_t most_of_another_file = 3;
constexpr size_t most_files_lost_alone = 8;

// Whether `index` is among `most` that are spread over `count`, with both ends.
bool is_sampled(size_t index, size_t count, size_t most) {
  if (count <= most || index == 0) return true;
  return most > 1 && index * (most - 1) / (count - 1) != (index - 1) * (most - 1) / (count - 1);
}

bool is_chosen(const CrashPoint& point, const FileOperation& operation) {
  if (is_saving(operation)) return is_sampled(point.in_row, point.row, most_writes_in_a_row);
  // A file that a crash leaves among the checkpoints may do harm after one save and not after another.
  const bool begins_a_file = !operation.data.empty() && operation.data[0].offset == 0;
  if (operation.is_on_checkpoints && (!operation.names.empty() || begins_a_file))
    return is_sampled(point.nth, point.of_kind, most_names_among_checkpoints);
  return is_sampled(point.nth, point.of_kind,
                    operation.is_on_outputs ? most_of_an_output : most_of_another_file);
}

void add_power_losses(const Timeline& timeline, const CrashPoint& point, const PathNormalizer& normalizer,
                      TrialList& plan) {
  const Journal& journal = timeline.journal;
  const StorageModel& storage = storage_model(journal.storage);
  const size_t count = point.index + 1;
  const auto add = [&](Loss lose, const std::string& only = "") -> Trial& {
    return plan.add(FaultFamily::power_loss, {count, std::nullopt, lose, only},
                    fmt::format("{} {} {}", point.kind, without_numbers(only), static_cast<int>(lose)));
  };
  // Those that lose nothing then turn out to be the same as a kill.
  if (!plan.can_afford_state(timeline.is_between_saves({count}))) {
    const std::vector<Loss> losses = storage.possible_losses(true, true);
    if (!losses.empty()) add(losses[0]).later_losses = static_cast<int>(losses.size()) - 1;
    return;
  }
  const DiskState state = state_at(journal, {count});
  std::vector<Path> unsynced;
  for_each_entry(journal, state, [&](const Path& path, NodeId node) {
    if (state.nodes[node].unsynced > 0) unsynced.push_back(path);
  });
  for (const Loss lose : storage.possible_losses(!unsynced.empty(), state.unsynced_names > 0)) add(lose);
  // The disk may well have written a marker and not the files that it vouches for.
  if (unsynced.size() < 2 || !timeline.is_between_saves({count})) return;
  std::set<std::string> shapes;
  for (auto path = unsynced.rbegin(); path != unsynced.rend() && shapes.size() < most_files_lost_alone;
       ++path) {
    std::string alike = normalizer.shape_of({.path = journal.name_of(*path)});
    if (!shapes.insert(alike).second) continue;
    std::replace(alike.begin(), alike.end(), '#', '*');
    add(Loss::zeros, alike);
    add(Loss::tail, alike);
  }
}

using Titles =
    std::map<std::pair<size_t, bool>, std::string>;  // By the operations done, and whether one is torn.

// From the first complete save, from one in the middle, and from the second while it is unfinished.
Titles plan_second_kills(const Timeline& timeline) {
  const std::vector<const Save*> saves = real_saves(timeline);
  Titles titles;
  const auto add = [&](size_t count, bool is_torn, const char* when) {
    const std::optional<int64_t> step = timeline.steps[count - (is_torn ? 0 : 1)];
    titles.emplace(std::pair(count, is_torn),
                   fmt::format("in a run resumed from a kill {} {}", when,
                               step ? fmt::format("the save after step {}", *step) : "a save"));
  };
  if (saves.empty()) return titles;
  add(saves[0]->end, false, "following");
  if (saves.size() > 3) add(saves[saves.size() / 2]->end, false, "following");
  const std::vector<FileOperation>& operations = timeline.journal.operations;
  const Save& save = *saves[std::min<size_t>(1, saves.size() - 1)];
  const auto last_change_by = [&](size_t count) {
    while (count > save.begin &&
           (!is_saving(operations[count - 1]) || operations[count - 1].call.op == FileOp::sync))
      --count;
    return count;
  };
  const size_t middle = last_change_by((save.begin + save.end) / 2);
  if (middle > save.begin) add(middle, false, "amid");
  // The second half may leave further files, such as a marker that vouches for a shard while that is written
  // again.
  const size_t late = last_change_by(std::max(save.whole_at, middle + 1) - 1);
  const auto changes_names = [](const FileOperation& one) { return is_saving(one) && !one.names.empty(); };
  if (std::ranges::any_of(std::span(operations).subspan(middle, late - middle), changes_names))
    add(late, false, "late in");
  // A torn file matters later only if the job goes on using it.
  for (size_t index = save.end; index-- > save.begin;) {
    const auto is_renamed = [&](const FileOperation& later) {
      return later.call.op == FileOp::rename && is_within(operations[index].call.path, later.call.path);
    };
    if (!is_saving(operations[index]) || !half_of(operations[index]) ||
        std::any_of(operations.begin() + static_cast<ptrdiff_t>(index),
                    operations.begin() + static_cast<ptrdiff_t>(save.end), is_renamed))
      continue;
    add(index, true, "that tore");
    break;
  }
  return titles;
}

}  // namespace

std::deque<Trial> plan_later_losses(Trial& first) {
  std::deque<Trial> trials;
  if (std::exchange(first.later_losses, 0) == 0) return trials;
  for (const Loss lose : storage_model(first.timeline->journal.storage).possible_losses(true, true)) {
    if (lose == first.cut.lose) continue;
    Trial& trial = trials.emplace_back(first);
    trial.cut.lose = lose;
    trial.shape =
        interned(fmt::format("{} {}", first.shape.substr(0, first.shape.rfind(' ')), static_cast<int>(lose)));
  }
  return trials;
}

std::deque<Trial> plan_states(const Baseline& baseline, const Timeline& timeline,
                              const std::set<FaultFamily>& families, bool with_second_kills,
                              bool is_exhaustive) {
  const bool has_kills = families.contains(FaultFamily::kill);
  const bool has_power_losses = families.contains(FaultFamily::power_loss) && timeline.attempt == 0;
  const FaultFamily plain = has_kills || !has_power_losses ? FaultFamily::kill : FaultFamily::power_loss;
  const auto titles = has_kills && with_second_kills ? plan_second_kills(timeline) : Titles();
  const std::vector<const Save*> saves = real_saves(timeline);
  if (!has_kills && !has_power_losses) return {};
  // Elsewhere a power loss may also lose nothing.
  const bool has_no_plain_state = !has_kills && storage_model(timeline.journal.storage).rules().holds_objects;
  TrialList plan(timeline);
  for (const CrashPoint& point : find_crash_points(timeline, baseline.normalizer)) {
    const FileOperation& operation = timeline.journal.operations[point.index];
    const Cut after{.operations = point.index + 1, .lose = has_no_plain_state ? Loss::all : Loss::nothing};
    const bool is_between_saves = timeline.is_between_saves(after);

    // What a resumed job does after its first save is what a fresh one does.
    const bool is_new = timeline.attempt == 0 || saves.empty() || point.index < saves[0]->end;
    if (!is_between_saves && !is_new) continue;
    const bool is_last_in_row = point.in_row + 1 == point.row;
    Trial& trial = plan.add(plain, after,
                            is_between_saves ? "between"
                            : is_last_in_row ? point.kind
                                             : "early " + point.kind);
    trial.has_untried_losses = !is_last_in_row && !has_no_plain_state;
    if (is_between_saves) --trial.priority;
    if (const auto title = titles.find({after.operations, false}); title != titles.end()) {
      trial.journal_title = interned(title->second);
      trial.priority = is_between_saves ? -1 : 0;
    } else if (!is_exhaustive && !is_between_saves && !is_chosen(point, operation)) {
      trial.state = Trial::State::skipped;
      trial.is_left_out = true;
      trial.has_untried_losses = !has_no_plain_state;
      continue;
    }
    if (const auto bytes = half_of(operation);
        bytes && !has_no_plain_state && is_new && (point.is_at_an_end() || point.row <= 4)) {
      Trial& torn = plan.add(plain, {point.index, bytes}, "amid " + point.kind);
      torn.has_untried_losses = !is_last_in_row;
      if (const auto title = titles.find({point.index, true}); title != titles.end())
        torn.journal_title = interned(title->second);
    }
    if (has_power_losses && is_last_in_row) add_power_losses(timeline, point, baseline.normalizer, plan);
  }
  return plan.take();
}

}  // namespace derail
