#include "derail/diagnosis/stack_outline.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "derail/core/files.h"
#include "derail/core/signals.h"
#include "derail/core/text.h"

namespace derail {
namespace {

constexpr size_t longest_name = 160;
constexpr size_t longest_cycle = 8;

std::string relative_to_current_folder(const std::string& file) {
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
                                      : fmt::format("{} at {}:{}", text,
                                                    relative_to_current_folder(frame.file), frame.line));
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

std::string stack_key(const std::vector<StackLine>& lines) {
  std::string key;
  for (const StackLine& line : lines) key += line.text + line.left_out + '\n';
  return key;
}

}  // namespace

std::vector<StackLine> outline(const std::vector<Frame>& frames) {
  std::vector<const Frame*> shown;
  std::vector<std::string> texts;
  std::vector<int64_t> numbers = {0};
  const std::string* interpreter = nullptr;
  for (const Frame& frame : frames) {
    if (frame.language == Language::python) {
      interpreter = &frame.module;
    } else if (interpreter != nullptr && frame.module == *interpreter) {
      continue;  // The interpreter's own frames between two Python frames. report.json has them.
    }
    shown.push_back(&frame);
    texts.push_back(format_frame(frame));
    numbers.push_back(numbers.back() + 1 + std::clamp<int64_t>(frame.omitted_after, 0, INT32_MAX));
  }
  std::vector<StackLine> lines;
  for (size_t index = 0; index < texts.size();) {
    const auto [cycle, repeats] = find_repeats(texts, index);
    for (const size_t end = index + cycle; index < end; ++index)
      lines.push_back({shown[index], numbers[index], texts[index]});
    const int64_t skipped = numbers[index + repeats] - numbers[index - 1] - 1;
    if (skipped > 0)
      lines.back().left_out = fmt::format("{} more frames{}", skipped, repeats > 0 ? " like these" : "");
    index += repeats;
  }
  return lines;
}

std::vector<ThreadGroup> group_threads(const ProcessStacks& process) {
  std::vector<ThreadGroup> groups;
  std::vector<int> others;
  std::map<std::string, size_t> group_of;
  for (const ThreadStack& thread : process.threads) {
    std::vector<StackLine> lines = outline(thread.frames);
    if (!groups.empty()) {
      if (const auto [known, is_new] = group_of.emplace(stack_key(lines), groups.size()); !is_new) {
        ++others[known->second];
        continue;
      }
    }
    groups.push_back({fmt::format("thread {} \"{}\"", thread.id, printable(thread.name)), std::move(lines)});
    others.push_back(0);
  }
  for (size_t index = 0; index < groups.size(); ++index) {
    if (others[index] > 0) groups[index].title += fmt::format(" and {} more", others[index]);
  }
  return groups;
}

std::vector<ProcessGroup> group_processes(const Stalled& stall) {
  struct Members {
    std::vector<std::string> names;
    std::optional<int64_t> last_step;
  };
  std::vector<ProcessGroup> groups;
  std::vector<Members> members;
  std::map<std::string, size_t> group_of;
  for (const StalledTask& task : stall.tasks) {
    for (const ProcessStacks& process : task.processes) {
      std::multiset<std::string> threads;
      for (const ThreadStack& thread : process.threads) threads.insert(stack_key(outline(thread.frames)));
      const std::string key = fmt::format("{} {} {} {}", process.program, static_cast<int>(process.activity),
                                          task.waits_at, fmt::join(threads, "|"));
      const auto [entry, is_new] = group_of.emplace(key, groups.size());
      if (is_new) {
        groups.push_back({.process = &process});
        members.push_back({.last_step = task.last_step});
      }
      groups[entry->second].tasks.push_back(task.who.task);
      members[entry->second].names.push_back(process.has_own_rank && process.rank
                                                 ? fmt::format("{}/rank-{}", task.who.task, *process.rank)
                                                 : task.who.task);
    }
  }
  for (size_t index = 0; index < groups.size(); ++index) {
    const auto& [names, last_step] = members[index];
    const ProcessStacks& process = *groups[index].process;
    const char* activity = process.activity == Activity::stopped    ? ", stopped"
                           : process.activity == Activity::spinning ? ", spinning"
                                                                    : "";
    const std::string which = names.size() == 1 ? fmt::format("pid {}", process.pid)
                                                : fmt::format("{} processes alike", names.size());
    const std::string step = last_step && names.size() == 1 ? fmt::format(", after step {}", *last_step) : "";
    groups[index].title = fmt::format("{}: {} ({}){}{}", printable(join_ranges(names)),
                                      printable(process.program), which, activity, step);
  }
  return groups;
}

std::string describe(const Crashed& crash) {
  std::string text = fmt::format("{} crashed: {} ({})", crash.who.task, signal_description(crash.signal),
                                 signal_name(crash.signal));
  if (crash.address) text += fmt::format(" at address {:#x}", *crash.address);
  if (!crash.detail.empty()) text += ", " + crash.detail;
  if (crash.last_step) text += fmt::format(", after step {}", *crash.last_step);
  return fmt::format("{}, in {} (pid {})", printable(text), printable(crash.process.program),
                     crash.process.pid);
}

}  // namespace derail
