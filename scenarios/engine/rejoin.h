// Tells when a trial has rejoined one that ran to its end, so that it need not (docs/explore.md).
//
// Equal saves alone are no reason to end a trial, since two runs may differ in what they never save. It must
// also have restored the same bytes as the other, so that both have made that state in the same way, and have
// the same entries on its disk, and have written the same into those that it goes by. And it must then make
// the same second save: up to the first, what the crash has left may have changed state that is never saved,
// such as a learning rate. Such state may also lie idle for longer, so where the job's variables can be seen,
// they must be the same too.
#pragma once

#include "derail/checkpoint/compare/compare.h"
#include "derail/scenarios/analysis/run_analysis.h"
#include "derail/scenarios/engine/call_recording.h"
#include "derail/scenarios/engine/memory_digests.h"
#include "derail/scenarios/engine/side_files.h"
#include "derail/scenarios/spec/scenario.h"

namespace derail {

// What a trial that ran to its end has done up to its second save.
struct ResumeTrace {
  FileDigests crash_state;
  std::set<std::string> opened;    // Of those files, in the whole run.
  std::set<std::string> moved;     // Those that it renames or links after its second save.
  std::set<std::string> replaced;  // Or removed, by the end of the first save.
  SaveDigests save;
  std::multiset<std::string> entries;  // After it.
  bool are_all_bytes_known = false;
  std::map<uint64_t, uint64_t> steps;  // The digests of their values, by those of their tasks and numbers.
  SaveDigests second_save;             // The first after more training.
  SideState side;                      // After it.
  std::set<std::string> used;          // The globs of all that it has read, moved or linked.
  int due_save = 0;
  MemoryDigests memory;
  size_t processes_seen = 0;  // Those whose digests are from after the first save.

  // Whether a trial with this crash state may have restored the same, if it opens the file.
  bool tolerates(const std::string& name, const FileDigests& other_state, const SaveLayout& layout) const;
};

// The hook that takes the digests of the variables is in no clean run, so a failure may be its own doing.
enum class HookTrust { unknown, fails_without_it_too, breaks_the_job };

struct RejoinPlan {
  FileDigests crash_state;
  const std::set<std::string>* varying_files = nullptr;
  const std::set<std::string>* restored_shapes = nullptr;  // Of the files that a resume reads.
  std::vector<const ResumeTrace*> known;                   // It may be empty.
  // Of the crash state, those whose content counts although the job may not open them: links, objects in a
  // bucket, read-only files, and files that are compared in the end.
  std::set<std::string> always_used;
  std::set<VariableId> varying_variables;  // Between two resumes from one crash state, as a duration does.
  // If not, a trial whose variables differ is run twice, which shows those that vary.
  bool are_varying_variables_known = false;
  HookTrust hook = HookTrust::unknown;
};

struct Rejoined {
  size_t index = 0;               // Among the known runs.
  size_t processes_compared = 0;  // Those whose variables were seen in both.
};

class RejoinWatch {
 public:
  // It borrows all but the folder, in which the job leaves the digests of its variables.
  RejoinWatch(const RejoinPlan& plan, const SaveLayout& layout, const PathNormalizer& normalizer,
              const Scenario& scenario, Path memory_folder);

  // True for the one event after which the job can be killed.
  bool on_event(const Event& event);
  void on_side_call(const FileCalled& call);

  // Once it has been: the known run that it has rejoined, if all that shows only now agrees.
  std::optional<Rejoined> confirm(const RunAnalysis& analysis, const std::set<std::string>& opened) const;

  // For a run that has ended by itself. Nothing if it has not made two saves that would tell.
  std::optional<ResumeTrace> trace_of(const RunAnalysis& analysis, std::set<std::string> opened) const;

 private:
  std::pair<uint64_t, uint64_t> digests_of(const StepReported& step) const;
  bool has_caught_up_with(const ResumeTrace& known) const;
  bool has_restored_as(const ResumeTrace& known, const std::set<std::string>& opened) const;
  bool has_equal_memory(const MemoryDigests& own, const MemoryDigests& known) const;
  void match_next_save();
  void match_side_files();
  bool add_side_files(const History& history, size_t event, ResumeTrace& trace) const;
  void compare_new_digests();
  bool may_stop();

  const RejoinPlan& plan_;
  SaveTracker::Rules file_rules_;
  CompareRules rules_;
  SaveTracker files_;
  const Job& job_;
  SideFiles side_files_;
  CallRecording calls_;
  Path memory_folder_;
  std::set<size_t> candidates_;
  int matched_saves_ = 0;  // Of each of the candidates.
  FileDigests left_at_match_;
  std::set<size_t> with_same_side_files_;  // At some moment after the second save.
  std::set<size_t> with_memory_compared_;
  std::optional<size_t> digests_compared_;  // How many files of them there were at the last look.
  bool has_stopped_ = false;
};

}  // namespace derail
