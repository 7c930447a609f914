#include "derail/scenarios/explore/points.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/text.h"

#include "derail/inject/scratch.h"
#include "derail/scenarios/checks/resumes.h"

namespace derail {
namespace {

constexpr size_t most_writes_in_a_row = 32;
constexpr size_t most_of_an_output = 8;
constexpr size_t most_of_another_file = 3;
constexpr size_t most_files_lost_alone = 8;
constexpr size_t most_full_disks_of_a_kind = 3;
constexpr size_t most_operations_replayed = 10'000'000;
constexpr int most_ranks_held = 8;

// Whether `index` is among `most` that are spread over `count`, with both ends.
bool is_sampled(size_t index, size_t count, size_t most) {
  if (count <= most || index == 0) return true;
  return most > 1 && index * (most - 1) / (count - 1) != (index - 1) * (most - 1) / (count - 1);
}

// An operation among those like it.
struct Spot {
  size_t index = 0;
  std::string kind;   // Alike in every save.
  size_t in_row = 0;  // Among the writes that follow each other on one file.
  size_t row = 1;
  size_t nth = 0;  // Among all of its kind.
  size_t of_kind = 0;
  int save_order = 0;

  bool is_at_an_end() const { return in_row == 0 || in_row + 1 == row; }
};

std::vector<const Save*> real_saves(const Timeline& timeline) {
  std::vector<const Save*> saves;
  for (const Save& save : timeline.saves) {
    if (save.has_data && save.end <= timeline.last_step_at) saves.push_back(&save);
  }
  return saves;
}

// The second save tells most, since it is the first that has something to destroy. Then come the first and
// the end.
int order_of_save(const Timeline& timeline, const std::vector<const Save*>& saves, size_t index) {
  if (index >= timeline.last_step_at) return 2;
  const auto place =
      std::partition_point(saves.begin(), saves.end(), [&](const Save* save) { return save->end <= index; }) -
      saves.begin();
  return place < 2 ? 1 - static_cast<int>(place) : static_cast<int>(place) + 1;
}

// In the order in which they are to be tried.
std::vector<Spot> find_spots(const Timeline& timeline, const Naming& naming) {
  const std::vector<FileOperation>& operations = timeline.journal.operations;
  const std::vector<const Save*> saves = real_saves(timeline);
  std::vector<Spot> spots;
  std::map<std::string, size_t> counts;
  std::map<NodeId, std::vector<size_t>> rows;
  for (size_t index = 0; index < operations.size(); ++index) {
    const FileOperation& operation = operations[index];
    if (is_bytecode_cache(operation.call.path)) continue;
    if (operation.call.op == FileOp::read && (timeline.attempt == 0 || timeline.steps[index])) continue;
    Spot& spot =
        spots.emplace_back(Spot{index, name_of(operation.call.op) + naming.shape_of(operation.call)});
    spot.nth = counts[spot.kind]++;
    spot.save_order = order_of_save(timeline, saves, index);
    std::vector<size_t>& row = rows[operation.node];
    if (operation.call.op != FileOp::write ||
        (!row.empty() && spots[row.back()].save_order != spot.save_order))
      row.clear();
    if (operation.call.op != FileOp::write) continue;
    spot.in_row = row.size();
    row.push_back(spots.size() - 1);
  }
  std::map<NodeId, size_t> lengths;
  for (auto spot = spots.rbegin(); spot != spots.rend(); ++spot) {
    size_t& length = lengths[operations[spot->index].node];
    spot->row = length = std::max(length, spot->in_row + 1);
    if (spot->in_row == 0) length = 0;
    spot->of_kind = counts[spot->kind];
  }
  std::stable_sort(spots.begin(), spots.end(), [](const Spot& left, const Spot& right) {
    return std::pair(!left.is_at_an_end(), left.save_order) <
           std::pair(!right.is_at_an_end(), right.save_order);
  });
  return spots;
}

bool is_chosen(const Spot& spot, const FileOperation& operation) {
  if (is_saving(operation)) return is_sampled(spot.in_row, spot.row, most_writes_in_a_row);
  return is_sampled(spot.nth, spot.of_kind,
                    operation.is_on_outputs ? most_of_an_output : most_of_another_file);
}

std::optional<uint64_t> half_of(const FileOperation& operation) {
  const bool can_tear =
      operation.call.op == FileOp::write && !operation.data.empty() && operation.data[0].size > 1;
  return can_tear ? std::optional(operation.data[0].size / 2) : std::nullopt;
}

// Gives each kind of trial its turn before any has its second.
class Plan {
 public:
  explicit Plan(const Timeline& timeline) : timeline_(timeline) {}

