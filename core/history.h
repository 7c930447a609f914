// Everything that happened in one run of a job, as plain data. The supervisor writes it; checks and
// reports read nothing else.
#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "derail/core/clock.h"
#include "derail/core/stack.h"

namespace derail {

// One start of one task.
struct Attempt {
  std::string task;
  int number = 0;

  auto operator<=>(const Attempt&) const = default;
};

struct TaskInfo {
  std::string name;
  std::string role;
  int index = 0;  // Within the role.
  int rank = 0;
  bool service = false;
  bool chief = false;
  bool is_later = false;  // Of a phase that follows the job.
};

// Whether `target` (a task, a role or "all") names this task.
bool is_named_by(const TaskInfo& task, const std::string& target);

// "worker-0.rank-1", for a rank under a launcher within the task.
std::string name_of_rank(const std::string& task, int rank);

// How a process ended.
struct ExitStatus {
  int code = 0;
  int signal = 0;  // If this is not 0, there is no code.

  bool succeeded() const { return code == 0 && signal == 0; }
};
std::string describe(const ExitStatus& status);  // "exited with code 3"

enum class Outcome { completed, failed, hung, timed_out, interrupted };
const char* name_of(Outcome outcome);

// What a fault does to its target, and so which ends it accounts for.
enum class Effect {
  fatal,      // It must die.
  notice,     // It may die, leave in good order, or carry on.
  stall,      // It stops making progress.
  damage,     // Files are damaged, and no task is hit.
  refusal,    // Its system calls on files fail.
  delay,      // Its file calls or its traffic wait.
  numbers,    // A value of its own is changed.
  severance,  // Its connections are blocked or broken.
};

enum class Likeness {
  identical,  // Bit for bit: the whole file, or every value in it.
  close,      // Within the tolerance.
  unknown,    // The bytes differ, and the values could not be read.
  different,
};

enum class FileOp { create, write, truncate, sync, rename, link, remove, mkdir, read, close };

// As text, so that nothing is lost between the job and the comparison.
using ReportedValues = std::vector<std::pair<std::string, std::string>>;

struct JobStarted {
  std::vector<TaskInfo> tasks;
};
struct TaskAdded {
  std::vector<TaskInfo> tasks;  // All of them, with the new one last.
};
struct TaskStarted {
  Attempt who;
  int pid = 0;
  std::string node;  // If the job spans several.
};
struct StepReported {
  Attempt who;
  int64_t step = 0;
  std::optional<int64_t> epoch;
  ReportedValues values;
};
struct EpochReported {
  Attempt who;
  int64_t epoch = 0;
};
struct Saved {
  Attempt who;
  int64_t step = 0;
};
struct Resumed {
  Attempt who;
  int64_t step = 0;
};
// Files under `checkpoints` were written after `who` reported `after_step`, and before it reported any step
// that follows this event.
struct CheckpointsWritten {
  Attempt who;
  int64_t after_step = 0;
  std::vector<std::string> files;
};
struct FaultFired {
  int fault = 0;  // Its place in the job's list, or -1 for a node that was lost by itself.
  std::string kind;
  Attempt who;  // No task for a fault that has no target.
  Effect effect = Effect::fatal;
  int signal = 0;  // The signal that it ends in, if any.
  std::optional<int64_t> step;
  std::string detail;
  int pid = 0;                 // The workload at that moment.
  bool inescapable = false;    // If the workload finishes all the same, the fault came too late.
  bool is_ignored = false;     // The workload was set to take no notice of the signal.
  std::optional<int> rank;     // If it hit only this rank under a launcher.
  std::string file;            // If it damaged one.
  std::string process;         // If it hit another than the workload: "launcher", for one.
  Duration grace{};            // Until the SIGKILL that follows a warning signal.
  bool has_a_handler = false;  // The process that trains had one for the signal, whoever got it.
  bool is_lasting = false;     // Calls fail for longer than a job would wait.

