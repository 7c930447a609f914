#include "derail/scenarios/analysis/restores.h"

#include <fmt/format.h>

#include <algorithm>

#include "derail/inject/kinds.h"

namespace derail {
namespace {

using Result = Restore::Result;

constexpr int before_any_save = -1;

class RestoreFinder {
 public:
  RestoreFinder(const History& history, const StepIndex& steps, const SaveLayout& layout,
                const ObservedSaves& saves)
      : history_(history), steps_(steps), layout_(layout), saves_(saves), numbers_(saves.all.size()) {}

  std::vector<Restore> run() {
    std::vector<size_t> starts = {0};
    for (size_t index = 0; index < history_.events.size(); ++index) {
      if (std::holds_alternative<Restarted>(history_.events[index].data)) starts.push_back(index);
    }
    starts.push_back(history_.events.size());
    std::vector<Restore> restores;
    for (int attempt = 0; attempt + 1 < std::ssize(starts); ++attempt) {
      const Attempt span{attempt, starts[attempt], starts[attempt + 1]};
      if (attempt > 0) restores.push_back(judge(span));
      take_in(span);
    }
    return restores;
  }

 private:
  struct Attempt {
    int number;
    size_t begin;
    size_t end;
  };

  std::optional<Restore::Save> summary_of(int save) const {
    if (save == before_any_save) return std::nullopt;
    return Restore::Save{numbers_[save], layout_.is_log_behind ? std::nullopt : saves_.all[save].step,
                         saves_.all[save].file};
  }

  int count_saves(const Attempt& attempt) const {
    return static_cast<int>(std::ranges::count_if(saves_.all, [&](const ObservedSave& save) {
      return save.attempt == attempt.number && save.has_data;
    }));
  }

  // A resumed job that has gone on to its next save is done with this one, whatever it has left out. That
  // does not hold if its index lags behind.
  bool is_complete(size_t index) const {
    const ObservedSave& save = saves_.all[index];
    const bool is_followed = index + 1 < saves_.all.size() && saves_.all[index + 1].attempt == save.attempt &&
                             saves_.all[index + 1].has_data;
    // The file that is updated in place may be made under another name.
    if (layout_.is_in_place && layout_.staged_for.contains(PathShape(save.file).shape)) return false;
    // Which of a database's calls commits is not to be seen, so only training on shows that it is done.
    if (layout_.is_in_place && layout_.members.size() > 1) {
      return is_followed && !save.is_torn && save.step && saves_.all[index + 1].step > save.step &&
             !layout_.is_log_behind;
    }
    return is_whole(save, layout_) ||
           (save.attempt > 0 && is_followed && layout_.are_all_whole && layout_.saves > 0 &&
            layout_.lagging.empty() && !save.is_asynchronous && !save.is_shared && !save.is_torn);
  }

  // Moves on to the newest save that the attempt has completed.
  void take_in(const Attempt& attempt) {
    size_t damaged_at = 0;
    size_t refused_at = SIZE_MAX;
    size_t warned_at = SIZE_MAX;
    for (size_t index = attempt.begin; index < attempt.end; ++index) {
      const EventData& data = history_.events[index].data;
      if (const auto* fault = std::get_if<FaultFired>(&data)) {
        if (fault->effect == Effect::damage) damaged_at = index;
        has_lost_power_ = has_lost_power_ || type_of(fault->kind) == FaultType::power_loss;
        is_off_schedule_ = is_off_schedule_ || fault->effect == Effect::notice;
        if (fault->effect == Effect::notice) warned_at = std::min(warned_at, index);
      }
      if (const auto* felt = std::get_if<FaultFelt>(&data); felt != nullptr && felt->error != 0)
        refused_at = std::min(refused_at, index);
    }
    if (damaged_at > 0) due_ = before_any_save;
    int number = base_;
    for (size_t index = 0; index < saves_.all.size(); ++index) {
      const ObservedSave& save = saves_.all[index];
      if (save.attempt != attempt.number) continue;
      numbers_[index] = number += save.has_data ? 1 : 0;
      if (save.events.front() > warned_at) saves_after_a_warning_.insert(static_cast<int>(index));
      if (save.events.front() > damaged_at && save.events.back() < refused_at && is_complete(index))
        due_ = static_cast<int>(index);
      has_made_last_save_ = has_made_last_save_ ||
                            (number >= layout_.saves && !save.is_torn && includes(save.calls, layout_.last));
      const bool may_be_last = layout_.is_regular == false || number >= layout_.saves;
      if (!save.has_data && layout_.ends_with_clean_up && may_be_last) is_over_ = true;
    }
    is_off_schedule_ =
        is_off_schedule_ || (attempt.number > 0 && number > base_ && layout_.saves_on_resume != 0);
    const std::optional<int64_t> reached = steps_.at(attempt.end);
    if (reached && layout_.last_step && *reached >= *layout_.last_step) is_over_ = true;
  }

