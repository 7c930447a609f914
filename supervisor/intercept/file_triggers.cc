#include "derail/supervisor/intercept/file_triggers.h"

#include "derail/supervisor/stack/capture.h"

namespace derail {
namespace {

std::vector<Frame> frames_of(pid_t process, const std::vector<pid_t>& threads) {
  std::vector<Frame> frames;
  for (const pid_t thread : threads) {
    const std::vector<ThreadStack> stacks =
        capture_stacks({{process, {{thread, Registers::of(thread)}}}})[0].threads;
    if (!stacks.empty()) frames.insert(frames.end(), stacks[0].frames.begin(), stacks[0].frames.end());
  }
  return frames;
}

// Many clients send from a thread of their own, while the job's code waits in the main thread.
std::vector<Frame> frames_of_request(Tracer& tracer, pid_t thread) {
  const pid_t process = tracer.process_of(thread);
  tracer.pause({process});
  return frames_of(process, thread == process ? std::vector{thread} : std::vector{thread, process});
}

}  // namespace

FileTriggers::Due FileTriggers::count(const FileCall& call) {
  Due due;
  for (const Firing& firing : schedule_.on_file_call(call, due.counted_by)) {
    const FileTrigger& trigger = trigger_of(firing);
    const uint64_t bytes = trigger.bytes.value_or(0);
    if (bytes > 0 && !call.request.empty()) {  // Nothing of a request lands unless all of it does.
      due.before.push_back(firing);
      continue;
    }
    if (bytes > 0) due.torn_at = std::min(bytes, due.torn_at.value_or(bytes));
    (bytes > 0 || (!trigger.bytes && trigger.is_after) ? due.after : due.before).push_back(firing);
  }
  return due;
}

FileTriggers::Due FileTriggers::count_stores(const FileCall& call) {
  Due due;
  due.after = schedule_.on_file_call(call, due.counted_by);
  if (due.after.empty() || schedule_.kind(due.after[0].fault).effect != Effect::fatal) return due;
  const FileTrigger& trigger = trigger_of(due.after[0]);
  if (trigger.bytes || !trigger.is_after) due.torn_at = trigger.bytes.value_or(0);
  return due;
}

bool FileTriggers::fire(pid_t thread, const FileCall& call, const std::vector<Firing>& due) {
  constexpr Duration time_to_die = std::chrono::seconds(1);
  if (due.empty()) return false;
  const pid_t process = tracer_.process_of(thread);
  CallReached reached{static_cast<int>(due[0].fault), call.caller(), call.rank(), describe(call)};
  if (names_call_sites_) {
    reached.frames = call.request.empty() ? frames_of(process, {thread}) : frames_of_request(tracer_, thread);
    hooks_.on_loop_stall();
  }
  recorder_.record(std::move(reached));
  bool hits_a_process = false;
  for (const Firing& firing : due) {
    const Fault& fault = schedule_.fault(firing.fault);
    const Effect effect = schedule_.kind(firing.fault).effect;
    hits_a_process = hits_a_process || is_aimed_at_a_process(firing);
    if (effect == Effect::fatal && fault.when.delay == Duration::zero() &&
        std::cmp_equal(firing.rank, call.task.rank) &&
        (hooks_.workload_of(tracer_.tree_of(thread)) == process || rank_in(fault.target) == call.rank()))
      dying_until_[process] = Clock::now() + time_to_die;
  }
  hooks_.fire(due);
  return hits_a_process;
}

Duration FileTriggers::time_left_to_die(pid_t thread) const {
  const auto dying = dying_until_.find(tracer_.process_of(thread));
  return dying != dying_until_.end() ? dying->second - Clock::now() : Duration::zero();
}

}  // namespace derail