  bool is_on_a_part() const { return rank || !process.empty(); }
};
// Through the control plane, while the job ran.
struct FaultAdded {
  int fault = 0;
  std::string description;
};
struct FaultMisfired {
  int fault = 0;
  std::string reason;
};
struct FaultHealed {
  int fault = 0;
  Attempt who;
};
struct Crashed {
  Attempt who;
  int signal = 0;
  std::optional<uint64_t> address;
  std::string detail;  // "stack overflow", for one.
  std::optional<int64_t> last_step;
  ProcessStacks process;
};
// A supervisor within the task has taken this crash over, as one of its own job's.
struct CrashHandedOver {
  int pid = 0;
};
// A fault killed the workload, and its wrapper has started the same program again.
struct RunAgain {
  Attempt who;
};
struct StopRequested {
  Attempt who;
};
struct Exception {
  std::string message;         // "ValueError: bad shape"
  std::vector<Frame> frames;   // Innermost first.
  bool is_last_output = true;  // Otherwise it may have been caught and only printed.
};
struct TaskExited {
  Attempt who;
  ExitStatus status;
  Duration ending_since{};  // When it began to end: before its peers could notice, if it was traced.
  std::vector<std::string> last_lines;
  std::optional<Exception> exception;  // An uncaught Python exception that it ended with.
};
struct StalledTask {
  Attempt who;
  std::optional<int64_t> last_step;
  std::vector<ProcessStacks> processes;  // The one that does the work first.
  std::string waits_at;                  // The worker library's collective that it waits in, if any.
  bool is_outsider = false;              // It takes no part in collectives.
};
struct Stalled {
  bool whole_run_timed_out = false;  // Otherwise progress stopped.
  bool before_first_progress = false;
  Duration limit{};
  std::vector<StalledTask> tasks;
  std::vector<std::string> missing;  // Tasks that have failed or were never started.
  std::vector<std::string> finished;
  int after_signal = 0;  // If this warning signal is about to be followed by a kill. That may be no hang.
};
struct Restarted {
  std::vector<Attempt> ended;     // The attempts that are being replaced.
  bool without_resuming = false;  // `resume_command` failed before any save, so `command` runs instead.
};
struct Leaked {
  Attempt who;
  std::string what;
  bool had_no_chance = false;  // Its maker was killed before it could clean up.
};
struct OutputMatched {
  Attempt who;
  std::string pattern;
  std::string line;
};
struct FilesSeen {
  enum class Moment { fault, restart, end };
  Moment moment = Moment::end;
  std::vector<std::string> present;  // Those of the watched paths that were there.
};
// Something that derail could not watch or do. If it `spoils_verdict`, the run cannot pass.
struct Limitation {
  // With `protected_file`, derail has kept the job from something, so a failure may not be its own.
  enum class Cause { other, full_disk, protected_file };

  std::string text;
  bool spoils_verdict = false;
  bool is_blind_spot = false;  // Files changed, and the journal does not know how.
  Cause cause = Cause::other;
  std::string path;  // Of a protected file.
};
// One of the job's outputs, compared with the baseline's once the job had ended.
struct Compared {
  // All of it counts, or its training state alone, or nothing because it is a record.
  enum class Scope { whole, state, record };

  std::string path;
  Likeness likeness = Likeness::identical;  // Of what counts.
  std::string detail;
  Scope scope = Scope::whole;
  std::string records;                  // How the numbers and rows differ that do not count.
  std::vector<std::string> texts;       // String values that differ without affecting the verdict.
  std::vector<std::string> values;      // The names of the first few that differ and count.
  bool are_tensors_equal = false;       // It has tensors, and none of them differs.
  bool may_be_of_another_step = false;  // Its counters differ.
  bool lacks_training_state = false;    // As a vocabulary does. It is worked out only where that may matter.
};
// The file call that sets a fault off.
struct CallReached {
  int fault = 0;
  std::string caller;
  int rank = 0;
  std::string call;
  std::vector<Frame> frames;  // Innermost first.
};
// The first call that a fault has delayed, made fail with `error`, or changed a number in.
struct FaultFelt {
  int fault = 0;
  Attempt who;
  std::string call;
  int error = 0;
};
// What is wrong with the job's files once an attempt in which calls failed has ended.
struct LeftUnwritten {
  std::vector<std::string> outputs;
  std::vector<std::string> checkpoints;
  // The paths of incomplete files that lie beside a whole checkpoint. They may be temporary ones.
  std::vector<std::string> among_outputs;
  std::vector<std::string> among_checkpoints;
  std::string saved_elsewhere;  // A file outside the checkpoints that looks like a save which was refused.
};
// The first checkpoint file that an attempt has opened for reading.
struct CheckpointRead {
  Attempt who;
  std::string file;
};
struct OutsideUsed {
  std::vector<std::string> claims;  // Ports and sockets that the job asked for by name.
  std::vector<std::string> files;   // That it wrote.
  std::vector<std::string> servers;
};
// Files left under `checkpoints` at the end that an uninterrupted run does not leave.
struct Littered {
  std::vector<std::string> files;
  std::vector<std::string>
      uploads;  // The objects of multipart uploads that were neither completed nor aborted.
};
// The files of one pattern, each rank's against the first's.
struct RankFilesCompared {
  std::string pattern;
  Likeness likeness = Likeness::identical;
  std::string detail;
};
// A rename failed because its two paths are on different mounts.
struct MountsCrossed {
  std::string call;
};
// A fork of a warm interpreter has taken the place of one of the task's processes.
struct StartedWarm {
  Attempt who;
};
// The names in its own folders that a job has had to do with, as absolute paths.
struct NamesSeen {
  std::set<std::string> looked_up;    // Whether they were there or not, and the folders on their way.
  std::set<std::string> listed;       // Folders.
  std::set<std::string> moved;        // With all that is below them.
  std::set<std::string> overwritten;  // Files that it made or emptied before it could know of them.
  // Folders that it has removed with all in them. What it did there, then and later, is in none of the above.
  std::set<std::string> discarded;
};
// Which of the files that derail asked about the job never passed to open() or stat().
struct FilesIgnored {
  std::vector<std::string> files;
  std::vector<std::string> missing;  // Paths in its folder that it did look for, in vain.

