#include "derail/diagnosis/stack_text.h"

#include <fmt/core.h>

#include "derail/core/text.h"
#include "derail/diagnosis/hangs.h"
#include "derail/diagnosis/stack_outline.h"

namespace derail {
namespace {

std::string format_lines(const std::vector<StackLine>& lines, std::string_view indent) {
  std::string text;
  for (const StackLine& line : lines) {
    text += fmt::format("{}#{:<2} {}\n", indent, line.number, line.text);
    if (!line.left_out.empty()) text += fmt::format("{}... {}\n", indent, line.left_out);
  }
  return text;
}

std::string format_threads(const ProcessStacks& process, std::string_view first_is) {
  std::string text;
  for (const ThreadGroup& group : group_threads(process))
    text += fmt::format("  {}{}:\n{}", group.title, text.empty() ? first_is : "",
                        format_lines(group.lines, "    "));
  return process.note.empty() ? text : fmt::format("{}  note: {}\n", text, printable(process.note));
}

}  // namespace

std::string format_stack(const std::vector<Frame>& frames, std::string_view indent) {
  return format_lines(outline(frames), indent);
}

std::string format_crash(const Crashed& crash) {
  return fmt::format("{}\n{}", describe(crash), format_threads(crash.process, ", which crashed"));
}

std::string format_stacks(const Stalled& stall) {
  std::string text;
  for (const ProcessGroup& group : group_processes(stall))
    text += fmt::format("{}\n{}", group.title, format_threads(*group.process, ""));
  return text;
}

std::string format_stall(const Stalled& stall) {
  return fmt::format("the job {}; {}\n{}", describe(stall), printable(diagnose(stall).summary),
                     format_stacks(stall));
}

}  // namespace derail
