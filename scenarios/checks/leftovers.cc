// Processes, shared memory and files that the job left behind.
#include <fmt/core.h>

#include "derail/core/text.h"
#include "derail/scenarios/checks/checks.h"

namespace derail::checks {

void nothing_left(const Evidence& evidence, Judgement& judgement) {
  constexpr size_t most_named = 5;
  const auto all = evidence.history.all<Leaked>();
  const auto ends = evidence.history.all<JobEnded>();
  if (all.empty() && evidence.history.all<Littered>().empty() &&
      evidence.history.outcome() != Outcome::interrupted) {
    judgement.confirm(ends.back()->watched_shared_memory ? "nothing was left behind"
                                                         : "no process was left behind");
  }
  for (const auto litter : evidence.history.all<Littered>()) {
    if (evidence.history.outcome() != Outcome::completed || litter->files.empty()) continue;
    const size_t more = litter->files.size() - 1;
    judgement.warn("litter", fmt::format("the job has finished, and {}{} is still there", litter->files[0],
                                         more > 0 ? fmt::format(", with {} more like it,", more) : ""));
  }
  for (const bool is_litter : {false, true}) {
    std::vector<std::string> names;
    for (const auto leak : all) {
      if (leak->had_no_chance == is_litter)
        names.push_back(leak->who.task.empty() ? leak->what
                                               : fmt::format("{} of {}", leak->what, leak->who.task));
    }
    if (names.size() > most_named) {
      names[most_named] = fmt::format("{} more", names.size() - most_named);
      names.resize(most_named + 1);
    }
    if (names.empty()) continue;
    is_litter
        ? judgement.warn(
              "litter",
              fmt::format("a process that could not clean up left behind: {}. derail has removed that",
                          join(names)))
        : judgement.fail(
              "leak", fmt::format("the job ended and left behind: {}. derail has removed that", join(names)));
  }
}

}  // namespace derail::checks