  // These are not stored.
  std::vector<std::string> opened;  // Without being emptied, or else compared by derail.
  std::vector<NamesSeen> names;     // One, if they are all known. An optional would make every event larger.
};

// A call on the checkpoints that has succeeded. Paths are spelt as in a `file` trigger.
struct FileCalled {
  FileOp op = FileOp::write;
  std::string path;
  std::string destination;  // Of a rename or a link.
  std::string caller;       // "worker-1", or "rank-3" under a launcher.
  int thread = 0;
  bool is_in_background = false;  // Not by a process's main thread.
  bool is_at_open = false;        // An open that empties the file, or the first write since an open.
  bool is_torn = false;           // A fault cut this write short.
  uint64_t bytes = 0;
  int64_t modified = 0;  // The file's time of modification afterwards, in nanoseconds.
  std::string
      request;   // "PutObject", if it went to a bucket. Then a write `is_at_open` if it is a whole object.
  int node = 0;  // Whose disk it is on, if each node has its own.
  uint64_t digest = 0;  // Of the bytes or a link's target, if the run digests them. It is not stored.
  std::string source;   // Of a request that Python has made: "save at train.py:41".
};

// Only while derail learns which lines report steps.
struct LinePrinted {
  Attempt who;
  std::string text;
  bool is_redrawn = false;  // It follows a carriage return, as a progress bar does.
};

// What the job has created outside its folder, or has tried to.
struct MadeOutside {
  std::vector<std::string> paths;
};
// A node was lost, and its tasks with it.
struct NodeLost {
  std::string node;
  bool was_injected = false;
};
struct StateSource {
  std::string action;  // "made", "first used" or "changed".
  std::string file;
  int line = 0;
  std::string function;
};
// A model, an optimizer, a generator or a variable of a resumed process.
struct StatePart {
  std::string id;  // The same in every run.
  std::string name;
  std::string kind = "variable";
  bool is_equal = true;        // To that of the run which wrote the checkpoint, before the first update.
  bool must_be_equal = false;  // Training uses it, so a difference counts even where noise hides its effect.
  bool may_matter = false;  // It differs, and is a generator or a variable of the job's own, not a library's.
  bool may_hold_weights = false;  // Or it steers training, as a generator does. Unlike a number or a history.

  // Only if it is worth putting back. The lowest is the likeliest cause.
  std::optional<int> priority;
  bool cannot_be_put_back = false;
  std::string why = "unknown";
  std::string detail;
  std::string fix;
  std::optional<StateSource> source;
};
// What one process has seen of its own state. It is added once the job has ended.
struct StateCompared {
  Attempt who;
  int rank = 0;
  bool is_resume = false;        // Otherwise it has only kept a record.
  std::optional<int64_t> step;   // From which it went on.
  bool has_full_record = false;  // Of the earlier run. Otherwise there is one of its save at most.
  bool can_put_back = false;     // That run has kept its values.
  std::vector<StatePart> parts;
  std::string samples;                  // Those that it repeats or skips.
  std::vector<std::string> unreadable;  // Objects that raised when they were looked at.
  std::vector<std::string> noise;       // What may make its runs differ.
  std::string failure;
};
// A launcher within the task has started a rank. A later event for the same rank replaces this one.
struct RankStarted {
  Attempt who;
  int rank = 0;
  int pid = 0;
};
// As that rank has reported it. The task's own steps are those of all its ranks together.
struct RankStepped {
  Attempt who;
  int rank = 0;
  int64_t step = 0;
  std::optional<int64_t> epoch;
  ReportedValues values;
};
struct RankExited {
  Attempt who;
  int rank = 0;
  ExitStatus status;
  std::optional<Exception> exception;
};
// A process has set a handler for a warning signal. Only while derail learns the job.
struct HandlerInstalled {
  enum class By { workload, shell, other, python_itself };

