#include "derail/supervisor/local/progress_reader.h"

#include "derail/core/history_format.h"
#include "derail/core/text.h"

namespace derail {
namespace {

constexpr size_t most_bytes_of_lines = size_t{16} << 20;
constexpr size_t longest_line = 1000;

}  // namespace

ProgressReader::ProgressReader(const Job& job, const Workspace& workspace, const RecordingOptions& options,
                               Recorder& recorder, Tracer& tracer, FaultDispatcher& faults,
                               std::function<void(bool)> on_progress)
    : recorder_(recorder),
      faults_(faults),
      on_progress_(std::move(on_progress)),
      checkpoints_(job, workspace, recorder, tracer),
      bytes_of_lines_left_(options.is_learning && !job.progress ? most_bytes_of_lines : 0) {
  if (job.progress) progress_.emplace(*job.progress);
  for (const std::string& pattern : options.watched_output) watched_.emplace_back(pattern);
}

void ProgressReader::on_bytes() const {
  if (!progress_) on_progress_(false);
}

void ProgressReader::on_line(TaskRun& run, std::string_view line) {
  if (run.is_abandoned) return;
  for (size_t index = 0; index < watched_.size(); ++index) {
    if (run.matched_patterns.contains(index) || !watched_[index].is_found_in(line)) continue;
    run.matched_patterns.insert(index);
    recorder_.record(OutputMatched{run.who, watched_[index].source(), std::string(line.substr(0, 500))});
  }
  if (progress_ && !run.steps_through_library) {
    for (ProgressMatch& match : read_progress(*progress_, line, run.output.is_redrawn()))
      on_match(run, std::move(match));
  }
  if (!line.empty() && line.size() <= std::min(longest_line, bytes_of_lines_left_) &&
      !run.steps_through_library) {
    bytes_of_lines_left_ -= line.size();
    recorder_.record(LinePrinted{run.who, std::string(line), run.output.is_redrawn()});
  }
  if (run.is_running() && faults_.schedule().watches_lines())
    faults_.fire(faults_.schedule().on_line(run.info.rank, line));
}

void ProgressReader::on_match(TaskRun& run, ProgressMatch match) {
  auto [step, epoch, values, is_empty_bar] = std::move(match);
  // A bar that is redrawn with the same numbers has not moved.
  const bool is_new_epoch = epoch && epoch != run.last_epoch;
  if (is_new_epoch || (step && step != run.last_step) || (!step && !epoch)) on_progress_(true);
  if (is_new_epoch) on_epoch(run, *epoch);
  if (!step) return;
  if (is_empty_bar) {
    if (run.is_running()) faults_.fire(faults_.schedule().on_step(run.info.rank, 0));
    return;
  }
  on_step(run, *step, std::move(values));
  checkpoints_.on_step(run, *step);
}

void ProgressReader::on_rank_line(TaskRun& run, int rank, std::string_view line, bool is_redrawn) {
  if (!progress_ || run.steps_through_library) return;
  for (ProgressMatch& match : read_progress(*progress_, line, is_redrawn)) {
    if (match.epoch) rank_epochs_[{run.who, rank}] = match.epoch;
    if (match.step && !match.is_empty_bar)
      on_rank_step(run, rank, bounded_step(*match.step), std::move(match.values));
  }
}

void ProgressReader::on_rank_step(TaskRun& run, int rank, int64_t step, ReportedValues values) {
  if (run.is_abandoned) return;
  recorder_.record(RankStepped{run.who, rank, step, rank_epochs_[{run.who, rank}], std::move(values)});
  if (run.is_running()) faults_.fire(faults_.schedule().on_rank_step(run.info.rank, rank, step));
}

void ProgressReader::on_watched_step(TaskRun& run, int64_t step) {
  run.output.catch_up();
  on_progress_(true);
  on_step(run, bounded_step(step), {});
  checkpoints_.on_step(run, bounded_step(step));
}

void ProgressReader::on_step(TaskRun& run, int64_t step, ReportedValues values) {
  run.last_step = step;
  run.has_lost_its_workload = false;
  run.output.traceback().forget();
  recorder_.record(StepReported{run.who, step, run.last_epoch, std::move(values)});
  if (run.is_running()) faults_.fire(faults_.schedule().on_step(run.info.rank, step));
}

void ProgressReader::on_epoch(TaskRun& run, int64_t epoch) {
  run.last_epoch = epoch;
  recorder_.record(EpochReported{run.who, epoch});
  if (run.is_running()) faults_.fire(faults_.schedule().on_epoch(run.info.rank, epoch));
}

protocol::Answer ProgressReader::on_message(TaskRun& run, std::optional<int> own_rank,
                                            const protocol::Message& message, std::string_view text) {
  if (run.is_abandoned) return {};
  // What it printed before the call comes first.
  if (message.awaits_answer != 0) run.output.catch_up();
  return run.answer_call(message, text, own_rank, [&] { on_call(run, own_rank, message, text); });
}

void ProgressReader::on_call(TaskRun& run, std::optional<int> own_rank, const protocol::Message& message,
                             std::string_view text) {
  using protocol::Topic;
  on_progress_(message.topic == Topic::step);
  const int64_t number = bounded_step(message.number);
  std::string_view point = text;
  switch (message.topic) {
    case Topic::step: {
      run.steps_through_library = true;
      const std::vector<std::string_view> fields = split(text, '\0');
      ReportedValues values;
      for (size_t index = 0; index + 1 < fields.size(); index += 2)
        values.emplace_back(fields[index], fields[index + 1]);
      on_step(run, number, values);
      if (own_rank) on_rank_step(run, *own_rank, number, std::move(values));
      // Only while the worker waits is it certain that it has not run ahead.
      if (run.is_in_call() && !has_announced_a_save_) checkpoints_.on_step(run, number);
      return;
    }
    case Topic::epoch:
      if (own_rank) rank_epochs_[{run.who, *own_rank}] = number;
      return on_epoch(run, number);
    case Topic::saved:
      has_announced_a_save_ = true;
      recorder_.record(Saved{run.who, number});
      point = "saved";
      break;
    case Topic::resumed:
      recorder_.record(Resumed{run.who, number});
      point = "resumed";
      break;
    case Topic::point:
    case Topic::offer:
      break;
    default:
      return;
  }
  if (run.is_running()) faults_.fire(faults_.schedule().on_point(run.info.rank, point, own_rank));
}

}  // namespace derail
