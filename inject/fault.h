// A fault as a value: what to do, to whom and when. Scenario files and tests build the same thing.
#pragma once

#include <cerrno>
#include <cstdint>
#include <optional>
#include <string>

#include "derail/core/clock.h"
#include "derail/inject/file_call.h"

namespace derail {

// At most one of the first five, `file` and `line` is set. With none, the fault is due at once.
struct Trigger {
  std::optional<int64_t> step;
  std::optional<int64_t> epoch;
  std::optional<std::string> point;
  std::optional<std::string> output;  // A pattern.
  std::optional<Duration> after;      // Since the target's attempt began.

  std::optional<int> attempt;  // Any, if not set.
  int nth = 1;  // For `point`, `output`, `file` and `line`: which occurrence within an attempt.
  Duration delay{};
  std::optional<FileTrigger> file;
  std::optional<std::string> line;  // "train.py:41"
};

enum class Corruption { truncate, flip, remove };

// Which unsynced changes a power loss takes.
enum class Loss {
  all,
  data,   // What was written. Names and truncations stay.
  tail,   // The second half of what was written to each file.
  zeros,  // What was written, although the files have their new sizes.
  names,  // Directory entries without a directory fsync. File data stays.
  nothing,
};
const std::vector<std::pair<std::string, Loss>>& losses();

// "unsynced data is lost in ckpt/a".
std::string describe_loss(Loss loss, const std::string& only);

// How a request to a bucket goes wrong.
enum class S3Error { access_denied, internal_error, slow_down, stall, error_in_200 };
const std::vector<std::pair<std::string, S3Error>>& s3_errors();

// Of traffic, as the target sees it.
enum class Direction { both, in, out };
const std::vector<std::pair<std::string, Direction>>& directions();

// Which of its target's processes a fault hits.
enum class ProcessChoice { workload, launcher, loader, first, srun, all };
const std::vector<std::pair<std::string, ProcessChoice>>& process_choices();
const std::string& name_of(ProcessChoice choice);

// torchrun kills its ranks this long after it has passed a signal on, however long the grace period is.
inline constexpr Duration launchers_patience = std::chrono::seconds(30);

// As a fault's `path`: whatever the job's `checkpoints` name.
inline constexpr const char* all_checkpoints = "{checkpoints}";

struct Fault {
  static constexpr int always = INT32_MAX;

  std::string kind;
  std::string target = "all";
  Trigger when;
  int times = 1;

  // Each kind reads only its own of these.
  int signal = 0;
  int code = 1;
  std::optional<Duration> lasts;
  std::optional<Duration> grace;
  Duration by = std::chrono::milliseconds(100);
  uint64_t headroom = 0;
  std::string path;
  Corruption how = Corruption::truncate;
  int error = EIO;
  Loss lose = Loss::all;
  Duration patience = std::chrono::seconds(1);
  std::optional<int> last;
  bool reverse = false;
  std::string buffer;
  std::optional<uint64_t> index;
  std::optional<int> bit;
  std::vector<std::string> peers;  // Tasks or roles.
  Direction direction = Direction::both;
  Duration jitter{};
  ProcessChoice process = ProcessChoice::workload;
  std::string exception = "RuntimeError";
  std::vector<FileOp> calls;  // That fail. By default writes and syncs.
  bool drops_data = false;
  bool pauses = false;
  S3Error s3_error = S3Error::internal_error;
};

// Whether it takes derail's hook in the job's Python processes.
bool needs_python_hook(const Fault& fault);

// "segfault on worker-1 at step 7".
std::string describe(const Fault& fault);
std::string describe_action(const Fault& fault);  // Without its trigger.

}  // namespace derail
