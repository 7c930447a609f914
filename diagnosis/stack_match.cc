#include "derail/diagnosis/stack_match.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "derail/core/files.h"

namespace derail {
namespace {

// Before glibc 2.34, raise() and the threads are in a library of their own.
bool is_in_runtime(const Frame& frame) {
  const std::string module = Path(frame.module).filename();
  return std::ranges::any_of(std::array{"libc.so", "libc-2.", "libpthread", "libstdc++"},
                             [&](const char* name) { return module.starts_with(name); });
}

std::string without_template_arguments(const std::string& name) {
  std::string plain;
  int depth = 0;
  for (const char c : name) {
    if (c == '<') ++depth;
    if (depth == 0) plain += c;
    if (c == '>' && depth > 0) --depth;
  }
  return plain;
}

bool frame_matches(const Frame& frame, const std::string& name) {
  const auto fits = [&](const std::string& full) {
    return !full.empty() && (full == name || full.ends_with("::" + name));
  };
  return fits(frame.function) || fits(frame.signature) || fits(without_template_arguments(frame.function));
}

}  // namespace

const std::vector<Frame>& first_stack(const ProcessStacks& process) {
  static const std::vector<Frame> none;
  return process.threads.empty() ? none : process.threads[0].frames;
}

bool stack_matches(const std::vector<Frame>& frames, const std::vector<std::string>& names) {
  auto wanted = names.begin();
  for (const Frame& frame : frames) {
    if (wanted != names.end() && frame_matches(frame, *wanted)) ++wanted;
  }
  return wanted == names.end();
}

bool is_of_the_job(const Frame& frame) {
  // Such as "<frozen runpy>". The job's own may be "<string>" or "<stdin>".
  const bool is_generated = frame.file.starts_with('<') && frame.file.find(' ') != std::string::npos;
  return frame.file.find("/lib/python") == std::string::npos && !is_generated;
}

std::string package_of(const Frame& frame) {
  const size_t at = frame.language == Language::python ? frame.file.rfind("-packages/") : std::string::npos;
  return at == std::string::npos ? ""
                                 : frame.file.substr(0, frame.file.find('/', frame.file.find('/', at) + 1));
}

// An installed trainer that is run with -m stands in for the user's code.
static const Frame* innermost_of_entry_package(const std::vector<Frame>& frames, const Frame* otherwise) {
  const auto entry = std::find_if(frames.rbegin(), frames.rend(),
                                  [](const Frame& frame) { return !package_of(frame).empty(); });
  if (entry == frames.rend() || entry->function != "<module>") return otherwise;
  return &*std::ranges::find(frames, package_of(*entry), package_of);
}

const Frame* first_relevant_frame(const std::vector<Frame>& frames) {
  // In a Python program, the innermost line that is the user's own, or else any line of Python.
  const Frame* python = nullptr;
  for (const Frame& frame : frames) {
    if (frame.language != Language::python) continue;
    if (is_of_the_job(frame)) return &frame;
    if (python == nullptr) python = &frame;
  }
  if (python != nullptr) return innermost_of_entry_package(frames, python);
  const auto found = std::ranges::find_if(frames, [](const Frame& frame) {
    return !frame.function.empty() && !is_in_runtime(frame) && !frame.function.starts_with("derail::");
  });
  if (found != frames.end()) return &*found;
  return frames.empty() ? nullptr : &frames.front();
}

const Frame* source_frame(const std::vector<Frame>& frames) {
  const Frame* telling = first_relevant_frame(frames);
  if (telling == nullptr || telling->language == Language::python) return telling;
  const auto own = std::ranges::find_if(frames, [](const Frame& frame) {
    return !frame.file.empty() && !frame.file.starts_with("/usr/") &&
           frame.file.find("sysdeps/") == std::string::npos && !is_in_runtime(frame);
  });
  return own != frames.end() ? &*own : telling;
}

const Frame* library_frame(const std::vector<Frame>& frames) {
  const Frame* own = first_relevant_frame(frames);
  std::string called;
  for (const Frame* frame = frames.data(); own != nullptr && frame != own; ++frame) {
    if (!package_of(*frame).empty()) called = package_of(*frame);
  }
  const auto found =
      std::ranges::find_if(frames, [&](const Frame& frame) { return package_of(frame) == called; });
  return called.empty() ? nullptr : &*found;
}

std::string describe_briefly(const Frame& frame) {
  const std::string name =
      !frame.function.empty() ? frame.function
                              : fmt::format("{}+{:#x}", Path(frame.module).filename().native(), frame.offset);
  return frame.file.empty()
             ? name
             : fmt::format("{} at {}:{}", name, Path(frame.file).filename().native(), frame.line);
}

}  // namespace derail
