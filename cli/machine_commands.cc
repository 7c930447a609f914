// The commands that tell about this machine and this installation.
#include <fmt/core.h>

#include "derail/cli/commands.h"
#include "derail/cli/terminal.h"
#include "derail/core/error.h"
#include "derail/core/text.h"
#include "derail/supervisor/machine.h"

namespace derail::cli {

ExitCode doctor() {
  const Machine machine = examine_machine();
  print(printable(machine.description) + "\n\n");
  bool can_run = true;
  bool is_whole = true;
  for (const Ability& ability : machine.abilities) {
    const auto remark = [](const char* label, const std::string& text) {
      print(fmt::format("{:27}{}: {}\n", "", label, printable(text)));
    };
    print(fmt::format("  {}  {:<20}{}\n",
                      ability.works ? paint("yes", Colour::green) : paint("no ", Colour::yellow),
                      ability.name, printable(ability.detail)));
    if (ability.works) continue;
    remark("without it", ability.loss);
    for (const std::string& remedy : ability.remedies) remark("to enable it", remedy);
    can_run = can_run && !ability.is_essential;
    is_whole = is_whole && ability.remedies.empty();
  }
  print(!can_run ? "\nderail cannot run jobs here.\n"
        : is_whole
            ? "\nAll of derail works here.\n"
            : "\nderail runs here. What it cannot check is inconclusive or refused, and never a pass.\n");
  return can_run ? passed : inconclusive;
}

ExitCode show_library() {
  const Path folder = normalized(programs_folder() / "../share/derail/scenarios");
  if (!is_present(folder))
    throw Error(fmt::format("the ready scenarios should be in {}, and are not", folder.native()));
  print(folder.native() + '\n');
  return passed;
}

}  // namespace derail::cli
