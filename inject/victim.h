// What a fault can do to a job: to the processes of a task, its file calls, its packets and its buffers. The
// supervisor provides all of it, so that faults need to know nothing of tracing or event loops.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "derail/core/clock.h"
#include "derail/core/files.h"
#include "derail/core/protocol.h"
#include "derail/inject/fault.h"

namespace derail {

// What a thread can be made to do in place of its next instruction.
struct ForcedAction {
  enum class Kind { segfault, overflow_stack, exit, hang };
  Kind kind = Kind::segfault;
  int code = 0;
};

// One attempt of one task. Every call is harmless once the task is gone.
class Victim {
 public:
  virtual ~Victim() = default;

  virtual bool has_library() const = 0;

  // Whether it waits inside the library call that set the fault off.
  virtual bool is_in_call() const = 0;

  // Has the library act: in the call that waits, or else in the next one.
  virtual void act(protocol::Answer answer) = 0;
  virtual void sleep_at_each_step(Duration duration) = 0;

  // The workload is the process that trains, as opposed to a shell around it.
  virtual void signal_workload(int signal) = 0;
  virtual void signal_all(int signal) = 0;

  // False if the task is not traced.
  virtual bool divert_workload(ForcedAction forced) = 0;

  // From now on the workload can map only `headroom` more bytes.
  virtual void limit_memory(uint64_t headroom) = 0;

  // False once it has been healed.
  virtual bool is_still_stalled() const = 0;

  // Runs `action` later, unless the attempt is over or being stopped by then.
  virtual void after(Duration delay, std::function<void()> action) = 0;
};

// What is to happen to the file calls of one attempt of one task, until the fault's `for` is over.
struct DiskFault {
  // In the order in which a call meets them.
  enum class Action {
    hold,        // Until nothing else in the job can move. Only calls that may be part of a save are held.
    delay,       // By the fault's `by`.
    fail,        // With `error`.
    lose_reply,  // It takes effect, and the caller gets `error`.
    shorten,     // A listing of a bucket has one key on each page.
  };
  Action action = Action::fail;
  bool (*applies_to)(const DiskFault&, const FileCall&) = nullptr;
  Fault fault;
  int error = 0;
  Clock::time_point since = Clock::now();

  // The supervisor sets these.
  int number = 0;         // The fault's place in the job's list.
  bool was_felt = false;  // Some call has been delayed or has failed.
};

struct Packet;  // In network/frame.h.
struct Rng;     // In network/switch.h, since <random> is slow to compile.
struct PacketFate {
  bool is_lost = false;
  Duration delay{};
};

// What is to happen to the traffic between one task and its peers.
struct NetworkFault {
  Direction direction = Direction::both;
  // If it is set, it is asked about each packet, on the network's thread. The RNG follows from the job's
  // seed.
  std::function<PacketFate(const Packet&, Rng&)> fate;
  bool stalls_job = false;  // So the watchdog counts from its healing.
  // The open ones at once, and new ones while it lasts. Without a `for`, it then ends.
  bool resets_connections = false;
};

// What is to happen to the next buffer of this name, or of any, that a worker offers.
struct BufferFault {
  std::string buffer;
  protocol::Action action = protocol::Action::set_nan;
  uint64_t index = 0;  // Modulo the buffer's size.
  int bit = 0;
  int number = 0;           // The fault's place in the job's list.
  std::optional<int> rank;  // If only this rank under a launcher is meant.
};

// What a fault may know of the job, and do to it.
struct FaultContext {
  Victim* victim = nullptr;  // Null for a kind that damages only files.
  Path folder;
  std::vector<Path> checkpoints;
  Duration grace{};
  uint64_t seed = 0;
  std::function<void()> report_healed;

  // Both throw an Error unless the job's files are watched.
  std::function<void(DiskFault)> add_disk_fault;
  std::function<void(const Fault&)> cut_power;

  std::function<void(BufferFault)> add_buffer_fault;

  // They throw an Error unless the tasks have networks of their own, or are on the nodes of agents.
  std::function<void(const NetworkFault&)> add_network_fault;
  std::function<void()> lose_node;

  int64_t workspace_created = 0;  // On the wall clock. A file that is older is the user's.

  Victim* task = nullptr;  // All of it, where the victim is only some of its processes.
  // A kill is near. This takes the job's stacks, if it has stood still since the warning signal.
  std::function<void(int signal)> look_before_kill;
  std::function<void()> raise_exception;  // Throws an Error unless derail's hook is in the victim.
  std::function<void(Duration lasts, bool pauses)> abandon;

  // Each node's files go to the node that `destination` gives, or are lost if it gives none. Throws an Error
  // unless the storage is node-local.
  std::function<void(const std::function<std::optional<int>(int node, int nodes)>& destination)> move_disks;
};

}  // namespace derail
