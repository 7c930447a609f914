#include "derail/supervisor/stack/capture.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>

#include "derail/core/child_process.h"
#include "derail/core/error.h"
#include "derail/core/frames.h"
#include "derail/core/text.h"
#include "derail/supervisor/stack/python.h"
#include "derail/supervisor/stack/unwind.h"

namespace derail {
namespace {

constexpr Duration time_limit = std::chrono::seconds(20);
constexpr int heap_growth = 32 << 20;  // libdw makes a small allocation for each line of source.

// Returns the messages that `work` wrote to its file descriptor before it ended, crashed or ran out of time.
std::vector<std::string> run_in_child(const std::function<void(int)>& work) {
  Pipe pipe = make_pipe();
  ChildProcess child;
  try {
    child = ChildProcess([&, parent = getpid()] {
      die_with_parent(parent);
      unsetenv("DEBUGINFOD_URLS");  // libdw would ask the network.
      mallopt(M_TOP_PAD, heap_growth);
      work(pipe.writer.get());
    });
  } catch (const SystemError&) {
    return {};
  }
  pipe.writer.reset();
  FrameReader reader(std::move(pipe.reader));
  std::vector<std::string> payloads;
  const Clock::time_point deadline = Clock::now() + time_limit;
  while (auto payload = reader.next(deadline)) payloads.push_back(std::move(*payload));
  child.kill();
  return payloads;
}

// The main thread may have ended, and /proc shows nothing for it then.
pid_t live_thread(const PausedProcess& process) {
  return process.threads.empty() ? process.pid : process.threads[0].id;
}

ProcessStacks without_frames(const PausedProcess& process) {
  ProcessStacks stacks{process.pid, proc::program(live_thread(process))};
  stacks.rank = proc::own_rank(live_thread(process));
  stacks.has_own_rank = stacks.rank.has_value();
  for (const char* name : {"RANK", "DERAIL_RANK"}) {
    const auto rank = parse_integer(proc::variable(live_thread(process), name).value_or(""));
    if (rank && !stacks.rank) stacks.rank = *rank;
  }
  for (const PausedThread& thread : process.threads) {
    stacks.threads.push_back({thread.id, proc::status(thread.id).value_or(proc::Status{}).name});
  }
  return stacks;
}

std::vector<Frame> name_frames(const RawFrame& place, AddressSpace& space, Symbolizer* symbolizer) {
  const Module* module = space.module_at(place.address);
  std::vector<Frame> frames = {{.offset = place.address}};
  if (module != nullptr) frames = {{.module = module->name, .offset = place.address - module->bias}};
  if (place.returns_from_signal) {
    frames.back().function = "<signal handler called>";
  } else if (module != nullptr && symbolizer != nullptr) {
    frames = symbolizer->frames_at(*module, place.address);
  }
  frames.back().omitted_after = place.omitted_after;
  return frames;
}

// Each run of Python frames goes right before the native frame that is running it. That one is found by its
// place on the stack, since a stripped interpreter may not name it.
std::vector<Frame> merge_frames(const std::vector<RawFrame>& raw, const std::vector<PythonCall>& calls,
                                AddressSpace& space, Symbolizer* symbolizer) {
  std::vector<Frame> frames;
  auto call = calls.begin();
  const auto add = [&](const std::vector<Frame>& more) {
    frames.insert(frames.end(), more.begin(), more.end());
  };
  for (size_t index = 0; index < raw.size(); ++index) {
    const std::vector<Frame> native = name_frames(raw[index], space, symbolizer);
    const uint64_t low = raw[index].stack;
    const uint64_t high = index + 1 < raw.size() ? raw[index + 1].stack : 0;
    if (low == 0 && call != calls.end() && native.back().function == "_PyEval_EvalFrameDefault")
      add((call++)->frames);
    while (call != calls.end() && call->anchor >= low && call->anchor < high) add((call++)->frames);
    add(native);
  }
  for (; call != calls.end(); ++call) add(call->frames);
  return frames;
}

ProcessStacks with_frames(ProcessStacks stacks, const PausedProcess& process, ScopedFd memory,
                          Symbolizer* symbolizer) {
  if (process.threads.empty()) return stacks;
  const bool is_readable = static_cast<bool>(memory);
  AddressSpace space(live_thread(process), std::move(memory));
  Unwinder unwinder(space);
  std::vector<std::vector<RawFrame>> raw;
  std::map<const Module*, std::vector<uint64_t>> addresses;
  for (const PausedThread& thread : process.threads) {
    for (const RawFrame& frame :
         raw.emplace_back(thread.registers ? unwinder.unwind(*thread.registers) : std::vector<RawFrame>())) {
      if (const Module* module = space.module_at(frame.address)) addresses[module].push_back(frame.address);
    }
  }
  std::optional<PythonStacks> python;
  if (symbolizer != nullptr) {
    symbolizer->prepare(addresses);
    stacks.note = python.emplace(space, find_python_runtime(space, *symbolizer)).note();
  }
  if (!is_readable) stacks.note = "its memory cannot be read";
  for (size_t index = 0; index < process.threads.size(); ++index) {
    const auto& registers = process.threads[index].registers;
    if (!registers) {
      stacks.note = "some threads could not be stopped";
      continue;
    }
    stacks.threads[index].frames = merge_frames(
        raw[index], python ? python->calls_of(registers->thread_pointer()) : std::vector<PythonCall>(), space,
        symbolizer);
  }
  return stacks;
}

// Fills in `results` from `first` on, and returns the index of the first that it could not.
size_t capture_from(size_t first, const std::vector<PausedProcess>& processes, bool with_names,
                    std::vector<ProcessStacks>& results) {
  std::vector<ScopedFd> memories(processes.size());
  for (size_t index = first; index < processes.size(); ++index) {
    memories[index] = AddressSpace::open_memory(live_thread(processes[index]));
  }
  const std::vector<std::string> messages = run_in_child([&](int out) {
    Symbolizer symbolizer;
    for (size_t index = first; index < processes.size(); ++index) {
      const ProcessStacks stacks = with_frames(results[index], processes[index], std::move(memories[index]),
                                               with_names ? &symbolizer : nullptr);
      write_all(out, message_frame(stacks), "a pipe");
    }
    _exit(0);  // The job stays stopped for as long as this takes, so the debug information is not freed.
  });
  for (const std::string& message : messages) results[first++] = decode_message<ProcessStacks>(message);
  return first;
}

}  // namespace

std::vector<ProcessStacks> capture_stacks(const std::vector<PausedProcess>& processes) {
  std::vector<ProcessStacks> results;
  results.reserve(processes.size());
  for (const PausedProcess& process : processes) results.push_back(without_frames(process));
  const size_t named = capture_from(0, processes, true, results);
  if (named == processes.size()) return results;
  // Debug information is the likeliest thing to be too large or malformed, so try once more without it.
  const size_t unwound = capture_from(named, processes, false, results);
  for (size_t index = named; index < results.size(); ++index) {
    results[index].note =
        index < unwound ? "naming its frames failed or took too long" : "unwinding failed or took too long";
  }
  return results;
}

std::optional<PythonRuntime> capture_python_runtime(pid_t process) {
  ScopedFd memory = AddressSpace::open_memory(process);
  const std::vector<std::string> messages = run_in_child([&](int out) {
    AddressSpace space(process, std::move(memory));
    Symbolizer symbolizer;
    write_all(out, message_frame(find_python_runtime(space, symbolizer)), "a pipe");
  });
  return messages.empty() ? std::nullopt : decode_message<std::optional<PythonRuntime>>(messages[0]);
}

bool is_in_signal_handler(pid_t thread, const Registers& registers) {
  ScopedFd memory = AddressSpace::open_memory(thread);
  return !run_in_child([&](int out) {
            AddressSpace space(thread, std::move(memory));
            const std::vector<RawFrame> frames = Unwinder(space).unwind(registers);
            const auto is_return = [](const RawFrame& frame) { return frame.returns_from_signal; };
            if (std::ranges::any_of(frames, is_return)) write_all(out, message_frame(true), "a pipe");
          }).empty();
}

}  // namespace derail
