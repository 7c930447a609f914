#include "derail/scenarios/report/source_lines.h"

#include <algorithm>
#include <array>

#include "derail/core/error.h"
#include "derail/core/text.h"
#include "derail/inject/pattern.h"

namespace derail {
namespace {

constexpr size_t most_excerpts = 500;
constexpr size_t largest_file = size_t{4} << 20;
constexpr size_t longest_line = 240;
constexpr int lines_around = 2;

// A traceback is only text that the job has printed, so it must not get arbitrary files into a report.
bool is_source_code(const Path& file) {
  constexpr std::array extensions = {".c", ".cc", ".cpp", ".cu",  ".cuh", ".cxx", ".f90", ".go",
                                     ".h", ".hh", ".hpp", ".inc", ".py",  ".pyx", ".rs",  ".tcc"};
  return std::ranges::find(extensions, lowercase(file.extension().native())) != extensions.end();
}

// The job ran in a copy of `source`, which is gone by now.
Path original_of(const std::string& file, const Path& source) {
  static const Pattern copy(R"(/\.?derail-[[:alnum:]]{6}/(?:job/[^/]+|source)/(?P<rest>.*))");
  std::string_view text = file;
  auto parts = source.empty() ? std::nullopt : copy.take_match(text);
  return source / (parts ? (*parts)["rest"] : file);
}

void collect_excerpts(const std::vector<Frame>& frames, const Path& source, SourceLines& found) {
  for (const Frame& frame : frames) {
    if (found.size() >= most_excerpts) return;
    if (frame.line <= 0 || found.contains({frame.file, frame.line})) continue;
    std::error_code error;
    const Path file = std::filesystem::canonical(original_of(frame.file, source), error);
    if (error || !is_source_code(file) || !std::filesystem::is_regular_file(file, error) ||
        std::filesystem::file_size(file, error) > largest_file)
      continue;
    const std::string text = try_read_file(file).value_or("");
    const std::vector<std::string_view> lines = split(text, '\n');
    if (frame.line > std::ssize(lines)) continue;
    Excerpt excerpt{!source.empty() && is_within(file, source) ? file.lexically_relative(source) : file,
                    std::max(1, frame.line - lines_around)};
    for (int number = excerpt.first; number <= frame.line + lines_around && number <= std::ssize(lines);
         ++number)
      excerpt.lines.push_back(printable(lines[number - 1].substr(0, longest_line)));
    found[{frame.file, frame.line}] = std::move(excerpt);
  }
}

}  // namespace

void collect_source_lines(const History& history, const Path& source, SourceLines& found) {
  // The most useful stacks come first, in case there are too many.
  std::vector<const ProcessStacks*> processes;
  for (const auto crash : history.all<Crashed>()) processes.push_back(&crash->process);
  for (const auto call : history.all<CallReached>()) collect_excerpts(call->frames, source, found);
  for (const auto exit : history.all<TaskExited>()) {
    if (exit->exception) collect_excerpts(exit->exception->frames, source, found);
  }
  for (const auto stall : history.all<Stalled>()) {
    for (const StalledTask& task : stall->tasks) {
      for (const ProcessStacks& process : task.processes) processes.push_back(&process);
    }
  }
  for (const ProcessStacks* process : processes) {
    if (!process->threads.empty()) collect_excerpts(process->threads[0].frames, source, found);
  }
}

}  // namespace derail
