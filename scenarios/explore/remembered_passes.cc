#include "derail/scenarios/explore/remembered_passes.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "derail/core/error.h"
#include "derail/core/frames.h"
#include "derail/inject/scratch.h"
#include "derail/scenarios/spec/writer.h"
#include "derail/supervisor/intercept/input_files.h"

namespace derail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view signature = "derail passes ";
constexpr size_t most_source_files = 200'000;

using Remembered = std::pair<uint64_t, TrialResult>;

uint64_t digest_of_file(const Path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) < 0 || S_ISDIR(status.st_mode)) return digest_of(path.native(), 0);
  return digest_of(fmt::format("{} {} {}", path.native(), status.st_size, nanoseconds_of(status.st_mtim)), 0);
}

// Nothing if it is too large to tell. derail's own output may be among the files.
std::optional<uint64_t> digest_of_source(const Path& source, const Path& report_folder) {
  uint64_t sum = 0;
  size_t count = 0;
  std::error_code error;
  const auto flags =
      fs::directory_options::skip_permission_denied | fs::directory_options::follow_directory_symlink;
  for (fs::recursive_directory_iterator entry(source, flags, error), end; !error && entry != end;
       entry.increment(error)) {
    if (++count > most_source_files) return std::nullopt;
    std::error_code ignored;
    const Path& path = entry->path();
    if (is_bytecode_cache(path.native()) || fs::equivalent(path, report_folder, ignored)) {
      entry.disable_recursion_pending();
    } else if (!fs::equivalent(path, "/proc/self/fd/1", ignored)) {
      sum += digest_of_file(path);
    }
  }
  return error ? std::nullopt : std::optional(sum);
}

// A shell changes these two from one command to the next.
uint64_t digest_of_environment() {
  uint64_t sum = 0;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view setting = *entry;
    if (!setting.starts_with("_=") && !setting.starts_with("OLDPWD=")) sum += digest_of(setting, 0);
  }
  return sum;
}

}  // namespace

RememberedPasses::RememberedPasses(const Scenario& given, const Baseline& baseline,
                                   const Workspace& workspace, const ExploreOptions& options)
    : baseline_(baseline), path_(options.folder / "passes") {
  const auto source =
      options.remembers ? digest_of_source(given.job.source, options.report_folder) : std::nullopt;
  if (!source) return;
  const Job& learned = baseline.scenario.job;
  const std::string setting = fmt::format(
      "{} {} {} {} {} {}", write_scenario(given, ""), options.is_exhaustive, static_cast<int>(options.warm),
      learned.outputs.size(), learned.state_outputs.size(), baseline.scenario.expect.ignore.size());
  const uint64_t world = *source + InputFiles::digest_of_list(workspace) + digest_of_environment() +
                         digest_of_file(fs::canonical("/proc/self/exe"));
  try {
    load(fmt::format("{}{:016x}\n", signature, digest_of(setting, world)));
  } catch (const Error&) {
    file_.reset();  // Nothing is lost but time.
  }
}

void RememberedPasses::load(const std::string& header) {
  ScopedFd file = open_file(path_, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK, 0600);
  std::string start(header.size(), '\0');
  start.resize(read_at(file.get(), start, 0, path_.native()));
  if (!start.empty() && !start.starts_with(signature)) return;  // It is someone else's.
  std::string kept = header;
  if (start == header) {
    ScopedFd again = open_file(path_, O_RDONLY);
    checked(lseek(again.get(), std::ssize(header), SEEK_SET), "seek in", path_.native());
    FrameReader reader(std::move(again));
    try {
      while (auto pass = reader.next_message<Remembered>()) {
        kept += message_frame(*pass);
        passes_.insert(std::move(*pass));
      }
    } catch (const Error&) {
      // A kill has cut the last one short.
    }
  }
  checked(ftruncate(file.get(), 0), "empty", path_.native());
  write_all(file.get(), kept, path_.native());
  file_ = std::move(file);
}

// As for shards, a point is the same if it has the same place among the same calls.
std::optional<uint64_t> RememberedPasses::key_of(const Trial& trial) {
  if (!file_ || trial.timeline == nullptr || !trial.journal_title.empty() || trial.needs_real_kill ||
      trial.must_be_cold)
    return std::nullopt;
  const auto [calls, is_new] = digests_.try_emplace(trial.timeline, digest_of(trial.timeline->title, 0));
  for (const FileOperation& operation :
       is_new ? std::span(trial.timeline->journal.operations) : std::span<const FileOperation>()) {
    const FileCall& call = operation.call;
    if (is_saving(operation))
      calls->second =
          digest_of(name_of(call.op) + call.caller() + baseline_.normalizer.glob_of(call), calls->second);
  }
  std::vector<Fault> faults = replay_of(baseline_, trial).scenario.job.faults;
  // How long a hold waits follows from the times of the clean runs.
  for (Fault& fault : faults) fault.patience = {};
  return digest_of(fmt::format("{} {}", trial.live.has_value(), encode_message(faults)), calls->second);
}

std::optional<TrialResult> RememberedPasses::find(const Trial& trial) {
  const auto key = passes_.empty() ? std::nullopt : key_of(trial);
  auto pass = key ? passes_.extract(*key) : decltype(passes_)::node_type();
  return pass ? std::optional(std::move(pass.mapped())) : std::nullopt;
}

void RememberedPasses::add(const Trial& trial) {
  const bool has_passed = trial.result->has_landed && trial.result->verdict() == Verdict::pass;
  const auto key = has_passed ? key_of(trial) : std::nullopt;
  if (!key) return;
  // These name the files of this run's own folder.
  Remembered pass{*key, *trial.result};
  pass.second.looks = {};
  pass.second.trace.reset();
  try {
    write_all(file_.get(), message_frame(pass), path_.native());
  } catch (const SystemError&) {
    forget_all();
  }
}

void RememberedPasses::forget_all() {
  passes_.clear();
  if (std::exchange(file_, {})) remove_tree(path_);
}

}  // namespace derail
