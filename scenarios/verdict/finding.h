// What a check has to say, and the verdict that follows from it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "derail/core/history.h"

namespace derail {

// The manual says what each kind means. Users see its name with dashes for the underscores.
#define DERAIL_FINDING_KINDS(KIND) \
  KIND(crash)                      \
  KIND(bad_exit)                   \
  KIND(hang)                       \
  KIND(timeout)                    \
  KIND(resume_failed)              \
  KIND(diverged)                   \
  KIND(lost_progress)              \
  KIND(leak)                       \
  KIND(expectation)                \
  KIND(fault_not_fired)            \
  KIND(baseline_failed)            \
  KIND(not_repeatable)             \
  KIND(not_checked)                \
  KIND(litter)                     \
  KIND(swallowed_error)            \
  KIND(nothing_to_explore)         \
  KIND(not_confirmed)              \
  KIND(ranks_disagree)             \
  KIND(records_differ)             \
  KIND(early_success)

#define DERAIL_ENUMERATOR(name) name,
enum class FindingKind { DERAIL_FINDING_KINDS(DERAIL_ENUMERATOR) };

// The cause of a finding, where other code has to know it.
enum class Reason {
  other,
  full_disk,          // The machine's disk is really full.
  protected_file,     // The job was kept from changing a file of the user's.
  unproven_resume,    // Nothing shows where the job went on from.
  over_the_limit,     // More steps were lost than the file allows.
  started_over,       // A job without a seed started again, so there is nothing to compare it with.
  no_record,          // The run before a resume ended too soon to be compared with.
  hidden_by_noise,    // A variable comes back wrong, and the tolerance is too wide to show its effect.
  inexact_state,      // Only the state before the first update shows it.
  skipped_work,       // The job has trained on after an exception, perhaps without that batch.
  lost_with_the_pod,  // The checkpoint is on no lasting volume.
  thin_shard,         // Too little was tried in this shard alone. report_json.cc takes this for the last.
};

enum class Severity { warning, inconclusive, error };
enum class Verdict { pass, inconclusive, fail };  // Each outranks those before it.

// What a resume's state was like before its first update, and which differences are the cause of a failure.
struct StateDiagnosis {
  struct Part {
    StatePart seen;
    int rank = 0;
    bool is_proved = false;  // With it put back the job rejoins the uninterrupted run, and without it not.
  };

  std::vector<Part> lost;
  std::vector<Part> others;  // Equal ones, and those whose difference is no cause.
  std::optional<int64_t> step;
  std::vector<std::string> samples;  // Which are repeated or skipped, for each rank.
  std::string proof;                 // What putting back has shown.
  std::vector<std::string> notes;    // What could not be seen or done, and why.
  std::string next_save;             // From outside: the keys of the first save that differs.
  int64_t trials = 0;
};

struct Finding {
  // What the explorer knows of a bug.
  struct Origin {
    std::string fault;
    int64_t crash_points = 0;
    std::string diagnosis;
    std::string moment;  // Of one of those points, as are the members below.
    std::string symptom;
    std::string source;
    std::string fix;
    std::optional<int> rank;
    std::string operation;
  };

  // How a chaos campaign found it, and how far its schedule was shrunk.
  struct Shrinking {
    int64_t run = 0;
    int64_t runs = 0;   // That failed in this way.
    int64_t drawn = 0;  // Faults, of which those below are left.
    std::vector<std::string> faults;
    int replays = 0;
    int reproduced = 0;
  };

  FindingKind kind = FindingKind::not_checked;
  Severity severity = Severity::error;
  std::string message;
  bool expected = false;  // The scenario asks for it, and so it is only a warning.
  std::optional<Origin> origin;
  std::string replay;  // A file of its own, if it has one.
  std::optional<Shrinking> shrinking;
  Reason reason = Reason::other;
  std::vector<std::string> subjects;  // The outputs that it is about.
  std::optional<StateDiagnosis> state;
};

struct Judgement {
  std::vector<Finding> findings;
  std::vector<std::string> confirmed;  // What was checked and holds, so that a pass says what it covers.

  void fail(FindingKind kind, std::string message) {
    findings.push_back({kind, Severity::error, std::move(message)});
  }
  void doubt(FindingKind kind, std::string message) {
    findings.push_back({kind, Severity::inconclusive, std::move(message)});
  }
  void warn(FindingKind kind, std::string message) {
    findings.push_back({kind, Severity::warning, std::move(message)});
  }
  void confirm(std::string fact) { confirmed.push_back(std::move(fact)); }

  Verdict verdict() const;
  bool fails_with(FindingKind kind) const;
  void sort();  // The most severe first.
};

// The names, in the order of FindingKind.
const std::vector<std::string>& finding_kinds();
const std::string& name_of(FindingKind kind);
FindingKind finding_kind_named(std::string_view name);  // `not_checked` for one that is not known.
const char* name_of(Reason reason);
const char* name_of(Severity severity);
const char* name_of(Verdict verdict);
Verdict verdict_named(std::string_view name);  // Inconclusive for one that is not known.

// All that the explorer knows of a bug, in one text.
std::string message_of(const Finding::Origin& origin);

// "the resume loses 2 things", or nothing if none is named.
std::string describe_loss(const StateDiagnosis& state);
std::string fix_for(const StateDiagnosis& state);

// "diverged: the job does not repeat the baseline".
std::string headline_of(const Finding& finding);

}  // namespace derail
