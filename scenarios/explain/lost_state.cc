#include "derail/scenarios/explain/lost_state.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "derail/core/history_format.h"
#include "derail/core/ranges.h"
#include "derail/core/text.h"
#include "derail/scenarios/checks/checks.h"
#include "derail/scenarios/engine/noise.h"
#include "derail/scenarios/explain/next_save.h"
#include "derail/scenarios/explain/proof.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail {
namespace {

using Part = StateDiagnosis::Part;

constexpr int slowdown_by_watching = 3;
constexpr Duration time_for_watching = std::chrono::seconds(30);

// A clean run is watched first and keeps its state, and then the failing trial is compared with it. That is
// the very run which wrote the checkpoint, as far as the job repeats. If it has noise, each trial runs from
// the start instead, and its first attempt is the reference.
class Diagnoser {
 public:
  Diagnoser(Testbed& testbed, const Baseline& baseline, TrialSpec spec, Deadline deadline)
      : testbed_(testbed),
        baseline_(baseline),
        spec_(std::move(spec)),
        deadline_(deadline),
        folder_(testbed.workspace().store() / "diagnosis"),
        is_noisy_(spec_.scenario.expect.exact_state) {
    Job& job = spec_.scenario.job;
    for (std::optional<Duration>* limit : {&job.timeout, &job.hang_timeout, &job.start_timeout}) {
      if (*limit && *limit < forever) *limit = slowdown_by_watching * **limit + time_for_watching;
    }
    spec_.scenario.expect.findings.clear();
    spec_.folder.clear();
    spec_.warm.reset();
    std::filesystem::create_directories(folder_);
  }
  Diagnoser(const Diagnoser&) = delete;
  ~Diagnoser() { remove_tree(folder_); }

  StateDiagnosis run() {
    if (!observe()) return std::move(diagnosis_);
    if (!can_put_back() && !steps().empty()) {
      watch_.at_steps = steps();
      if (!observe()) return std::move(diagnosis_);
    }
    collect_parts();
    const Finding* diverged = control_.error_of(FindingKind::diverged);
    if (diverged == nullptr || diverged->reason == Reason::inexact_state) {
      diagnosis_.proof = is_noisy_ ? "the effect is within the job's noise, so putting back cannot show it"
                                   : "the job did not diverge while it was watched";
      blame_without_proof();
    } else if (!diagnosis_.others.empty()) {
      prove();
    }
    if (diagnosis_.lost.empty() && clean_) look_from_outside();
    // A library's progress bars and thread ids are of no interest, and the innocent need no mending.
    std::erase_if(diagnosis_.others, [](const Part& part) {
      return part.seen.kind == "variable" && part.seen.priority && !part.seen.may_matter;
    });
    for (Part& part : diagnosis_.others) part.seen.fix.clear();
    return std::move(diagnosis_);
  }

 private:
  bool may_go_on() {
    if (!was_interrupted() && !has_passed(deadline_)) return true;
    note("the search for lost state was cut short");
    return false;
  }

  void note(const std::string& text) {
    if (!contains(diagnosis_.notes, text)) diagnosis_.notes.push_back(text);
  }

  bool watch_clean_run() {
    RunPlan plan = plan_clean_run(baseline_, Stage::second_baseline, {});
    plan.options.state = watch_;
    plan.options.state->folder = folder_ / "reference";
    plan.options.record_file_calls = true;
    plan.options.journal = folder_ / "clean";
    remove_tree(plan.options.journal);
    ++diagnosis_.trials;
    History history = testbed_.run(spec_.scenario, std::move(plan));
    // Watching takes time, so a job that saves on a timer may make its last save at another step.
    std::erase_if(history.events, [](const Event& event) {
      const auto* compared = std::get_if<Compared>(&event.data);
      return compared != nullptr && compared->may_be_of_another_step &&
             compared->scope == Compared::Scope::state;
    });
    const auto differences = [&](const History& run) {
      return differences_between(baseline_.clean.baseline.value_or(History()), run, spec_.scenario.expect);
    };
    if (const auto failure = baseline_failure(spec_.scenario, history)) {
      note("the state was not looked at, since the job fails while it is watched: " + *failure);
      return false;
    }
    if (differences(history).size() > differences(baseline_.clean.second_baseline.value_or(history)).size()) {
      note("the state was not compared, since a watched run differs from the others: " +
           differences(history)[0]);
      return false;
    }
    // A plain loop is found at its first save, and its steps are counted from the start only in the next run.
    const auto results = history.all<StateCompared>();
    if (diagnosis_.trials == 1 &&
        std::ranges::any_of(results, [](const auto& one) { return !one->step && one->failure.empty(); }))
      return watch_clean_run();
    if (const auto why = why_state_is_unseen(history)) note("the state was not seen: " + *why);
    if (is_present(folder_ / "clean")) clean_ = Timeline{"", read_journal(folder_ / "clean"), history};
    return true;
  }