  int signal = 0;
  int pid = 0;
  std::optional<int> rank;
  By by = By::workload;
};
// The task has had a loader's worker. Only while derail learns the job.
struct LoaderSeen {
  Attempt who;
  std::optional<int> rank;
};
// A warning signal has reached a process that trains, after a fault.
struct SignalReceived {
  Attempt who;
  int signal = 0;
  std::optional<int> rank;
  bool is_caught = false;
};
// The job has asked its scheduler to start it again.
struct RequeueRequested {
  Attempt who;
  bool is_another_job = false;  // It has submitted another script, which may or may not go on with its work.
};
// A call on the checkpoints by an attempt that has been replaced, and lives on.
struct StaleCall {
  int attempt = 0;
  FileCalled call;
};
// A line of a Python job's own code that runs again and again while it trains.
struct TrainingLine {
  std::string place;  // "train.py:41"
  int nth = 1;        // Which time it runs in the middle of the job.
  bool may_raise = false;
  bool holds_a_lock = false;
};
// In the order in which one process has first run them. It is added once the job has ended.
struct LinesRun {
  Attempt who;
  int rank = 0;
  std::vector<TrainingLine> lines;
};
// The storage has answered a call in another way than a local disk would have.
struct StorageDiffered {
  Attempt who;
  std::string call;      // "rank-1's lookup of ckpt/a"
  std::string property;  // "a node remembers that a name was absent"
};
// One to a bucket that has neither changed nor read an object, such as a listing. The others are FileCalled.
struct RequestAnswered {
  std::string caller;
  std::string request;
  std::string path;
  bool has_succeeded = true;
  std::string source;
};
class PackedSteps;
// Stands for many StepReported and RankStepped in a row, in a long history (core/folded_steps.h). It is never
// stored, and no history has one unless its maker has asked for that.
struct StepsFolded {
  std::shared_ptr<const PackedSteps> steps;
};
struct JobEnded {
  Outcome outcome = Outcome::completed;
  bool watched_shared_memory = true;
};

using EventData =
    std::variant<JobStarted, TaskStarted, StepReported, EpochReported, Saved, Resumed, CheckpointsWritten,
                 FaultFired, FaultMisfired, FaultHealed, Crashed, StopRequested, TaskExited, Stalled,
                 Restarted, Leaked, OutputMatched, FilesSeen, Limitation, JobEnded, Compared, TaskAdded,
                 FaultAdded, CrashHandedOver, RunAgain, CallReached, FaultFelt, LeftUnwritten, CheckpointRead,
                 OutsideUsed, Littered, RankFilesCompared, MountsCrossed, StartedWarm, FilesIgnored, NodeLost,
                 FileCalled, LinePrinted, MadeOutside, StateCompared, RankStarted, RankStepped, RankExited,
                 HandlerInstalled, LoaderSeen, SignalReceived, RequeueRequested, StaleCall, LinesRun,
                 StorageDiffered, RequestAnswered, StepsFolded>;

struct Event {
  Duration time{};  // Since the job started.
  EventData data;
};

// The event as if its run had begun that much later.
Event shifted(Event event, Duration by);

// They stay in memory from then on.
const std::vector<Event>& unfold_for_good(const StepsFolded& fold);

// An event of a known type, borrowed from a History.
template <typename Data>
struct Timed {
  Duration time;
  const Data* data;

  const Data* operator->() const { return data; }
  const Data& operator*() const { return *data; }
};

struct History {
  std::vector<Event> events;

  template <typename Data>
  std::vector<Timed<Data>> all() const {
    std::vector<Timed<Data>> found;
    for (const Event& event : events) {
      if (const auto* data = std::get_if<Data>(&event.data)) found.push_back({event.time, data});
      if constexpr (std::is_same_v<Data, StepReported> || std::is_same_v<Data, RankStepped>) {
        const auto* fold = std::get_if<StepsFolded>(&event.data);
        if (fold == nullptr) continue;
        for (const Event& step : unfold_for_good(*fold)) {
          if (const auto* data = std::get_if<Data>(&step.data)) found.push_back({step.time, data});
        }
      }
    }
    return found;
  }

  // A history that was cut short counts as interrupted.
  Outcome outcome() const;
  const std::vector<TaskInfo>& tasks() const;
};

}  // namespace derail