  // The save that follows the last step must not cost the one before it, any more than the others may.
  bool is_last_save_to_come() const {
    return due_ != before_any_save && numbers_[due_] < layout_.saves && layout_.is_regular != false &&
           !has_made_last_save_ && !layout_.ends_with_clean_up;
  }

  // What it reads from then on, such as its best weights, is no part of its restore.
  bool has_trained_and_saved(const Attempt& attempt, size_t event) const {
    return std::ranges::any_of(saves_.all, [&](const ObservedSave& save) {
      return save.attempt == attempt.number && save.has_data && save.events.front() < event &&
             !steps_.between(attempt.begin, save.events.front()).empty();
    });
  }

  int newest_read(const Attempt& attempt, Restore& restore) {
    std::pair<bool, int> best = {false, before_any_save};
    last_read_ = before_any_save;
    for (auto read = saves_.read.lower_bound(attempt.begin);
         read != saves_.read.end() && read->first < attempt.end; ++read) {
      const int save = read->second;
      if (saves_.all[save].attempt >= attempt.number) continue;
      if (best.second != before_any_save && has_trained_and_saved(attempt, read->first)) break;
      const std::string& path = std::get<FileCalled>(history_.events[read->first].data).path;
      if (std::ranges::count(restore.files, path) == 0) restore.files.push_back(path);
      last_read_ = save;
      const bool is_bulk = layout_.largest_files.contains(layout_.key_of(path));
      if (best.second == before_any_save ||
          std::pair(is_bulk, numbers_[save]) >= std::pair(best.first, numbers_[best.second]))
        best = {is_bulk, save};
    }
    return best.second;
  }

  std::optional<int64_t> step_before(int save) const {
    for (int earlier = save - 1; earlier >= 0; --earlier) {
      if (numbers_[earlier] == numbers_[save] - 1 && saves_.all[earlier].has_data)
        return saves_.all[earlier].step;
    }
    return numbers_[save] == 1 ? std::optional<int64_t>(0) : std::nullopt;
  }

  std::optional<int64_t> step_of_last_regular_save() const {
    int first = due_;
    while (saves_after_a_warning_.contains(first - 1) &&
           saves_.all[first - 1].attempt == saves_.all[due_].attempt &&
           saves_.all[first - 1].step == saves_.all[due_].step)
      --first;
    return step_before(first);
  }

  // The log leaves out no more steps than the baseline's.
  bool is_dense(const std::vector<int64_t>& steps) const {
    return layout_.stride > 0 && !steps.empty() && (steps.size() < 2 || stride_of(steps) == layout_.stride);
  }

  // What the log says of the save that is due. A job may print a step before or after it saves.
  Result judge_by_steps(const std::vector<int64_t>& steps, bool has_read_it) const {
    const ObservedSave& save = saves_.all[due_];
    if (steps.empty() || !save.step) return Result::unproven;
    const int64_t stride = std::max<int64_t>(layout_.stride, 1);
    if (is_dense(steps) && !layout_.is_log_behind &&
        steps[0] >= *save.step + (stride > 1 || *save.step <= 1 ? 1 : 0))
      return Result::kept;
    if (steps[0] + 1 >= *save.step) return Result::unproven;
    if (!has_read_it) return Result::lost;
    // The save may hold an earlier step than the one after which it was written.
    const bool is_back_a_save = save.is_asynchronous
                                    ? numbers_[due_] > 1 && is_dense(steps) && steps[0] <= stride
                                    : steps[0] <= step_before(due_).value_or(0) + stride;
    return is_back_a_save ? Result::lost : Result::unproven;
  }

