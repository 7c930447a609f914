// What a worker and its supervisor say to each other, one message per packet of a SOCK_SEQPACKET socket.
//
// Workers link this statically and may be older than the supervisor: add values at the end, change none.
#pragma once

#include <cstddef>
#include <cstdint>

namespace derail::protocol {

inline constexpr uint32_t version = 1;
inline constexpr size_t max_message_bytes = 65536;
inline constexpr const char* socket_variable = "DERAIL_SOCKET";
inline constexpr const char* barrier_variable = "DERAIL_MEETING";  // Set if the job spans nodes.
inline constexpr size_t max_piece_bytes = 131072;

enum class Requeue { submit_again, end_and_restart, submit_another };

enum class Topic : uint32_t {
  hello,    // number: the attempt. Text: the task. Answered with the segment, and as the
            // argument its count of losses when the task was started.
  step,     // number: the step. Text: "name\0value\0" for each reported value.
  epoch,    // number: the epoch.
  point,    // Text: the point's name.
  saved,    // number: the step of a checkpoint that is now complete.
  resumed,  // number: the step that was restored.
  offer,    // A point with a buffer. number: its count of floats. Text: the name.

  // These come without a hello, and their text begins with "ATTEMPT TASK".
  watched_step,       // From the state watcher. number: the step.
  watched_rank_step,  // The same from a rank that does not speak for its task.
  source_line,        // Python is at the "FILE:LINE" that follows a blank. number: for which time, or 0.
                      // The answer's argument is 1 more than the fault whose exception it is to raise.
  requeue,            // number: a Requeue. The argument is 1 if it is refused.
  cannot_raise,       // After such an answer. number: the fault. The reason follows a blank.
};

// In a hello's `awaits_answer`: the worker can be a rank under a launcher. The upper half of the answer's
// argument is then 1 more than that rank, and the segment is that of the launcher's ranks.
inline constexpr uint64_t accepts_a_rank = 2;

// Has a Python process tell of the next line of its own code.
inline constexpr int next_line_signal = 45;

// Followed by the text.
struct Message {
  uint32_t protocol_version = version;
  Topic topic = Topic::hello;
  int64_t number = 0;
  uint64_t awaits_answer = 0;
};

// What the worker has to do before the call returns.
enum class Action : uint64_t {
  proceed,
  segfault,
  abort,
  overflow_stack,
  exit,            // argument: the code.
  exhaust_memory,  // The supervisor has set a limit.
  interrupt,
  hang,
  sleep,     // argument: nanoseconds.
  set_nan,   // In the offered buffer. argument: 32 times the index.
  flip_bit,  // The same, plus the bit.
};

struct Answer {
  Action action = Action::proceed;
  int64_t argument = 0;
};

// On the barrier's socket, for each piece of a collective. The member's data follows.
struct Arrival {
  int32_t rank = 0;
  int32_t attempt = 0;
  uint16_t kind = 0;  // With `root` and `bytes`, an Operation.
  uint16_t root = 0;
  uint32_t withdraws = 0;  // Set when the member has timed out. This message is not answered.
  uint64_t bytes = 0;
};

// Followed by the result, or else by lines: the error's message, and the tasks at fault.
struct Departure {
  enum class Kind : uint64_t { met, peer_lost, timed_out, mismatch };
  Kind kind = Kind::met;
};

}  // namespace derail::protocol