  Trial& add(FaultFamily family, const Cut& cut, const std::string& kind) {
    return trials_.emplace_back(Trial{
        .family = family, .timeline = &timeline_, .cut = cut, .priority = turns_[name_of(family) + kind]++});
  }

  void add_live(FaultFamily family, const Cut& cut, const std::string& kind, const Fault& fault) {
    add(family, cut, kind).live = {fault};
  }

  // Building a state takes a pass through the journal, so in a long one only the first spots get theirs.
  bool can_afford_state(bool is_between_saves) {
    return (replayed_[is_between_saves] += timeline_.journal.operations.size()) <= most_operations_replayed;
  }

  std::vector<Trial> take() { return std::move(trials_); }

 private:
  const Timeline& timeline_;
  std::map<std::string, int> turns_;
  std::map<bool, size_t> replayed_;
  std::vector<Trial> trials_;
};

void add_power_losses(const Timeline& timeline, const Spot& spot, const Naming& naming, Plan& plan) {
  const Journal& journal = timeline.journal;
  const size_t count = spot.index + 1;
  const auto add = [&](Loss lose, const std::string& only = "") {
    plan.add(FaultFamily::power_loss, {count, std::nullopt, lose, only},
             fmt::format("{} {} {}", spot.kind, static_cast<int>(lose), without_numbers(only)));
  };
  // Those that lose nothing then turn out to be the same as a kill.
  if (!plan.can_afford_state(timeline.is_between_saves({count}))) {
    for (const Loss lose : {Loss::data, Loss::tail, Loss::zeros, Loss::names, Loss::all}) add(lose);
    return;
  }
  const DiskState state = state_at(journal, {count});
  std::vector<Path> unsynced;
  for_each_entry(journal, state, [&](const Path& path, NodeId node) {
    if (state.nodes[node].unsynced > 0) unsynced.push_back(path);
  });
  if (!unsynced.empty()) {
    for (const Loss lose : {Loss::data, Loss::tail, Loss::zeros}) add(lose);
  }
  if (state.unsynced_names > 0) add(Loss::names);
  if (state.unsynced_names > 0 || !unsynced.empty()) add(Loss::all);
  // The disk may well have written a marker and not the files that it vouches for.
  if (unsynced.size() < 2 || !timeline.is_between_saves({count})) return;
  std::set<std::string> shapes;
  for (auto path = unsynced.rbegin(); path != unsynced.rend() && shapes.size() < most_files_lost_alone;
       ++path) {
    std::string alike = naming.shape_of({.path = journal.name_of(*path)});
    if (!shapes.insert(alike).second) continue;
    std::replace(alike.begin(), alike.end(), '#', '*');
    add(Loss::zeros, alike);
    add(Loss::tail, alike);
  }
}

using Titles =
    std::map<std::pair<size_t, bool>, std::string>;  // By the operations done, and whether one is torn.

// From the first complete save, from one in the middle, and from amid the second with all its debris.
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
  for (size_t count = (save.begin + save.end) / 2; count > save.begin; --count) {
    if (!is_saving(operations[count - 1]) || operations[count - 1].call.op == FileOp::sync) continue;
    add(count, false, "amid");
    break;
  }
  // A torn file matters later only if the job goes on using it.
  for (size_t index = save.end; index-- > save.begin;) {
    if (!is_saving(operations[index]) || !half_of(operations[index]) ||
        is_scratch(operations[index].call.path))
      continue;
    add(index, true, "that tore");
    break;
  }
  return titles;
}

void add_full_disks(const Timeline& timeline, const std::vector<Spot>& spots, const Naming& naming,
                    Plan& plan) {
  const auto& all = timeline.journal.operations;
  // A store through a memory map cannot be made to fail.
  if (std::none_of(all.begin(), all.end(),
                   [](const FileOperation& one) { return one.call.op == FileOp::write && !one.is_mapped; }))
    return;
  std::map<std::string, size_t> counts;
  for (const Spot& spot : spots) {
    const FileOperation& operation = all[spot.index];
    const FileOp op = operation.call.op;
    if ((op != FileOp::write && op != FileOp::mkdir) || operation.is_mapped || !spot.is_at_an_end()) continue;
    for (const bool is_partial : {false, true}) {
      const std::optional<uint64_t> bytes = is_partial ? half_of(operation) : std::nullopt;
      const std::string kind =
          fmt::format("{} {} {} {}", operation.call.caller(), spot.kind, spot.in_row == 0, is_partial);
      const bool matters = operation.is_on_checkpoints || operation.is_on_outputs;
      if (is_partial && (!bytes || !matters || spot.in_row + 1 != spot.row)) continue;
      const bool is_skipped = ++counts[kind] > (matters ? most_full_disks_of_a_kind : 1);
      Fault fault{"disk-full", "all", is_skipped ? Trigger() : trigger_at(timeline, spot.index, naming)};
      if (fault.when.file) fault.when.file->bytes = bytes;
      Trial& trial = plan.add(FaultFamily::disk_full, {bytes ? spot.index : spot.index + 1, bytes}, kind);
      trial.live = {fault};
      if (is_skipped) trial.state = Trial::State::skipped;
    }
  }
}

void add_preemptions(const Subject& subject, const Timeline& timeline, const std::vector<Spot>& spots,
                     const Pace& pace, Plan& plan) {
  std::vector<std::pair<Trigger, Cut>> moments;
  std::vector<int64_t> steps;
  const auto reports = timeline.history.all<StepReported>();
  for (const auto report : reports) {
    if (report->who == reports[0]->who) steps.push_back(report->step);
  }
  const bool has_steps = steps.size() > 2 && std::is_sorted(steps.begin(), steps.end());
  // Pairs of a place in the run, in sixteenths, and one within the step, in eighths.
  for (const auto& [place, part] :
       {std::pair(6, 4), {9, 6}, {11, 0}, {10, 2}, {2, 5}, {7, 7}, {8, 1}, {13, 3}}) {
    const Duration start = reports.empty() ? Duration::zero() : pace.start;
    const Duration time =
        has_steps ? pace.usual_step * part / 8 : start + (pace.whole - start) * (place + 2) / 16;
    const Duration rounded = std::chrono::round<std::chrono::microseconds>(time);
    moments.push_back({has_steps ? Trigger{.step = steps[(steps.size() - 1) * place / 16], .delay = rounded}
                                 : Trigger{.after = rounded},
                       {}});
  }
  moments.push_back({{.after = std::chrono::round<std::chrono::milliseconds>(pace.start / 2)}, {}});
  std::set<FileOp> seen;
  for (const Spot& spot : spots) {
    const FileOperation& operation = timeline.journal.operations[spot.index];
    const FileOp op = operation.call.op;
    if (is_saving(operation) && !operation.is_mapped &&
        (op == FileOp::write || op == FileOp::rename || op == FileOp::remove) && seen.insert(op).second)
      moments.push_back({trigger_at(timeline, spot.index, subject.naming), {spot.index + 1}});
  }

  std::vector<std::string> targets = {"all"};
  std::vector<TaskInfo> tasks = tasks_of(subject.scenario.job);
  std::erase_if(tasks, [](const TaskInfo& task) { return task.service; });
  std::set<int> own_ranks;
  for (const FileOperation& operation : timeline.journal.operations) {
    if (operation.call.own_rank) own_ranks.insert({*operation.call.own_rank, 0});
  }
  if (own_ranks.empty() && tasks.size() > 1)
    targets.insert(targets.end(), {tasks.front().name, tasks.back().name});
  if (!own_ranks.empty())
    targets.insert(targets.end(), {"rank-0", fmt::format("rank-{}", std::max(1, *own_ranks.rbegin()))});
  for (auto& [when, cut] : moments) {
    when.attempt = 0;
    for (const std::string& target : targets)
      plan.add_live(FaultFamily::preempt, cut, target + (when.file ? " file" : ""),
                    {"preempt", target, when});
  }
}

}  // namespace

