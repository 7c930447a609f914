// The subcommands of `derail ctl`. An empty `socket` stands for the run that is meant by default.
#pragma once

#include "derail/cli/commands.h"

namespace derail::cli {

ExitCode list_runs();
ExitCode show_status(const Path& socket);
ExitCode follow_events(const Path& socket);
ExitCode show_stacks(const Path& socket, bool as_json);
ExitCode inject(const Path& socket, const std::vector<std::string>& words);
ExitCode heal(const Path& socket, const std::string& target);
ExitCode check_health(const Path& socket, const std::string& task, const std::string& timeout);

}  // namespace derail::cli
