// Stacks as plain data, with no knowledge of how they were taken or will be shown.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace derail {

enum class Language { native, python };

struct Frame {
  std::string function;   // Demangled, without parameters. Empty if the program does not say.
  std::string signature;  // With parameters, for C++.
  std::string file;
  int line = 0;
  std::string module;   // The program or library.
  uint64_t offset = 0;  // The address within it, as addr2line takes it.
  bool inlined = false;
  Language language = Language::native;
  int64_t omitted_after = 0;  // How many frames are left out between this one and the next.
};

struct ThreadStack {
  int id = 0;
  std::string name;
  std::vector<Frame> frames;  // Innermost first.
};

enum class Activity { waiting, spinning, stopped };

struct ProcessStacks {
  int pid = 0;
  std::string program;
  std::optional<int> rank;                // As its environment says.
  std::vector<ThreadStack> threads;       // The crashing thread first, or else the main one.
  std::string note;                       // Why something is missing.
  Activity activity = Activity::waiting;  // Not measured for a crash.
  bool has_own_rank = false;              // A launcher within the task gave it its rank.
  bool is_asleep = false;                 // Its main thread waits only for time to pass or for a signal.
};

}  // namespace derail