std::vector<Trial> plan_orders(const Timeline& baseline, const Pace& pace) {
  std::set<int> threads;
  std::set<int> ranks;
  bool is_in_background = false;
  bool is_interleaved = false;  // Otherwise they may be the commands of a script, one after another.
  int last_thread = 0;
  for (const FileOperation& operation : baseline.journal.operations) {
    if (!is_saving(operation)) continue;
    ranks.insert(operation.call.rank());
    is_in_background = is_in_background || operation.is_in_background;
    if (operation.is_in_background) continue;
    const bool is_back = !threads.insert(operation.thread).second && operation.thread != last_thread;
    is_interleaved = is_interleaved || is_back;
    last_thread = operation.thread;
  }
  std::vector<Trial> trials;
  const auto add = [&](const std::string& title, std::optional<int> last, bool reverse) {
    const Fault hold{.kind = "hold",
                     .when = {.after = Duration::zero(), .attempt = 0},
                     .patience = pace.patience(),
                     .last = last,
                     .reverse = reverse};
    trials.push_back({.live = {{hold}}, .priority = -2, .journal_title = title});
  };
  const auto behind = [](int rank) { return fmt::format("with rank {} held back", rank); };
  if (ranks.size() > 1) {
    add(behind(*ranks.rbegin()), std::nullopt, false);
    add(behind(*ranks.begin()), std::nullopt, true);
    for (auto rank = std::next(ranks.begin());
         std::next(rank) != ranks.end() && std::ssize(trials) < most_ranks_held; ++rank)
      add(behind(*rank), *rank, false);
  } else if (is_in_background || threads.size() > 1) {
    add("with its writers held back", std::nullopt, false);
    if (is_interleaved) add("with its first process held back", std::nullopt, true);
  }
  return trials;
}

