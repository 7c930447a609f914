#include "derail/scenarios/report/stack_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "derail/core/files.h"
#include "derail/core/signals.h"
#include "derail/core/text.h"
#include "derail/scenarios/checks/hangs.h"

namespace derail {
namespace {

constexpr size_t longest_name = 160;
constexpr size_t longest_cycle = 8;

std::string shorten(const std::string& file) {
  std::error_code error;
  static const Path here = std::filesystem::current_path(error);
  return here != "/" && is_within(file, here) ? Path(file).lexically_relative(here).native() : file;
}

std::string format_frame(const Frame& frame) {
  const std::string module = Path(frame.module).filename();
  if (frame.function.empty())
    return printable(module.empty() ? fmt::format("{:#x}", frame.offset)
                                    : fmt::format("{}+{:#x}", module, frame.offset));
  std::string text =
      frame.function.size() > longest_name ? frame.function.substr(0, longest_name) + "..." : frame.function;
  if (frame.inlined) text += " (inlined)";
  if (frame.language == Language::python) text += " (Python)";
  return printable(frame.file.empty() ? fmt::format("{} in {}", text, module)
                                      : fmt::format("{} at {}:{}", text, shorten(frame.file), frame.line));
}

// The shortest cycle of lines that repeats from `start` on, and how many lines its repeats take up.
std::pair<size_t, size_t> find_repeats(const std::vector<std::string>& lines, size_t start) {
  for (size_t cycle = 1; cycle <= longest_cycle; ++cycle) {
    size_t end = start + cycle;
    while (end < lines.size() && lines[end] == lines[end - cycle]) ++end;
    if (end - start >= 4 * cycle) return {cycle, end - start - cycle};
  }
  return {1, 0};
}

std::string format_threads(const ProcessStacks& process, std::string_view first_is) {
  std::vector<std::pair<std::string, std::vector<const ThreadStack*>>> groups;
  for (const ThreadStack& thread : process.threads) {
    const std::string stack = format_stack(thread.frames, "    ");
    const auto same = std::find_if(groups.begin() + (groups.empty() ? 0 : 1), groups.end(),
                                   [&](const auto& group) { return group.first == stack; });
    (same != groups.end() ? *same : groups.emplace_back(stack, std::vector<const ThreadStack*>()))
        .second.push_back(&thread);
  }
  std::string text;
  for (const auto& [stack, threads] : groups) {
    const std::string others = threads.size() > 1 ? fmt::format(" and {} more", threads.size() - 1) : "";
    text += fmt::format("  thread {} \"{}\"{}{}:\n{}", threads[0]->id, printable(threads[0]->name), others,
                        text.empty() ? first_is : "", stack);
  }
  return process.note.empty() ? text : fmt::format("{}  note: {}\n", text, printable(process.note));
}

}  // namespace

std::string format_stack(const std::vector<Frame>& frames, std::string_view indent) {
  std::vector<std::string> lines;
  std::vector<int64_t> numbers = {0};
  const std::string* interpreter = nullptr;
  for (const Frame& frame : frames) {
    if (frame.language == Language::python) {
      interpreter = &frame.module;
    } else if (interpreter != nullptr && frame.module == *interpreter) {
      continue;  // The interpreter's own workings between two Python frames. The report has them.
    }
    lines.push_back(format_frame(frame));
    numbers.push_back(numbers.back() + 1 + frame.omitted_after);
  }
  std::string text;
  for (size_t index = 0; index < lines.size();) {
    const auto [cycle, repeats] = find_repeats(lines, index);
    for (const size_t end = index + cycle; index < end; ++index)
      text += fmt::format("{}#{:<2} {}\n", indent, numbers[index], lines[index]);
    const int64_t skipped = numbers[index + repeats] - numbers[index - 1] - 1;
    if (skipped > 0)
      text += fmt::format("{}... {} more frames{}\n", indent, skipped, repeats > 0 ? " like these" : "");
    index += repeats;
  }
  return text;
}

std::string format_crash(const Crashed& crash) {
  std::string text = fmt::format("{} crashed: {} ({})", crash.who.task, signal_description(crash.signal),
                                 signal_name(crash.signal));
  if (crash.address) text += fmt::format(" at address {:#x}", *crash.address);
  if (!crash.detail.empty()) text += ", " + crash.detail;
  if (crash.last_step) text += fmt::format(", after step {}", *crash.last_step);
  return fmt::format("{}, in {} (pid {})\n{}", printable(text), printable(crash.process.program),
                     crash.process.pid, format_threads(crash.process, ", which crashed"));
}

std::string format_stacks(const Stalled& stall) {
  struct Group {
    std::vector<std::string> names;
    const ProcessStacks* first = nullptr;
    const StalledTask* task = nullptr;
  };
  std::vector<Group> groups;
  std::map<std::string, size_t> group_of;
  for (const StalledTask& task : stall.tasks) {
    for (const ProcessStacks& process : task.processes) {
      std::multiset<std::string> threads;
      for (const ThreadStack& thread : process.threads) threads.insert(format_stack(thread.frames, ""));
      const std::string key = fmt::format("{} {} {} {}", process.program, static_cast<int>(process.activity),
                                          task.waits_at, fmt::join(threads, "|"));
      const auto [entry, is_new] = group_of.emplace(key, groups.size());
      if (is_new) groups.push_back({{}, &process, &task});
      groups[entry->second].names.push_back(process.has_own_rank && process.rank
                                                ? fmt::format("{}/rank-{}", task.who.task, *process.rank)
                                                : task.who.task);
    }
  }
  std::string text;
  for (const auto& [names, process, task] : groups) {
    const char* activity = process->activity == Activity::stopped    ? ", stopped"
                           : process->activity == Activity::spinning ? ", spinning"
                                                                     : "";
    const std::string which = names.size() == 1 ? fmt::format("pid {}", process->pid)
                                                : fmt::format("{} processes alike", names.size());
    const std::string step =
        task->last_step && names.size() == 1 ? fmt::format(", after step {}", *task->last_step) : "";
    text += fmt::format("{}: {} ({}){}{}\n{}", join_ranges(names), printable(process->program), which,
                        activity, step, format_threads(*process, ""));
  }
  return text;
}

std::string format_stall(const Stalled& stall) {
  return fmt::format("the job {}; {}\n{}", describe(stall), printable(diagnose(stall).summary),
                     format_stacks(stall));
}

}  // namespace derail
