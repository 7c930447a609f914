// What a checker has to say, and the verdict that follows from it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace derail {

enum class Severity { warning, inconclusive, error };
enum class Verdict { pass, inconclusive, fail };  // Each outranks those before it.

struct Finding {
  // What the explorer knows of a bug.
  struct Origin {
    std::string fault;
    int64_t crash_points = 0;
    std::string diagnosis;
    std::string moment;  // Of one of those points, as are the following.
    std::string symptom;
    std::string source;
    std::string fix;
    std::optional<int> rank;
    std::string operation;
  };

  // How a campaign came by it.
  struct Shrinking {
    int64_t run = 0;
    int64_t runs = 0;   // That failed in this way.
    int64_t drawn = 0;  // Faults, of which those below are left.
    std::vector<std::string> faults;
    int replays = 0;
    int reproduced = 0;
  };

  std::string kind;
  Severity severity = Severity::error;
  std::string message;
  bool expected = false;  // The scenario asks for it, and so it is only a warning.
  std::optional<Origin> origin;
  std::string replay;  // A file of its own, if it has one.
  std::optional<Shrinking> shrinking;
};

struct Judgement {
  std::vector<Finding> findings;
  std::vector<std::string> confirmed;  // What was checked and holds, so that a pass says what it covers.

  void fail(std::string kind, std::string message) {
    findings.push_back({std::move(kind), Severity::error, std::move(message)});
  }
  void doubt(std::string kind, std::string message) {
    findings.push_back({std::move(kind), Severity::inconclusive, std::move(message)});
  }
  void warn(std::string kind, std::string message) {
    findings.push_back({std::move(kind), Severity::warning, std::move(message)});
  }
  void confirm(std::string fact) { confirmed.push_back(std::move(fact)); }

  Verdict verdict() const;
  void sort();  // The gravest first.
};

const std::vector<std::string>& finding_kinds();
const char* name_of(Severity severity);
const char* name_of(Verdict verdict);
Verdict verdict_named(std::string_view name);  // Inconclusive for one that is not known.

// "diverged: the job does not repeat the baseline".
std::string headline_of(const Finding& finding);

}  // namespace derail
