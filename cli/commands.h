// The subcommands. Each returns the exit status, or throws an InputError before it has started anything.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "derail/checkpoint/compare/compare.h"
#include "derail/cli/cluster.h"
#include "derail/scenarios/chaos/chaos.h"
#include "derail/scenarios/explore/explorer.h"

namespace derail::cli {

enum ExitCode { passed = 0, failed = 1, bad_input = 2, inconclusive = 3 };

struct OutputOptions {
  std::string out;
  bool quiet = false;
  bool no_trace = false;
};

struct ExploreRequest {
  Scenario scenario;  // As the flags describe it.
  bool names_a_file = false;
  std::function<void(Scenario&)> apply_flags;  // To a scenario from that file.
  ExploreOptions options;
  bool has_chosen_faults = false;
};

struct InitRequest {
  Scenario scenario;
  std::vector<JobProfile::Fact> deployment_facts;  // If it was read from a batch script or a manifest.
  Path file;
  bool quiet = false;
};

inline ExitCode exit_code_of(Verdict verdict) {
  return verdict == Verdict::pass ? passed : verdict == Verdict::fail ? failed : inconclusive;
}

ExitCode init(const InitRequest& request);
ExitCode doctor();
ExitCode show_library();
ExitCode explore(const ExploreRequest& request, const OutputOptions& output);
ExitCode chaos(const Path& file, ChaosOptions options, const OutputOptions& output);
ExitCode report(const std::vector<std::string>& paths, const OutputOptions& output, bool as_markdown);

// Which of the files' scenarios to take.
struct Selection {
  std::vector<std::string> only;  // Names, or globs for them.
  Shard shard;
};

ExitCode run(const std::vector<std::string>& paths, const Selection& selection, const NodeOptions& nodes,
             const OutputOptions& options);
ExitCode launch(const Job& job, const NodeOptions& nodes, const OutputOptions& options);
ExitCode validate(const std::vector<std::string>& paths, bool lists_names);
ExitCode list_checkpoints(const Path& folder);
ExitCode verify_checkpoints(const Path& folder);
ExitCode diff_checkpoints(const Path& expected, const Path& actual, const CompareRules& rules);

// The command that the arguments ask for. For --help or a mistake, one that only returns a status.
std::function<ExitCode()> parse_arguments(int argc, char** argv);

}  // namespace derail::cli