std::vector<Trial> plan_states(const Subject& subject, const Timeline& timeline,
                               const std::set<FaultFamily>& families, bool with_second_kills) {
  const bool has_kills = families.contains(FaultFamily::kill);
  const bool has_power_losses = families.contains(FaultFamily::power_loss) && timeline.attempt == 0;
  const FaultFamily plain = has_kills || !has_power_losses ? FaultFamily::kill : FaultFamily::power_loss;
  const auto titles = has_kills && with_second_kills ? plan_second_kills(timeline) : Titles();
  const std::vector<const Save*> saves = real_saves(timeline);
  Plan plan(timeline);
  for (const Spot& spot : find_spots(timeline, subject.naming)) {
    const FileOperation& operation = timeline.journal.operations[spot.index];
    const Cut after{spot.index + 1};
    const bool is_between_saves = timeline.is_between_saves(after);
    const bool is_wanted = has_kills || has_power_losses;
    // What a resumed job does after its first save is what a fresh one does.
    const bool is_new = timeline.attempt == 0 || saves.empty() || spot.index < saves[0]->end;
    if (!is_between_saves && (!is_wanted || !is_new)) continue;
    Trial& trial = plan.add(plain, after,
                            is_between_saves              ? "between"
                            : spot.in_row + 1 == spot.row ? spot.kind
                                                          : "early " + spot.kind);
    trial.is_reference = !is_wanted;
    if (is_between_saves) --trial.priority;
    if (const auto title = titles.find({after.operations, false}); title != titles.end()) {
      trial.journal_title = title->second;
      trial.priority = 0;
    } else if (!is_between_saves && !is_chosen(spot, operation)) {
      trial.state = Trial::State::skipped;
      continue;
    }
    if (const auto bytes = half_of(operation);
        bytes && is_wanted && is_new && (spot.is_at_an_end() || spot.row <= 4)) {
      Trial& torn = plan.add(plain, {spot.index, bytes}, "amid " + spot.kind);
      if (const auto title = titles.find({spot.index, true}); title != titles.end())
        torn.journal_title = title->second;
    }
    if (has_power_losses && spot.in_row + 1 == spot.row)
      add_power_losses(timeline, spot, subject.naming, plan);
  }
  return plan.take();
}

std::vector<Trial> plan_live(const Subject& subject, const Timeline& timeline,
                             const std::set<FaultFamily>& families, const Pace& pace) {
  Plan plan(timeline);
  const std::vector<Spot> spots = find_spots(timeline, subject.naming);
  // A journal knows nothing of shared memory, or of files elsewhere.
  if (const auto saves = real_saves(timeline); families.contains(FaultFamily::kill) && !saves.empty()) {
    const size_t index = saves[std::min<size_t>(1, saves.size() - 1)]->begin;
    plan.add_live(FaultFamily::kill, {index + 1}, "",
                  {"kill", "all", trigger_at(timeline, index, subject.naming)});
  }
  if (families.contains(FaultFamily::disk_full)) add_full_disks(timeline, spots, subject.naming, plan);
  if (families.contains(FaultFamily::preempt)) add_preemptions(subject, timeline, spots, pace, plan);
  return plan.take();
}

}  // namespace derail
