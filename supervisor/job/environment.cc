#include "derail/supervisor/job/environment.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "derail/core/glob.h"
#include "derail/core/protocol.h"
#include "derail/core/text.h"
#include "derail/supervisor/job/outer_launcher.h"

namespace derail {

std::string addresses_variable(const std::string& role) {
  std::string name = uppercase(role);
  std::ranges::replace(name, '-', '_');
  return fmt::format("DERAIL_{}_ADDRESSES", name);
}

Environment own_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos)
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

Environment inherited_environment(const Job& job) {
  Environment environment = own_environment();
  // These describe an outer job, if derail runs within one.
  std::erase_if(environment, [](const auto& variable) {
    return variable.first == "DERAIL_SEED" || variable.first == "DERAIL_NODE" ||
           variable.first == protocol::barrier_variable ||
           (variable.first.starts_with("DERAIL_") && variable.first.ends_with("_ADDRESSES"));
  });
  std::erase_if(environment, [&](const auto& variable) {
    return job.inherited &&
           std::none_of(job.inherited->begin(), job.inherited->end(),
                        [&](const std::string& glob) { return glob_matches(glob, variable.first); });
  });
  forget_outer_rank(environment, job);
  environment.try_emplace("PATH", "/usr/local/bin:/usr/bin:/bin");
  if (!programs_folder().empty()) environment["PATH"] += ":" + programs_folder().native();
  return environment;
}

}  // namespace derail
