// What a fault can do to one attempt of one task. The supervisor implements it, so that faults need to know
// nothing of tracing or event loops. Every call is harmless once the task is gone.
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

// Something that is wrong with the disk, for one attempt of one task.
struct DiskFault {
  enum class Kind { error, full, slow, held };
  Kind kind = Kind::error;
  Fault fault;
  int error = 0;
  Clock::time_point until;
  int number = 0;  // The fault's place in the job's list.
  bool was_felt = false;

  // Whether it makes the call fail or take longer. `is_trigger` if that call has just set a fault off.
  bool afflicts(const FileCall& call, bool is_trigger) const;
};

// Something that is wrong with the network between one task and its peers.
struct NetworkFault {
  enum class Kind { partition, delay, reset };
  Kind kind = Kind::partition;
  Direction direction = Direction::both;
  Duration by{};
  Duration jitter{};
};

// What is to happen to the next buffer of this name, or of any, that a worker offers.
struct BufferFault {
  std::string buffer;
  protocol::Action action = protocol::Action::set_nan;
  uint64_t index = 0;  // Modulo the buffer's size.
  int bit = 0;
  int number = 0;  // The fault's place in the job's list.
};

// What a fault may know of the job.
struct FaultContext {
  Victim* victim = nullptr;  // Null for a kind that harms only files.
  Path folder;
  std::vector<Path> checkpoints;
  Duration grace{};
  uint64_t seed = 0;
  std::function<void()> report_healed;

  // Both throw an Error unless the job's files are watched.
  std::function<void(DiskFault)> trouble_disk;
  std::function<void(const Fault&)> cut_power;

  std::function<void(BufferFault)> spoil_buffer;

  // They throw an Error unless the tasks have networks of their own, or are on the nodes of agents.
  std::function<void(const NetworkFault&)> trouble_network;
  std::function<void()> lose_node;

  int64_t workspace_created = 0;  // On the wall clock. A file that is older is the user's.
};

}  // namespace derail