  bool observe() {
    watch_.references.clear();
    if (!may_go_on() || (!is_noisy_ && !watch_clean_run()) || !may_go_on()) return false;
    if (!is_noisy_) watch_.references = {folder_ / "reference"};
    TrialSpec spec = spec_;
    spec.state = watch_;
    spec.state->explains = true;
    spec.folder = folder_ / "control";
    spec.journal = folder_ / "resumed";
    ++diagnosis_.trials;
    control_ = run_alone(testbed_, baseline_, std::move(spec));
    std::erase_if(control_.states, [&](const StateCompared& state) {
      if (!state.failure.empty()) note("the state was not seen: " + state.failure);
      return !state.is_resume;
    });
    if (control_.states.empty() && diagnosis_.notes.empty())
      note("the state was not compared, since the resume made no further step");
    return true;
  }

  bool can_put_back() const { return std::ranges::all_of(control_.states, &StateCompared::can_put_back); }

  std::vector<int64_t> steps() const {
    std::vector<int64_t> found;
    for (const StateCompared& state : control_.states) {
      if (state.step) found.push_back(*state.step);
    }
    return found;
  }

  // One row for each part and rank. Of several resumes, the first in which it differs stands for all.
  void collect_parts() {
    std::vector<Part>& parts = diagnosis_.others;
    for (const StateCompared& state : control_.states) {
      if (!diagnosis_.step) diagnosis_.step = state.step;
      if (state.parts.empty()) note("the state was not compared, since it is like that of no earlier step");
      if (!state.samples.empty())
        diagnosis_.samples.push_back(fmt::format("rank {}: {}", state.rank, state.samples));
      if (!state.unreadable.empty()) note("these raised when they were looked at: " + join(state.unreadable));
      for (const StatePart& seen : state.parts) {
        const auto known = std::ranges::find_if(
            parts, [&](const Part& part) { return part.seen.id == seen.id && part.rank == state.rank; });
        if (known == parts.end())
          parts.push_back({seen, state.rank});
        else if (!known->seen.priority && seen.priority)
          known->seen = seen;
      }
    }
  }

  bool rejoins(const std::function<bool(const std::string& id, int rank)>& is_put_back) {
    if (!may_go_on()) return false;
    TrialSpec spec = spec_;
    StateWatch& watch = spec.state.emplace(watch_);
    for (const StateCompared& state : control_.states) {
      StateWatch::PutBack& wanted = watch.put_back.emplace_back(
          StateWatch::PutBack{state.who.number, state.rank, state.step.value_or(0)});
      for (const StatePart& part : state.parts) {
        if (part.priority && is_put_back(part.id, state.rank)) wanted.ids.push_back(part.id);
      }
    }
    ++diagnosis_.trials;
    const TrialResult result = run_alone(testbed_, baseline_, std::move(spec));
    for (const StateCompared& state : result.states) {
      for (const StatePart& part : state.parts) {
        if (part.cannot_be_put_back) immutable_.insert(part.name);
      }
    }
    // Watching slows a job down, and if it saves on a timer, its saves then no longer show that it has
    // resumed.
    const bool has_resumed = std::ranges::any_of(result.states, &StateCompared::has_full_record);
    return result.has_landed && !result.was_bound_to_differ &&
           std::ranges::all_of(result.findings, [&](const Finding& finding) {
             // What was not put back differs, of course. The proof is in how the job ends.
             const bool is_of_the_state =
                 finding.reason == Reason::inexact_state || finding.reason == Reason::hidden_by_noise;
             return finding.severity == Severity::warning || is_of_the_state ||
                    (has_resumed && finding.reason == Reason::unproven_resume) ||
                    (finding.kind != FindingKind::diverged && control_.error_of(finding.kind) != nullptr);
           });
  }

  void blame(const std::function<bool(const Part&)>& is_lost, bool is_proved) {
    std::erase_if(diagnosis_.others, [&](const Part& part) {
      return is_lost(part) && (diagnosis_.lost.push_back({part.seen, part.rank, is_proved}), true);
    });
  }

  // A variable that merely differs may be a timer, so only what training is known to use is named.
  void blame_without_proof() {
    blame([](const Part& part) { return !part.seen.is_equal && part.seen.must_be_equal; }, false);
    blame([](const Part& part) { return part.seen.kind == "data" && part.seen.priority == 0; }, false);
    std::set<std::string> variables;
    for (const Part& part : diagnosis_.others) {
      if (part.seen.may_matter && !part.seen.is_equal)
        variables.insert(part.seen.name + (part.seen.detail.empty() ? "" : " (" + part.seen.detail + ")"));
    }
    if (!variables.empty())
      note("these differ too, and may not matter: " + join_some({variables.begin(), variables.end()}, 6));
    if (!immutable_.empty())
      note("these cannot be put back: " + join_some({immutable_.begin(), immutable_.end()}));
  }

