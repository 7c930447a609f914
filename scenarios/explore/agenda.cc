#include "derail/scenarios/explore/agenda.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/scenarios/explore/lost_progress.h"
#include "derail/scenarios/explore/points.h"
#include "derail/supervisor/interruption.h"

namespace derail {
namespace {

using State = Trial::State;

constexpr int urgent = -100;

}  // namespace

Agenda::Agenda(Subject& subject, Timeline baseline, const ExploreOptions& options, const Means& means)
    : subject_(subject), options_(options), means_(means), twins_(subject) {
  const Timeline& clean = timelines_.emplace_back(std::move(baseline));
  if (!clean.history.all<Leaked>().empty()) add({{.live = std::vector<Fault>()}});
  std::vector<Trial> orders = plan_orders(clean, means.pace);
  orders_pending_ = orders.size();
  if (orders.empty()) add_points_of(clean);
  if (!orders.empty()) subject_.order = orders[0].live.value_or(std::vector<Fault>());
  add(std::move(orders));
}

// Every shard needs the crashes between saves, to know where a resume must not fall behind, and the runs that
// give further timelines.
void Agenda::deal_out(Trial& trial, size_t place) {
  if (trial.timeline == nullptr) return;
  const uint64_t start = digest_of(trial.timeline->title, 0);
  plan_ += digest_of(fmt::format("{} {} {}", name_of(trial.family), trial.cut.operations, place), start);
  const Shard& shard = options_.shard;
  if (shard.count == 0 || std::cmp_equal((start % shard.count + place) % shard.count + 1, shard.number))
    return;
  left_to_others_.insert(trial.family);
  trial.is_for_another_shard = !std::exchange(trial.is_reference, true);
  if (trial.journal_title.empty() && !(trial.is_plain_crash() && trial.timeline->is_between_saves(trial.cut)))
    trial.state = State::skipped;
}

void Agenda::add(std::vector<Trial> trials) {
  for (size_t place = 0; place < trials.size(); ++place) {
    Trial& trial = trials_.emplace_back(std::move(trials[place]));
    deal_out(trial, place);
    trial.folder = options_.folder / "trials" / std::to_string(trial.number = trials_.size());
    // The runs with held ranks are baselines of a kind, and take place whatever the budget.
    if (trial.state == State::waiting)
      queue_.emplace(trial.timeline == nullptr ? urgent : trial.priority, &trial);
  }
}

void Agenda::add_points_of(const Timeline& timeline) {
  const bool is_first = first_ == nullptr;
  if (is_first) first_ = &timeline;
  add(plan_states(subject_, timeline, options_.families, is_first));
  if (is_first) add(plan_live(subject_, timeline, options_.families, means_.pace));
}

void Agenda::start(Trial& trial, Slots& slots) {
  trial.twin = trial.state == State::waiting ? twins_.find(trial) : nullptr;
  if (trial.twin != nullptr) return note_done(false);
  trial.state = State::running;
  TrialMeans means{.warm = means_.warm.plan_for(trial)};
  if (!trial.journal_title.empty())
    means.journal = means_.testbed.workspace().store() / fmt::format("journal-{}", journals_++);
  slots.start(
      [&] {
        try {
          return encode(run_trial(means_.testbed, subject_, trial, means));
        } catch (const std::runtime_error& error) {
          return encode(TrialResult{{{"not-checked", Severity::inconclusive,
                                      fmt::format("derail could not do its work: {}", error.what())}}});
        }
      },
      [this, &trial, journal = means.journal](const std::string& answer) {
        finish(trial, decode_result(answer), journal);
      });
}

void Agenda::add_timeline_of(Trial& trial, const Path& journal) {
  Timeline timeline = timeline_of(subject_, trial, journal);
  // A run that had to fall back on `command` is two attempts in one journal.
  if (std::ssize(timeline.history.all<Restarted>()) != timeline.attempt) return;
  const Timeline& added = timelines_.emplace_back(std::move(timeline));
  given_[trial.number] = &added;
  if (added.attempt > 0) twins_.note_origin(added, trial);
  if (orders_pending_ == 0) add_points_of(added);
}

void Agenda::finish(Trial& trial, TrialResult result, const Path& journal) {
  const bool is_in_doubt = !result.findings.empty() && result.findings[0].severity == Severity::inconclusive;
  if (result.was_warm && is_in_doubt) {
    trial.must_be_cold = true;
    queue_.emplace(urgent, &trial);
    return note_done(false);
  }
  trial.state = State::done;
  trial.result = std::move(result);
  twins_.learn_from(trial);
  const bool has_failed = trial.result.error() != nullptr && trial.result.has_landed;
  if (!journal.empty() && !has_failed && is_present(journal) && !given_.contains(trial.number))
    add_timeline_of(trial, journal);
  if (trial.live && !trial.journal_title.empty() && orders_pending_ > 0 && --orders_pending_ == 0) {
    if (given_.empty()) add_points_of(timelines_.front());
    for (const auto& [number, timeline] : given_) add_points_of(*timeline);
  }
  if (!has_failed) remove_results(trial.folder);
  note_done(has_failed && !trial.is_reference);
}

void Agenda::note_done(bool has_failed) {
  ++done_;
  failed_ += has_failed ? 1 : 0;
  if (options_.on_progress) options_.on_progress(done_, started_ + std::ssize(queue_), failed_);
}

void Agenda::work_in(int slots) {
  Slots running(means_.testbed.workspace(), slots);
  while (!was_interrupted()) {
    const bool has_time = !means_.deadline || Clock::now() < *means_.deadline;
    if (!queue_.empty() && running.has_room() && (has_time || queue_.begin()->first == urgent)) {
      ++started_;
      start(*queue_.extract(queue_.begin()).mapped(), running);
    } else if (running.is_idle()) {
      return;
    } else {
      running.wait();
    }
  }
}

void Agenda::work() {
  unsettle();
  work_in(means_.slots);
  // A slot is a mount of its own, so a rename into it from elsewhere fails there, and may not outside.
  for (Trial& trial : trials_) {
    if (means_.slots > 1 && trial.result.has_crossed_mounts && trial.result.error() != nullptr)
      queue_.emplace(trial.priority, &trial);
  }
  work_in(1);
}

void Agenda::repeat(Trial& trial, bool is_urgent) {
  unsettle();
  queue_.emplace(is_urgent ? urgent : trial.priority, &trial);
}

void Agenda::repeat_all_warm() {
  unsettle();
  twins_.forget_all();
  for (Trial& trial : trials_) {
    const bool was_warm = trial.state == State::done && trial.result.was_warm;
    if (!was_warm && trial.twin == nullptr) continue;
    const bool has_failed = was_warm && trial.result.error() != nullptr;
    trial.twin = nullptr;
    if (!has_failed) trial.state = State::waiting;
    queue_.emplace(has_failed ? urgent + 1 : trial.priority, &trial);
  }
}

void Agenda::settle() {
  unsettle();
  for (const Trial& trial : trials_) unsettled_.push_back(trial.result);
  for (Trial& trial : trials_) {
    if (trial.twin == nullptr || trial.twin->state != State::done) continue;
    trial.state = State::identical;
    trial.result = trial.twin->result;
    trial.result.is_ahead = false;
  }
  if (first_ != nullptr) find_lost_progress(subject_, trials_, timelines_, *first_);
}

void Agenda::unsettle() {
  for (size_t index = 0; index < unsettled_.size(); ++index) {
    Trial& trial = trials_[index];
    trial.result = std::move(unsettled_[index]);
    trial.floor = 0;
    if (trial.state == State::identical) trial.state = State::waiting;
  }
  unsettled_.clear();
}

}  // namespace derail
