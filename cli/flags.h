// The groups of flags, and the values that they fill in.
#pragma once

#include "derail/cli/commands.h"

namespace CLI {
class App;
}

namespace derail::cli {

struct Values {
  std::vector<std::string> paths;
  std::string folder;
  std::string file = "derail.yaml";
  OutputOptions output;
  Role role{"worker"};
  Job job{.timeout = std::nullopt};
  Selection selection;
  bool has_a_count = false;
  bool has_chosen_faults = false;
  bool lists_names = false;
  bool as_markdown = false;
  CompareRules rules;
  ExploreOptions explore;
  ChaosOptions chaos;
  NodeOptions nodes;
  std::vector<std::function<void(Job&)>> changes;  // By flags that also apply to a job from a file.
};

void add_output_options(CLI::App& command, OutputOptions& options);
void add_selection_options(CLI::App& command, Selection& selection);
void add_node_options(CLI::App& command, NodeOptions& nodes);
void add_compare_options(CLI::App& command, CompareRules& rules);
void add_launch_options(CLI::App& command, Job& job);
void add_init_options(CLI::App& command, Values& values);
void add_explore_options(CLI::App& command, Values& values);
void add_chaos_options(CLI::App& command, Values& values);

// For the commands that take a program and its arguments.
void add_job_options(CLI::App& command, Values& values);

// `job` with the changes that those ask for.
Job job_of(const Values& values, Job job);

// The same with what the flags say of checkpoints and outputs.
void apply_flags(const Values& values, Scenario& scenario);

// `has_dashes` is whether "--" came before the command.
ExploreRequest explore_request(const Values& values, bool has_dashes);
InitRequest init_request(const Values& values, bool has_dashes);

}  // namespace derail::cli