  void prove() {
    std::vector<Suspect> suspects;
    for (const Part& part : diagnosis_.others) {
      if (part.seen.priority && std::ranges::count(suspects, part.seen.id, &Suspect::id) == 0)
        suspects.push_back({part.seen.id, *part.seen.priority});
    }
    const Proof proof = find_needed_parts(suspects, can_put_back() ? trials_left() : 0, [&](const auto& ids) {
      return rejoins([&](const std::string& id, int /*rank*/) { return contains(ids, id); });
    });
    if (!proof.has_rejoined || !may_go_on()) {
      diagnosis_.proof = suspects.empty() ? "nothing that the watcher sees differs before the first update"
                         : can_put_back()
                             ? "putting back what differs did not make the job rejoin"
                             : "the values at that step were not kept, so they cannot be put back";
      return blame_without_proof();
    }
    blame([&](const Part& part) { return part.seen.priority && contains(proof.needed, part.seen.id); }, true);
    if (proof.unsettled.empty()) clear_innocent_ranks();
    const size_t proved = diagnosis_.lost.size();
    blame(
        [&](const Part& part) {
          return contains(proof.unsettled, part.seen.id) && !part.seen.is_equal && part.seen.must_be_equal;
        },
        false);
    std::set<std::string> names;
    for (const Part& part : diagnosis_.lost) names.insert(part.seen.name);
    const size_t more = proof.needed.size() + proof.unsettled.size() - names.size();
    diagnosis_.proof = fmt::format(
        "with {}{} put back, the job ends {} the uninterrupted run{}", names.size() == 1 ? "this" : "these",
        more > 0 && !proof.unsettled.empty() ? fmt::format(" and {} more", more) : "",
        spec_.scenario.expect.tolerance > 0 ? fmt::format("within {} of", spec_.scenario.expect.tolerance)
                                            : "bit for bit as",
        proved < diagnosis_.lost.size() || !proof.unsettled.empty()
            ? "; the trials ran out before each was shown to be needed"
            : "");
  }

  // A part may differ on every rank and matter on one. With many ranks, it is proved for all of them
  // together.
  void clear_innocent_ranks() {
    std::vector<Part>& lost = diagnosis_.lost;
    const auto is_shared = [&](const Part& part) {
      return std::ranges::count(lost, part.seen.id, [](const Part& one) { return one.seen.id; }) > 1;
    };
    if (std::ranges::count_if(lost, is_shared) > trials_left()) return;
    for (size_t index = lost.size(); index-- > 0;) {
      const auto is_another = [&](const std::string& id, int rank) {
        return std::ranges::any_of(lost, [&](const Part& part) {
          return &part != &lost[index] && part.seen.id == id && part.rank == rank;
        });
      };
      if (!is_shared(lost[index]) || !rejoins(is_another)) continue;
      diagnosis_.others.push_back({lost[index].seen, lost[index].rank});
      lost.erase(lost.begin() + static_cast<ptrdiff_t>(index));
    }
  }

  int trials_left() const { return most_trials_for_lost_state - static_cast<int>(diagnosis_.trials); }

  void look_from_outside() {
    if (!is_present(folder_ / "resumed") || !clean_) return;
    Timeline resumed{"", read_journal(folder_ / "resumed"),
                     read_history(folder_ / "control" / "history.jsonl")};
    if (spec_.timeline != nullptr) {
      const size_t own_events = resumed.history.events.size();
      resumed.history = splice(*spec_.timeline, spec_.cut, {}, resumed.history);
      resumed.first_event = resumed.history.events.size() - own_events;
      resumed.parent = spec_.timeline;
      resumed.parent_cut = spec_.cut;
    }
    diagnosis_.next_save = describe_next_save(testbed_.workspace(), baseline_, *clean_, std::move(resumed));
  }

  Testbed& testbed_;
  const Baseline& baseline_;
  TrialSpec spec_;
  Deadline deadline_;
  Path folder_;
  bool is_noisy_;
  StateWatch watch_{.reports_steps = baseline_.watches_steps, .records = true, .keeps_values = true};
  std::optional<Timeline> clean_;
  TrialResult control_;  // With nothing put back.
  std::set<std::string> immutable_;
  StateDiagnosis diagnosis_;
};

}  // namespace

void explain_lost_state(Finding& finding, Testbed& testbed, const Baseline& baseline, TrialSpec spec,
                        Deadline deadline) {
  try {
    finding.state = Diagnoser(testbed, baseline, std::move(spec), deadline).run();
  } catch (const std::runtime_error& error) {
    finding.state = StateDiagnosis{.notes = {fmt::format("the state was not compared: {}", error.what())}};
  }
}

}  // namespace derail
