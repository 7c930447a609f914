#include <fmt/core.h>

#include "derail/checkpoint/layout.h"
#include "derail/cli/commands.h"
#include "derail/cli/terminal.h"
#include "derail/core/text.h"

namespace derail::cli {
namespace {

std::vector<Path> checkpoints_in(const Path& folder) {
  std::error_code error;
  if (!std::filesystem::is_directory(folder, error)) throw InputError(folder.native() + " is not a folder");
  if (step_of_folder(folder) || is_present(folder / "manifest.json")) return {folder};
  std::vector<Path> found;
  for (const int64_t step : published_steps(folder)) found.push_back(checkpoint_folder(folder, step));
  return found;
}

// Prints a line for each, and returns how many are damaged.
int print_checkpoints(const std::vector<Path>& checkpoints, bool verify) {
  int damaged = 0;
  for (const Path& folder : checkpoints) {
    std::string line;
    try {
      const Manifest manifest = read_manifest(folder);
      uint64_t bytes = 0;
      for (size_t rank = 0; rank < manifest.shards.size(); ++rank) {
        if (verify) verify_shard(folder, manifest, rank);
        bytes += manifest.shards[rank].bytes;
      }
      line = fmt::format("{}step {}, model {}, {}, {} bytes", verify ? "intact: " : "", manifest.step,
                         manifest.model, counted(std::ssize(manifest.shards), "rank"), bytes);
    } catch (const DamagedCheckpoint& damage) {
      line = fmt::format("DAMAGED: {}", damage.what());
      ++damaged;
    }
    print(printable(fmt::format("{}  {}", normalized(folder).filename().native(), line)) + '\n');
  }
  return damaged;
}

}  // namespace

ExitCode list_checkpoints(const Path& folder) {
  const std::vector<Path> checkpoints = checkpoints_in(folder);
  if (checkpoints.empty()) print("no checkpoints\n");
  print_checkpoints(checkpoints, false);
  return passed;
}

ExitCode diff_checkpoints(const Path& expected, const Path& actual, const CompareRules& rules) {
  for (const Path& path : {expected, actual}) {
    if (std::error_code error; !std::filesystem::exists(path, error))
      throw InputError(path.native() + " does not exist");
  }
  const Comparison comparison = compare_paths(expected, actual, rules);
  if (comparison.result <= Likeness::close) {
    check_readable(expected, rules);
    print(comparison.result == Likeness::identical ? "equal\n"
                                                   : fmt::format("equal within {}\n", rules.tolerance));
    return passed;
  }
  for (const auto* lines : {&comparison.differences, &comparison.summaries}) {
    for (const std::string& line : *lines) print(printable(line) + '\n');
  }
  if (!comparison.damage.empty()) throw InputError(comparison.damage);
  if (!comparison.excess.empty() && comparison.result == Likeness::unknown)
    throw InputError(comparison.excess);
  return comparison.result == Likeness::different ? failed : inconclusive;
}

ExitCode verify_checkpoints(const Path& folder) {
  const std::vector<Path> checkpoints = checkpoints_in(folder);
  if (checkpoints.empty())
    throw Error(folder.native() + " holds no checkpoint of derail's library, so nothing was verified");
  return print_checkpoints(checkpoints, true) > 0 ? failed : passed;
}

}  // namespace derail::cli
