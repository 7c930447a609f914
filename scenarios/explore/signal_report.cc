#include "derail/scenarios/explore/signal_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/signals.h"
#include "derail/core/text.h"

namespace derail {

void report_signal_answers(const std::deque<Trial>& trials, Duration grace, Exploration& exploration,
                           Judgement& judgement) {
  struct Answers {
    int64_t caught = 0;
    int64_t saved = 0;
    bool was_killed = false;
    Duration to_save{};
    Duration to_end{};
  };
  std::map<int, Answers> all;
  for (const Trial& trial : trials) {
    const TrialResult& result = *trial.result;
    if (!trial.is_known() || result.caught_signal == 0 || result.error() != nullptr) continue;
    Answers& answers = all[result.caught_signal];
    ++answers.caught;
    // A job that trains on to its end saves too, but not because of the signal.
    if (!result.saved_after || !result.has_stopped_for_the_signal) continue;
    ++answers.saved;
    answers.was_killed = answers.was_killed || !result.ended_after;
    answers.to_save = std::max(answers.to_save, *result.saved_after);
    answers.to_end = std::max(answers.to_end, result.ended_after.value_or(Duration()));
  }
  for (const auto& [signal, answers] : all) {
    exploration.signals[signal_name(signal)] = {answers.caught, answers.saved};
    const std::string start =
        fmt::format("{} was caught in {}", signal_name(signal), counted(answers.caught, "trial"));
    if (answers.saved == 0) {
      judgement.confirm(start + ", and the job never saved a checkpoint and then stopped");
      continue;
    }
    // That save may have been due anyway, so the words name no cause.
    const std::string text = fmt::format(
        "{}, and the job saved and then stopped in {}. Saving took up to {} of a grace period of {}, and {}",
        start, answers.saved, format_duration(answers.to_save), format_duration(grace),
        answers.was_killed ? "it did not always end by itself"
                           : "it ended within " + format_duration(std::max(answers.to_save, answers.to_end)));
    answers.to_save <= grace ? judgement.confirm(text) : judgement.warn(FindingKind::lost_progress, text);
  }
}

}  // namespace derail