  // What the saves that it had left to make say.
  Result judge_by_saves(int made, bool has_read_it, bool has_read_older) const {
    const int number = numbers_[due_];
    const int left = layout_.saves - number;
    if (layout_.is_regular == false) {
      // That the job goes on from a complete save says nothing of what it does with a torn one.
      const bool is_shown =
          2 * made <= layout_.fewest_saves || (last_read_ != before_any_save && is_complete(last_read_));
      return has_read_it && layout_.has_skipped_saves && is_shown ? Result::kept : Result::unproven;
    }
    // Some jobs save once more as they resume.
    const int again =
        layout_.saves_on_resume.value_or(number > 1 && !has_lost_power_ && !has_read_older ? 1 : 0);
    if (made <= left + (has_read_it ? again : 0)) return Result::kept;
    // Many save after their loop, also if they had no step left to do.
    if (left == 0 && made == 1 && number > 1 && has_read_it && !has_read_older) return Result::kept;
    if (made >= layout_.saves && number > (is_off_schedule_ ? 2 : 1)) return Result::lost;
    return is_off_schedule_ && has_read_it && made <= left + 2 ? Result::kept : Result::unproven;
  }

  // Then it has trained those steps again, even if it makes just as many saves as were left, which a job that
  // saves on a timer may by chance.
  bool saves_an_earlier_step(const Attempt& attempt) const {
    const std::optional<int64_t> due = saves_.all[due_].step;
    return due && layout_.stride > 0 && !layout_.is_log_behind &&
           std::ranges::any_of(saves_.all, [&](const ObservedSave& save) {
             return save.attempt == attempt.number && save.has_data && save.step && *save.step < *due;
           });
  }

  Result judge_progress(const Attempt& attempt, const Restore& restore,
                        const std::vector<int64_t>& steps) const {
    if (!restore.due) return Result::kept;
    // A file that is updated in place holds every save.
    const bool has_read_it =
        restore.read && (layout_.is_in_place || restore.read->number >= restore.due->number);
    if (restore.read && !has_read_it) return Result::lost;
    const bool has_read_older =
        std::any_of(saves_.read.lower_bound(restore.event), saves_.read.end(), [&](const auto& read) {
          return numbers_[read.second] > 0 && numbers_[read.second] < restore.due->number;
        });
    const Result by_steps = judge_by_steps(steps, has_read_it);
    // Such a save may rightly hold the last state that was whole, as that of the last epoch's end.
    if (saves_after_a_warning_.contains(due_) && has_read_it && !has_read_older && is_dense(steps) &&
        !layout_.is_log_behind && steps[0] > step_of_last_regular_save().value_or(INT64_MAX))
      return Result::kept;
    const bool can_count = restore.saves_made && layout_.saves > 0;
    // A loop that skips the batches before its checkpoint may print them all the same.
    const bool has_skipped = can_count && has_read_it && layout_.is_regular != false && !is_off_schedule_ &&
                             *restore.saves_made == layout_.saves - restore.due->number &&
                             !saves_an_earlier_step(attempt);
    if (by_steps != Result::unproven && !has_skipped) return by_steps;
    const Result by_saves =
        can_count ? judge_by_saves(*restore.saves_made, has_read_it, has_read_older) : Result::unproven;
    if (by_saves != Result::unproven) return by_saves;
    // A job may go by the names of its files alone, so one that opens none has to show that it begins again.
    if (!has_read_it && can_count && *restore.saves_made >= layout_.saves) return Result::lost;
    return has_read_it && !restore.saves_made ? Result::kept : Result::unproven;
  }

