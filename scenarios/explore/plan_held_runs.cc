// The runs in which ranks, threads or requests are held back. Crash points are cut from their journals.
#include <fmt/core.h>

#include "derail/scenarios/explore/plan.h"

namespace derail {
namespace {

constexpr int most_ranks_held = 8;
constexpr size_t most_objects_held_last = 6;

// The shortest end of the object's key that no other object of its save has. It then holds in every save, as
// far as folders tell saves apart.
std::string name_within_its_save(const Timeline& run, size_t index, const PathNormalizer& normalizer) {
  const std::vector<FileOperation>& operations = run.journal.operations;
  const std::string own = normalizer.glob_of(operations[index].call);
  const auto save =
      std::ranges::find_if(run.saves, [&](const Save& one) { return one.begin <= index && index < one.end; });
  size_t slash = own.rfind('/');
  for (size_t other = save != run.saves.end() ? save->begin : 0; save != run.saves.end() && other < save->end;
       ++other) {
    if (!is_saving(operations[other]) || operations[other].call.op == FileOp::remove) continue;
    const std::string theirs = normalizer.glob_of(operations[other].call);
    while (theirs != own && slash != std::string::npos && slash > 0 && theirs.ends_with(own.substr(slash)))
      slash = own.rfind('/', slash - 1);
  }
  return own.substr(slash + 1);
}

}  // namespace

std::deque<Trial> plan_held_runs(const Timeline& clean_run, const TimingProfile& timing) {
  std::set<int> threads;
  std::set<int> ranks;
  bool is_in_background = false;
  bool is_interleaved = false;  // Otherwise they may be the commands of a script, one after another.
  int last_thread = 0;
  for (const FileOperation& operation : clean_run.journal.operations) {
    if (!is_saving(operation)) continue;
    ranks.insert(operation.call.rank());
    // One thread may have several requests in flight.
    is_in_background = is_in_background || operation.is_in_background || !operation.call.request.empty();
    if (operation.is_in_background) continue;
    const bool is_back = !threads.insert(operation.thread).second && operation.thread != last_thread;
    is_interleaved = is_interleaved || is_back;
    last_thread = operation.thread;
  }
  std::deque<Trial> trials;
  const auto add = [&](const std::string& title, std::optional<int> last, bool reverse) {
    const Fault hold{.kind = "hold",
                     .when = {.after = Duration::zero(), .attempt = 0},
                     .patience = timing.patience(),
                     .last = last,
                     .reverse = reverse};
    trials.push_back({.live = {{hold}}, .priority = -2, .journal_title = interned(title)});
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

std::deque<Trial> plan_request_orders(const Timeline& held_run, const PathNormalizer& normalizer) {
  const std::vector<FileOperation>& operations = held_run.journal.operations;
  std::vector<std::string> globs;
  std::set<std::string> names;
  bool has_several = false;
  for (size_t index = 0; index < operations.size(); ++index) {
    const FileOperation& operation = operations[index];
    if (!operation.was_one_of_several || !is_saving(operation)) continue;
    has_several = true;
    if (operation.call.op == FileOp::remove || globs.size() >= most_objects_held_last) continue;
    const std::string name = name_within_its_save(held_run, index, normalizer);
    if (!name.ends_with("@upload") && names.insert(name).second) globs.push_back("*/" + name);
  }
  std::deque<Trial> trials;
  if (!has_several || held_run.faults.empty()) return trials;
  const auto add = [&](const std::string& title, const std::string& path) {
    Fault hold = held_run.faults[0];
    hold.reverse = path.empty();
    hold.path = path;
    trials.push_back({.live = {{hold}}, .priority = -2, .journal_title = interned(title)});
  };
  add("with its requests in reverse", "");
  if (globs.size() == 1) return trials;  // Two have no other order.
  for (const std::string& glob : globs) add(fmt::format("with {} held back", glob.substr(2)), glob);
  return trials;
}

}  // namespace derail
