#include "derail/diagnosis/hangs.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "derail/core/signals.h"
#include "derail/core/text.h"
#include "derail/diagnosis/stack_match.h"
#include "derail/inject/pattern.h"

namespace derail {
namespace {

// A task, or one of the ranks that a launcher runs within a task.
struct Suspect {
  std::string name;
  const StalledTask* task;
  const std::vector<Frame>* stack;
  Activity activity;
};
using Suspects = std::vector<const Suspect*>;
using Groups = std::map<std::string, Suspects>;

std::vector<Suspect> suspects_in(const Stalled& stall) {
  std::vector<Suspect> suspects;
  for (const StalledTask& task : stall.tasks) {
    std::map<int, const ProcessStacks*> ranks;
    Activity activity = task.processes.empty() ? Activity::waiting : task.processes[0].activity;
    for (const ProcessStacks& process : task.processes) {
      if (process.activity == Activity::stopped) activity = Activity::stopped;
      if (process.rank && process.has_own_rank) ranks.emplace(*process.rank, &process);
    }
    if (ranks.size() < 2) {
      suspects.push_back({task.who.task, &task, &main_stack(task), activity});
      continue;
    }
    const std::string prefix = stall.tasks.size() == 1 ? "rank-" : task.who.task + "/rank-";
    for (const auto& [rank, process] : ranks)
      suspects.push_back({prefix + std::to_string(rank), &task, &first_stack(*process), process->activity});
  }
  return suspects;
}

std::string names_of(const Suspects& suspects) {
  std::vector<std::string> names;
  for (const Suspect* suspect : suspects) names.push_back(suspect->name);
  return join_ranges(names);
}

// "worker-1 is", "worker-[0-2] are".
std::string subject(const Suspects& suspects, std::string_view singular = "is",
                    std::string_view plural = "are") {
  return fmt::format("{} {}", names_of(suspects), suspects.size() == 1 ? singular : plural);
}

std::string place_of(const Suspects& suspects) {
  const Frame* frame = first_relevant_frame(*suspects.front()->stack);
  if (frame == nullptr) return "";
  return fmt::format(" in {}{}", describe_briefly(*frame),
                     suspects.size() > 1 ? fmt::format(" ({})", suspects.front()->name) : "");
}

template <typename Key>
Groups group_by(const Suspects& suspects, Key key) {
  Groups groups;
  for (const Suspect* suspect : suspects) groups[key(*suspect)].push_back(suspect);
  return groups;
}

Diagnosis blame(const Suspects& culprits, std::string summary) {
  Diagnosis diagnosis{{}, std::move(summary)};
  for (const Suspect* culprit : culprits) diagnosis.culprits.insert(culprit->task->who.task);
  return diagnosis;
}

// Those outside a group that holds at least two in three. Nobody if there is no such group.
Suspects minority_of(const Groups& groups) {
  Suspects all;
  const Suspects* largest = nullptr;
  for (const auto& [key, members] : groups) {
    all.insert(all.end(), members.begin(), members.end());
    if (largest == nullptr || members.size() > largest->size()) largest = &members;
  }
  if (largest == nullptr || 3 * largest->size() < 2 * all.size()) return {};
  std::erase_if(all, [&](const Suspect* suspect) {
    return std::find(largest->begin(), largest->end(), suspect) != largest->end();
  });
  return all;
}

// Our own library says so exactly. For PyTorch, MPI, NCCL and the like, the functions' names do.
std::string collective_of(const Suspect& suspect) {
  static const Pattern name(
      R"((?i)(?:^|::|^p?mpi_|^nccl|^pthread_)(?P<operation>all_?reduce|all_?gather|all_?to_?all|reduce_?scatter|barrier|broadcast|bcast)(?:_wait|_object\w*|_into_tensor|_tensor|_single|v)?$)");
  if (!suspect.task->waits_at.empty()) return suspect.task->waits_at;
  for (auto frame = suspect.stack->rbegin(); frame != suspect.stack->rend(); ++frame) {
    std::string_view function = frame->function;
    if (function == "c10d::Reducer::finalize_backward") return "the gradients' all-reduce";
    if (auto match = name.take_match(function)) return lowercase((*match)["operation"]);
  }
  return "";
}

std::optional<Diagnosis> by_stopped(const Suspects& all) {
  Groups groups = group_by(
      all, [](const Suspect& suspect) { return suspect.activity == Activity::stopped ? "stopped" : ""; });
  const Suspects& stopped = groups["stopped"];
  if (stopped.empty()) return std::nullopt;
  const std::string others =
      groups[""].empty()
          ? ""
          : fmt::format(", and {}{}", subject(groups[""], "waits", "wait"), place_of(groups[""]));
  return blame(stopped, fmt::format("{} stopped{}", subject(stopped), others));
}

std::optional<Diagnosis> by_collectives(const Suspects& peers, const std::vector<std::string>& missing) {
  Groups groups = group_by(peers, collective_of);
  const Suspects absent = groups[""];
  groups.erase("");
  if (groups.empty()) return std::nullopt;
  // One function that happens to be named like a collective is too little to blame everybody else for.
  const bool is_by_name = groups.begin()->second.front()->task->waits_at.empty();
  if (is_by_name && absent.size() > 1 && absent.size() + 1 == peers.size()) return std::nullopt;
  std::vector<std::string> parts;
  for (const auto& [operation, members] : groups)
    parts.push_back(fmt::format("{} at {}", subject(members, "waits", "wait"), operation));
  const std::string waiting = (groups.size() > 1 ? "ranks are at different collectives: " : "") + join(parts);
  if (!absent.empty())
    return blame(absent, fmt::format("{}; {} not arrived, and {}{}", waiting, subject(absent, "has", "have"),
                                     absent.size() == 1 ? "is" : "are",
                                     place_of(absent).empty() ? " elsewhere" : place_of(absent)));
  if (!missing.empty())
    return Diagnosis{{},
                     fmt::format("{} for {}, which {} not running", waiting, join_ranges(missing),
                                 missing.size() == 1 ? "is" : "are")};
  if (groups.size() == 1) return std::nullopt;
  const Suspects few = minority_of(groups);
  return blame(few, few.empty() ? waiting + "; the evidence names no culprit" : waiting);
}

// Some libraries spin while they wait, so spinning points at a culprit only if no more than half do it.
std::optional<Diagnosis> by_spinning(const Suspects& peers) {
  Groups groups = group_by(
      peers, [](const Suspect& suspect) { return suspect.activity == Activity::spinning ? "spinning" : ""; });
  const Suspects& spinning = groups["spinning"];
  if (spinning.empty() || spinning.size() > groups[""].size()) return std::nullopt;
  return blame(spinning, fmt::format("{} spinning{}, while {}", subject(spinning), place_of(spinning),
                                     subject(groups[""], "waits", "wait")));
}

std::optional<Diagnosis> by_odd_stack(const Suspects& peers) {
  const Suspects odd = minority_of(group_by(peers, [](const Suspect& suspect) {
    // A spinning thread is somewhere else at every look.
    if (suspect.activity == Activity::spinning) return std::string("spinning");
    std::string path;
    for (const Frame& frame : *suspect.stack) path += describe_briefly(frame) + '\n';
    return path;
  }));
  if (odd.empty()) return std::nullopt;
  return blame(odd, fmt::format("{} the odd {} out{}; the other {} are all in one place", subject(odd),
                                odd.size() == 1 ? "one" : "ones", place_of(odd), peers.size() - odd.size()));
}

}  // namespace

const std::vector<Frame>& main_stack(const StalledTask& task) {
  static const ProcessStacks none;
  return first_stack(task.processes.empty() ? none : task.processes[0]);
}

std::string describe(const Stalled& stall) {
  const std::string limit = format_duration(stall.limit);
  if (stall.whole_run_timed_out) return fmt::format("did not end within {}", limit);
  if (stall.after_signal != 0)
    return fmt::format("had made no progress for {} when the kill after {} was due", limit,
                       signal_name(stall.after_signal));
  if (stall.before_first_progress)
    return fmt::format("showed no progress in its first {} (`start_timeout` allows a slow start)", limit);
  return fmt::format("made no progress for {}", limit);
}

// The rules go from the firmest evidence to the weakest.
Diagnosis diagnose(const Stalled& stall) {
  const std::vector<Suspect> suspects = suspects_in(stall);
  Suspects all;
  Suspects peers;  // A service looks unlike the others at the best of times.
  for (const Suspect& suspect : suspects) {
    all.push_back(&suspect);
    if (!suspect.task->is_outsider) peers.push_back(&suspect);
  }
  if (all.empty()) return {{}, "no task is running"};
  if (auto found = by_stopped(all)) return *found;
  std::vector<std::string> gone = stall.missing;
  gone.insert(gone.end(), stall.finished.begin(), stall.finished.end());
  if (auto found = by_collectives(peers, gone)) return *found;
  if (!stall.missing.empty()) {
    return {{},
            fmt::format("{} still{} after the loss of {}", subject(all),
                        place_of(all).empty() ? " running" : place_of(all), join_ranges(stall.missing))};
  }
  if (all.size() == 1)
    return blame(all,
                 fmt::format("{} {}{}", subject(all),
                             all[0]->activity == Activity::spinning ? "spinning" : "waiting", place_of(all)));
  if (auto found = by_spinning(peers)) return *found;
  if (auto found = by_odd_stack(peers)) return *found;
  return {{}, "the evidence names no culprit"};
}

}  // namespace derail
