#include "derail/inject/kinds.h"

#include "derail/core/text.h"

namespace derail {

const std::vector<FaultKind>& fault_kinds() {
  const auto on_network = [](FaultKind kind) {
    kind.needs_own_network = true;
    return kind;
  };
  static const std::vector<FaultKind> kinds = {
      {"segfault",
       "Inside a call of the worker library, writes through a null pointer. Otherwise the main thread jumps "
       "to address 0.",
       Effect::fatal,
       {},
       faults::segfault},
      {"abort",
       "Inside a call of the worker library, calls `abort()`. Otherwise sends SIGABRT.",
       Effect::fatal,
       {},
       faults::abort},
      {"stack-overflow",
       "Inside a call of the worker library, recurses until the stack ends. Otherwise the main thread's "
       "stack pointer moves past the end of the stack.",
       Effect::fatal,
       {},
       faults::stack_overflow},
      {"kill", "Sends SIGKILL to all of the task's processes.", Effect::fatal, {}, faults::kill},
      {"exit",
       "Exits at once with `code` (1), without clean-up. Outside a call of the worker library, that needs "
       "tracing.",
       Effect::fatal,
       {"code"},
       faults::exit},
      {"signal", "Sends the signal that `signal` names.", Effect::notice, {"signal"}, faults::signal},
      {"out-of-memory",
       "Limits the address space to its present size plus `headroom` (0), so that allocations fail. No "
       "memory is filled. A call of the worker library throws `std::bad_alloc`. Otherwise SIGKILL follows "
       "after `grace` (`50ms`), as from the kernel's OOM killer.",
       Effect::notice,
       {"headroom", "grace"},
       faults::out_of_memory},
      {"preempt",
       "Sends SIGTERM, and SIGKILL after `grace` (the job's). The job is then started again, also if it "
       "exited with 0.",
       Effect::notice,
       {"grace"},
       faults::preempt,
       true},
      {"interrupt",
       "A call of the worker library throws `derail::Interrupted`. A task without the library gets SIGINT.",
       Effect::notice,
       {},
       faults::interrupt},
      {"hang",
       "A call of the worker library never returns. Otherwise the main thread never runs again, while other "
       "threads do.",
       Effect::stall,
       {},
       faults::hang},
      {"freeze",
       "Sends SIGSTOP to all of the task's processes, and SIGCONT if `for` is given.",
       Effect::stall,
       {"for"},
       faults::freeze},
      {"slow",
       "With the worker library, each step takes `by` (`100ms`) longer. Otherwise all of the task's "
       "processes stand still for `by` after every 20 ms. It ends after `for`, if that is given.",
       Effect::stall,
       {"by", "for"},
       faults::slow},
      {"corrupt",
       "Damages the newest file that matches the glob `path` or lies under `checkpoints`, and one that is "
       "named like a log or a temporary file only if there is no other. Without `path`, the verdict is "
       "inconclusive if that file proves to be no part of a save. `how` is `truncate` (the default; to "
       "half), `flip` (one bit in the second half) or `delete`. It needs no target.",
       Effect::damage,
       {"path", "how"},
       faults::corrupt},
      {"io-error",
       "The call of a `file` trigger fails with `error` (`EIO`), or else the next write or sync does. With "
       "`for`, all do for that long. `path` narrows it to some files.",
       Effect::refusal,
       {"error", "path", "for"},
       faults::io_error,
       false,
       true},
      {"disk-full",
       "Writes and new folders fail with `ENOSPC`, until `for` is over or the job ends. Then the job is "
       "started again, also if it exited with 0. `path` narrows it to some files.",
       Effect::refusal,
       {"path", "for"},
       faults::disk_full,
       true,
       true},
      {"slow-disk",
       "Each call that changes or syncs a file first waits for `by` (`100ms`), until `for` is over or the "
       "task ends. `path` narrows it to some files.",
       Effect::delay,
       {"by", "path", "for"},
       faults::slow_disk,
       false,
       true},
      {"hold",
       "Each call on the checkpoints waits until nothing else in the job can move. Waiting calls then go on "
       "one at a time: by rank, with rank `last` at the end, or in `reverse`. A thread that runs or sleeps "
       "can still move, but one that does so for `patience` (`1s`) with no step and no call is taken to be "
       "polling.",
       Effect::delay,
       {"patience", "last", "reverse", "for"},
       faults::hold,
       false,
       true},
      {"power-loss",
       "Kills every task, and takes unsynced changes back. `lose` says which: `all` (the default), `data` "
       "(truncations and names stay), `tail` (the second half of each file's data), `zeros` (the data, while "
       "files keep their new sizes), `names` (changes to folders) or `nothing`. `path` says which files lose "
       "data.",
       Effect::fatal,
       {"lose", "path"},
       faults::power_loss,
       false,
       true,
       true},
      {"nan",
       "Puts NaN into the next buffer that the worker offers at a point, or into the next one that is named "
       "`buffer`. By default `index` follows from the job's `seed`. It needs the worker library.",
       Effect::numbers,
       {"buffer", "index"},
       faults::nan},
      {"bit-flip",
       "Flips `bit` (23) of one float in the next buffer that the worker offers at a point, or in the next "
       "one that is named `buffer`. By default `index` follows from the job's `seed`. It needs the worker "
       "library.",
       Effect::numbers,
       {"buffer", "index", "bit"},
       faults::bit_flip},
      on_network({"partition",
                  "Packets between the target and its `peers` vanish, and nobody is told. `peers` are tasks "
                  "or roles, by default all that `target` does not name. `direction` is `both`, `in` or "
                  "`out`, as the target sees it. It lasts until `for` is over, until `derail ctl heal`, or "
                  "until the target is restarted.",
                  Effect::severance,
                  {"peers", "direction", "for"},
                  faults::partition}),
      on_network({"delay",
                  "Each packet takes `by` (`100ms`) longer, give or take `jitter`. None overtakes another. "
                  "`peers`, `direction` and `for` are as for `partition`.",
                  Effect::delay,
                  {"by", "jitter", "peers", "direction", "for"},
                  faults::delay}),
      on_network({"reset",
                  "Both ends of each TCP connection between the target and its `peers` get a reset. With "
                  "`for`, new connections are refused for that long.",
                  Effect::severance,
                  {"peers", "for"},
                  faults::reset}),
      {.name = "node-loss",
       .summary =
           "Kills every task on the target's node, and the node's agent with them. It needs `--nodes`.",
       .effect = Effect::fatal,
       .fire = faults::node_loss,
       .strikes_every_task = true},
  };
  return kinds;
}

const FaultKind* find_fault_kind(std::string_view name) {
  const std::string wanted = lowercase(name);
  for (const FaultKind& kind : fault_kinds()) {
    if (kind.name == wanted) return &kind;
  }
  return nullptr;
}

FaultType type_of(std::string_view name) {
  const FaultKind* kind = find_fault_kind(name);
  return kind != nullptr ? static_cast<FaultType>(kind - fault_kinds().data()) : FaultType::unknown;
}

const std::string& name_of(FaultType type) { return fault_kinds().at(static_cast<size_t>(type)).name; }

bool is_network_fault(const Fault& fault) {
  const FaultKind* kind = find_fault_kind(fault.kind);
  return kind != nullptr && kind->needs_own_network;
}

}  // namespace derail
