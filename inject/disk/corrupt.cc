// Damage to a file at rest. Only files that really lie in the job's folder or its checkpoints are touched,
// never one of the user's that a link leads to.
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "derail/core/descriptor.h"
#include "derail/core/error.h"
#include "derail/core/paths.h"
#include "derail/core/storage_paths.h"
#include "derail/inject/kinds.h"
#include "derail/inject/scratch.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

bool belongs_to_job(const Path& file, const FaultContext& context) {
  std::error_code error;
  const Path real = fs::canonical(file, error);
  const auto holds = [&](const Path& folder) { return is_within(real, folder); };
  return !error && (holds(context.folder) || holds(buckets_folder(context.folder)) ||
                    std::any_of(context.checkpoints.begin(), context.checkpoints.end(), holds));
}

// The newest non-empty file among the matches, and only if there is no other one that is named like a log or
// a temporary file. Of those written in one tick of the clock, the last by name.
Path choose_file(const Fault& fault, const FaultContext& context) {
  std::optional<std::tuple<bool, fs::file_time_type, Path>> newest;
  for (const Path& match :
       fault.path.empty() ? context.checkpoints : expand_glob(context.folder, fault.path)) {
    for (const Path& file : files_below(match)) {
      std::error_code error;
      const std::tuple candidate(!is_scratch(file.lexically_relative(match)),
                                 fs::last_write_time(file, error), file);
      if (error || fs::file_size(file, error) == 0 || !belongs_to_job(file, context)) continue;
      if (!newest || candidate > *newest) newest = candidate;
    }
  }
  if (!newest)
    throw Error(fmt::format("there was no file at {}", fault.path.empty() ? "`checkpoints`" : fault.path));
  return std::get<Path>(*newest);
}

// The job may have given one of the user's files a second name. The damage is then done to a copy.
void break_hard_link(const Path& file, const FaultContext& context) {
  if (fs::hard_link_count(file) < 2 || !was_created_before(file, context.workspace_created)) return;
  const Path copy = file.native() + ".derail";
  fs::copy_file(file, copy);
  fs::rename(copy, file);
}

FaultResult fire_corrupt(const Fault& fault, const FaultContext& context) {
  const Path file = choose_file(fault, context);
  const std::string name = job_name_of(file, context.folder);
  if (fault.how == Corruption::remove) {
    checked(unlink(file.c_str()), "remove", name);
    return {.detail = "deleted " + name, .file = name};
  }
  break_hard_link(file, context);
  const ScopedFd fd = open_file(file, O_RDWR | O_NOFOLLOW);
  const off_t size = checked(lseek(fd.get(), 0, SEEK_END), "measure", name);
  if (size == 0) throw Error(name + " was empty");
  if (fault.how == Corruption::truncate) {
    checked(ftruncate(fd.get(), size / 2), "truncate", name);
    return {.detail = fmt::format("cut {} from {} to {} bytes", name, size, size / 2), .file = name};
  }
  // In the second half, where formats keep values: a flip there is the one that goes unnoticed.
  std::mt19937_64 random(context.seed);
  const off_t offset = size / 2 + static_cast<off_t>(random() % (size - size / 2));
  char byte = 0;
  read_at(fd.get(), {&byte, 1}, offset, name);
  byte = static_cast<char>(byte ^ (1 << random() % 8));
  checked(pwrite(fd.get(), &byte, 1, offset), "write", name);
  return {.detail = fmt::format("flipped a bit of byte {} in {}", offset, name), .file = name};
}

}  // namespace

FaultKind corrupt_kind() {
  return {.name = "corrupt",
          .summary =
              "Damages the newest file that matches the glob `path` or lies under `checkpoints`, and one "
              "that is named like a log or a temporary file only if there is no other. Without `path`, the "
              "verdict is inconclusive if that file proves to be no part of a save. `how` is `truncate` (the "
              "default; to half), `flip` (one bit in the second half) or `delete`. It needs no target.",
          .effect = Effect::damage,
          .options = {"path", "how"},
          .fire = fire_corrupt,
          .type = FaultType::corrupt,
          .chaos = {.family = "disk", .passing_weight = 4}};
}

}  // namespace derail