  // Then it may rightly fall back on an older save.
  bool was_refused_before_it_trained(const Attempt& attempt) const {
    for (size_t index = attempt.begin; index < attempt.end; ++index) {
      const EventData& data = history_.events[index].data;
      const auto* call = std::get_if<FileCalled>(&data);
      if (std::holds_alternative<StepReported>(data) || (call != nullptr && call->op == FileOp::write)) break;
      if (const auto* felt = std::get_if<FaultFelt>(&data); felt != nullptr && felt->error != 0) return true;
    }
    return false;
  }

  Restore judge(const Attempt& attempt) {
    Restore restore{.event = attempt.begin,
                    .due = is_over_ && !is_last_save_to_come() ? std::nullopt : summary_of(due_),
                    .is_after_training = is_over_};
    const int read = newest_read(attempt, restore);
    restore.read = summary_of(read);
    const std::vector<int64_t> steps = steps_.between(attempt.begin, attempt.end);
    if (attempt.end == history_.events.size() && history_.outcome() == Outcome::completed)
      restore.saves_made = count_saves(attempt);
    // A job that starts over beside its old saves may give the new ones other names, which are not counted.
    if (restore.saves_made && !restore.read && restore.due && restore.due->number > 1 &&
        layout_.files_written > 0 &&
        count_files_written(history_, attempt.begin, attempt.end) >= layout_.files_written)
      restore.saves_made = std::max(*restore.saves_made, layout_.saves);
    if (steps.empty() && count_saves(attempt) == 0 && !restore.saves_made) return restore;
    if (restore.due && restore.read && read < due_ && was_refused_before_it_trained(attempt))
      restore.due = summary_of(due_ = read);
    // The resume that failed is judged, and not the first command that follows it.
    const bool falls_back = std::get<Restarted>(history_.events[attempt.begin].data).without_resuming;
    restore.result = falls_back ? Result::kept : judge_progress(attempt, restore, steps);
    const bool has_begun_again =
        restore.saves_made >= layout_.saves || (!steps.empty() && steps[0] <= layout_.stride);
    const std::vector<int64_t> earlier = steps_.between(0, attempt.begin);
    restore.goes_on_counting = !restore.read && !falls_back && is_dense(steps) && !layout_.is_log_behind &&
                               !earlier.empty() && steps[0] > earlier[0];
    restore.has_started_over =
        !restore.goes_on_counting &&
        (restore.result == Result::lost ? !restore.read || has_begun_again
                                        : !restore.read && (!restore.due || falls_back));
    if (restore.has_started_over) {
      due_ = before_any_save;
      is_over_ = has_made_last_save_ = false;
    } else if (restore.read && (restore.result == Result::lost || due_ == before_any_save)) {
      due_ = is_complete(read) && restore.due ? read : before_any_save;
    }
    base_ = restore.has_started_over  ? 0
            : restore.read            ? restore.read->number
            : due_ != before_any_save ? numbers_[due_]
                                      : 0;
    return restore;
  }

  const History& history_;
  const StepIndex& steps_;
  const SaveLayout& layout_;
  const ObservedSaves& saves_;
  std::vector<int> numbers_;             // By save.
  std::set<int> saves_after_a_warning_;  // A signal or an exception.
  int due_ = before_any_save;
  int last_read_ = before_any_save;  // By this attempt.
  int base_ = 0;                     // The number of the save that this attempt went on from.
  bool is_over_ = false;
  bool has_made_last_save_ = false;
  bool has_lost_power_ = false;
  bool is_off_schedule_ = false;  // There may have been a save that an uninterrupted run does not make.
};

}  // namespace

std::vector<Restore> find_restores(const History& history, const StepIndex& steps, const SaveLayout& layout,
                                   const ObservedSaves& saves) {
  return RestoreFinder(history, steps, layout, saves).run();
}

std::string describe(const Restore::Save& save) {
  return save.step ? fmt::format("the save after step {}", *save.step) : fmt::format("save {}", save.number);
}

}  // namespace derail
