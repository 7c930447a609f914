#include "derail/scenarios/explore/crash_map.h"

#include <algorithm>
#include <set>

namespace derail {
namespace {

using Marks = std::vector<std::map<std::string, Safety>>;  // By operation, and then by fault.

bool has_failed(const Trial& trial) { return trial.is_known() && trial.result->error() != nullptr; }

bool counts_for_its_call(const Trial& trial) {
  // A live kill comes before its call.
  if (trial.live)
    return trial.family != FaultFamily::kill &&
           (trial.live->empty() || trial.live->back().when.delay <= Duration::zero());
  return trial.family != FaultFamily::power_loss || !trial.has_untried_losses || has_failed(trial);
}

bool leaves_doubt(const Trial& trial) {
  return trial.is_known() ? trial.result->verdict() == Verdict::inconclusive
                          : trial.state != Trial::State::done;
}

// A power loss that has nothing to lose is a kill. Its failure is counted as the kill's.
void mark_harmless_power_losses(const std::set<size_t>& with_untried_losses, Marks& marks) {
  const std::string& power_loss = name_of(FaultFamily::power_loss);
  if (std::ranges::none_of(marks, [&](const auto& one) { return one.contains(power_loss); })) return;
  for (size_t index = 0; index < marks.size(); ++index) {
    const auto kill = marks[index].find(name_of(FaultFamily::kill));
    if (kill != marks[index].end() && kill->second != Safety::unsafe && !with_untried_losses.contains(index))
      marks[index].try_emplace(power_loss, kill->second);
  }
}

Marks marks_of(const Timeline& timeline, const std::deque<Trial>& trials) {
  Marks marks(timeline.journal.operations.size());
  std::set<Safety*> doubted;
  std::set<size_t> with_untried_losses;
  for (const Trial& trial : trials) {
    if (trial.timeline != &timeline || !trial.is_at_a_call() || !counts_for_its_call(trial)) continue;
    const size_t index = timeline.index_of(trial.cut);
    if (trial.has_untried_losses) with_untried_losses.insert(index);
    Safety& mark = marks[index][name_of(trial.family)];
    if (trial.is_for_another_shard) continue;
    if (trial.is_known()) mark = std::max(mark, has_failed(trial) ? Safety::unsafe : Safety::safe);
    if (leaves_doubt(trial)) doubted.insert(&mark);
  }
  for (Safety* mark : doubted) *mark = *mark == Safety::unsafe ? Safety::unsafe : Safety::untried;
  mark_harmless_power_losses(with_untried_losses, marks);
  return marks;
}

}  // namespace

Exploration::Run crash_map_of(const Timeline& timeline, const std::deque<Trial>& trials) {
  Marks marks = marks_of(timeline, trials);
  Exploration::Run run{timeline.title};
  auto save = timeline.saves.begin();
  bool is_in_save = false;
  for (size_t index = 0; index < timeline.journal.operations.size(); ++index) {
    const FileOperation& operation = timeline.journal.operations[index];
    auto& mark = marks[index];
    const bool is_unsafe =
        std::ranges::any_of(mark, [](const auto& one) { return one.second == Safety::unsafe; });
    const bool is_restoring = operation.call.op == FileOp::read && !mark.empty();
    const bool is_final =
        operation.is_on_outputs && index >= timeline.last_step_at && operation.call.op != FileOp::read;
    const bool makes_room = operation.call.op == FileOp::mkdir && operation.is_on_checkpoints;
    if (!is_saving(operation) && !is_unsafe && !is_restoring && !is_final && !makes_room) continue;
    while (save != timeline.saves.end() && save->end <= index) {
      is_in_save = false;
      ++save;
    }
    const bool begins_save = save != timeline.saves.end() && !is_in_save && save->begin <= index;
    if (begins_save || run.saves.empty() ||
        (!is_in_save && run.saves.back().after_step != timeline.steps[index]))
      run.saves.push_back({timeline.steps[index]});
    is_in_save = is_in_save || begins_save;
    const FileCall& call = operation.call;
    run.saves.back().calls.push_back({name_of(call.op),
                                      call.destination.empty() ? call.path : call.destination, call.caller(),
                                      std::move(mark)});
  }
  return run;
}

}  // namespace derail
