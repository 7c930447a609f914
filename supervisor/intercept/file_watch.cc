#include "derail/supervisor/intercept/file_watch.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "derail/checkpoint/storage/rebuild.h"
#include "derail/inject/kinds.h"
#include "derail/supervisor/intercept/relay.h"
#include "derail/supervisor/intercept/torn_write.h"
#include "derail/supervisor/process/proc.h"
#include "derail/supervisor/stack/capture.h"

namespace derail {
namespace {

using Kind = RawCall::Kind;
using Next = Tracer::Next;

constexpr Duration time_to_die = std::chrono::seconds(1);
constexpr Duration wait_for_output = std::chrono::microseconds(500);
constexpr int most_waits_for_output = 200;
constexpr int first_restart_code = 512;  // The kernel makes such a call again.

bool any_fault(const Job& job, const std::function<bool(const Fault&)>& test) {
  return std::any_of(job.faults.begin(), job.faults.end(), test);
}

bool needs_reads(const Job& job, const RunOptions& options) {
  return options.watch_reads || options.record_file_calls || any_fault(job, [](const Fault& fault) {
           return fault.when.file && fault.when.file->op == FileOp::read;
         });
}

Path file_for_bytes(const Job& job, const Workspace& workspace, const RunOptions& options) {
  if (!options.journal.empty()) return options.journal.native() + ".bytes";
  const bool loses_power =
      any_fault(job, [](const Fault& fault) { return type_of(fault.kind) == FaultType::power_loss; });
  return loses_power ? workspace.root() / "journal.bytes" : Path();
}

}  // namespace

bool FileWatch::is_needed(const Job& job, const RunOptions& options) {
  return options.watch_reads || options.record_file_calls || !options.journal.empty() ||
         any_fault(job, [](const Fault& fault) {
           const FaultKind* kind = find_fault_kind(fault.kind);
           return fault.when.file || (kind != nullptr && kind->needs_file_watch);
         });
}

FileWatch::FileWatch(const Job& job, const Workspace& workspace, const RunOptions& options, EventLoop& loop,
                     Tracer& tracer, Recorder& recorder, FaultSchedule& schedule, TaskHooks hooks)
    : job_(job),
      workspace_(workspace),
      options_(options),
      loop_(loop),
      tracer_(tracer),
      recorder_(recorder),
      schedule_(schedule),
      hooks_(std::move(hooks)),
      traps_(trap_rules(needs_reads(job, options), !options.journal.empty())),
      journal_recorder_(job, workspace, file_for_bytes(job, workspace, options), options.is_learning),
      mapped_(workspace.root()),
      sequencer_(loop, tracer,
                 [this](pid_t thread) {
                   pending_.at(thread).has_had_its_turn = true;
                   go_on(thread);
                 }),
      calls_(recorder, options.record_file_calls) {
  if (options.verify_journal) journal_recorder_.adopt_owned_paths();
}

Next FileWatch::on_call(pid_t thread, const Registers& registers) {
  if (traps_.is_loading(thread)) return Next::await_result;
  const SystemCall call = registers.system_call();
  const auto earlier = pending_.find(thread);
  const bool is_repeat = earlier != pending_.end() && earlier->second.call.number == call.number &&
                         earlier->second.call.arguments == call.arguments;
  if (!is_repeat) pending_[thread] = {call};
  return advance(thread);
}

void FileWatch::go_on(pid_t thread) {
  hooks_.on_loop_stall();
  if (const Next next = advance(thread); next != Next::stay) tracer_.resume(thread, next);
}

Next FileWatch::wait(pid_t thread, Duration delay) {
  pending_.at(thread).timer = loop_.after(delay, [this, thread] { go_on(thread); });
  return Next::stay;
}

std::optional<PlannedCall> FileWatch::plan(pid_t thread, const RawCall& raw, const CallingTask& run) {
  std::optional<PlannedCall> planned;
  if (raw.kind != Kind::sync_maps) {
    planned = journal_recorder_.plan(thread, raw);
  } else if (const auto place = mapped_.place_at(thread, raw.offset.value_or(0));
             place && (raw.flags & MS_SYNC) != 0 && raw.length > 0) {
    planned = journal_recorder_.plan(getpid(), {Kind::sync, place->first});
    if (planned) planned->operation.synced_range = pages_of(place->second, raw.length);
  }
  if (!planned) return planned;
  planned->operation.call.task = run.info;
  planned->operation.call.own_rank = tracer_.own_rank(thread);
  return planned;
}

// Each stage may leave the thread stopped. All is looked at afresh then, for the disk may have changed.
Next FileWatch::advance(pid_t thread) {
  PendingSyscall& pending = pending_.at(thread);
  const std::optional<RawCall> raw = decode_call(thread, pending.call);
  const ProcessTreeId tree = tracer_.tree_of(thread);
  if (!raw || tree == Tracer::no_tree) return Next::proceed;
  const CallingTask run = hooks_.task_of(tree);
  const bool is_plain_read =
      raw->kind == Kind::open && (raw->flags & (O_ACCMODE | O_CREAT | O_TRUNC)) == O_RDONLY;
  // Not even a look at the disk is reliable while another call is changing it.
  if (in_kernel_ != 0 && raw->kind < Kind::duplicate && !is_plain_read &&
      (raw->kind != Kind::write ||
       journal_recorder_.node_behind(descriptor_link(thread, raw->fd)) != no_node)) {
    queue_.push_back(thread);
    return Next::stay;
  }
  if (!mapped_.empty() && in_kernel_ == 0 && !is_plain_read && !is_passing_write(thread, *raw))
    note_mapped_stores(thread);

  pending.planned = plan(thread, *raw, run);
  if (!pending.planned) {
    // It looks bound to fail, and would not be if another call got in first.
    const bool is_on_names = raw->kind >= Kind::rename && raw->kind <= Kind::mkdir;
    if (is_on_names) in_kernel_ = thread;
    const bool has_result =
        is_on_names || raw->kind >= Kind::duplicate || (raw->kind == Kind::open && !is_plain_read);
    if (has_result) return Next::await_result;
    pending_.erase(thread);
    return Next::proceed;
  }
  const FileOperation& operation = pending.planned->operation;
  const bool goes_on_writing =
      operation.call.op == FileOp::write && last_write_ == std::pair(thread, operation.node);
  if ((job_.progress || options_.is_learning) && operation.is_on_checkpoints && !goes_on_writing &&
      !calls_.is_log(operation.node) && operation.call.op != FileOp::read &&
      pending.waits_for_output++ < most_waits_for_output && is_output_being_relayed(thread, tracer_))
    return wait(thread, wait_for_output);
  hooks_.catch_up(tree);
  if (const auto doom = doomed_.find(tracer_.process_of(thread));
      doom != doomed_.end() && doom->second > Clock::now())
    return wait(thread, doom->second - Clock::now());
  if (!pending.has_had_its_turn && !goes_on_writing && must_wait_for_turn(thread, run, operation))
    return Next::stay;

  if (!std::exchange(pending.is_counted, true) && count(thread, pending)) {
    // The thread goes back to just before the call, where it takes any signal first.
    if (std::optional<Registers> registers = Registers::of(thread)) {
      registers->repeat_call(pending.call);
      registers->store(thread);
    }
    return Next::proceed;
  }
  if (const DiskFault* slow = pending.was_delayed ? nullptr : trouble_for(run, pending, true)) {
    pending.was_delayed = true;
    return wait(thread, slow->fault.by);
  }
  if (const DiskFault* failure = trouble_for(run, pending, false)) {
    refuse(thread, pending, failure->error);
    return Next::proceed;
  }
  for (const Firing& firing : pending.due_afterwards) {
    const std::optional<FileTrigger>& trigger = schedule_.fault(firing.fault).when.file;
    if (trigger && trigger->bytes && !pending.patched_word)
      pending.patched_word = shorten_write(thread, *raw, *trigger->bytes);
  }
  if (operation.call.op != FileOp::read && operation.call.op != FileOp::sync && !raw->may_block)
    in_kernel_ = thread;
  if (operation.call.op == FileOp::sync)
    pending.planned->operation.synced_until = journal_recorder_.journal().operations.size();
  failed_writes_.on_let_through(thread, pending.call, *pending.planned);
  pending.is_in_kernel = true;
  return Next::await_result;
}

// A write that cannot publish what a memory map holds, and is not worth a look at all of it.
bool FileWatch::is_passing_write(pid_t thread, const RawCall& raw) const {
  if (raw.kind != Kind::write || raw.fd <= STDERR_FILENO) return false;
  const Path link = descriptor_link(thread, raw.fd);
  const Path path = workspace_.uncovered(path_behind(link));
  return calls_.is_log(journal_recorder_.node_behind(link)) ||
         !journal_recorder_.operation_on(FileOp::write, path).is_on_checkpoints;
}

bool FileWatch::must_wait_for_turn(pid_t thread, const CallingTask& run, const FileOperation& operation) {
  const FileCall& call = operation.call;
  if (!operation.is_on_checkpoints || call.op == FileOp::read || calls_.is_log(operation.node) ||
      run.is_being_stopped)
    return false;
  for (const DiskFault& trouble : run.disk_faults) {
    if (trouble.kind != DiskFault::Kind::held || !is_made_by(call, trouble.fault.target) ||
        trouble.until < Clock::now())
      continue;
    const Fault& fault = trouble.fault;
    const int sign = fault.reverse ? -1 : 1;
    sequencer_.hold(thread,
                    {fault.last == call.rank(), sign * call.rank(), sign * tracer_.birth_of(thread), thread},
                    fault.patience);
    return true;
  }
  return false;
}

// True if a fault has been aimed at a process, rather than at the disk.
bool FileWatch::count(pid_t thread, PendingSyscall& pending) {
  const FileCall& call = pending.planned->operation.call;
  std::vector<Firing> due_now;
  for (const Firing& firing : schedule_.on_file_call(call, pending.counted_by)) {
    const FileTrigger trigger = schedule_.fault(firing.fault).when.file.value_or(FileTrigger{});
    const bool is_later = trigger.bytes ? *trigger.bytes > 0 : trigger.is_after;
    (is_later ? pending.due_afterwards : due_now).push_back(firing);
  }
  pending.is_trigger = !due_now.empty();
  return fire(thread, call, due_now);
}

bool FileWatch::fire(pid_t thread, const FileCall& call, const std::vector<Firing>& due) {
  if (due.empty()) return false;
  const pid_t process = tracer_.process_of(thread);
  CallReached reached{static_cast<int>(due[0].fault), call.caller(), call.rank(), describe(call)};
  if (options_.name_call_sites) {
    reached.frames = capture_stacks({{process, {{thread, Registers::of(thread)}}}})[0].threads.at(0).frames;
    hooks_.on_loop_stall();
  }
  recorder_.record(std::move(reached));
  bool harms_process = false;
  for (const Firing& firing : due) {
    const Effect effect = schedule_.kind(firing.fault).effect;
    const bool is_prompt = schedule_.fault(firing.fault).when.delay == Duration::zero();
    harms_process = harms_process || effect < Effect::damage;
    const ProcessTreeId tree = tracer_.tree_of(thread);
    if (effect == Effect::fatal && is_prompt && std::cmp_equal(firing.rank, call.task.rank) &&
        (hooks_.workload_of(tree) == process || rank_in(schedule_.fault(firing.fault).target) == call.rank()))
      doomed_[process] = Clock::now() + time_to_die;
  }
  hooks_.fire(due);
  return harms_process;
}

DiskFault* FileWatch::trouble_for(const CallingTask& run, const PendingSyscall& pending, bool is_delay) {
  const FileCall& call = pending.planned->operation.call;
  for (DiskFault& trouble : run.disk_faults) {
    if ((trouble.kind == DiskFault::Kind::slow) != is_delay || !is_made_by(call, trouble.fault.target) ||
        !trouble.afflicts(call, pending.is_trigger))
      continue;
    if (!std::exchange(trouble.was_felt, true))
      recorder_.record(FaultFelt{trouble.number, run.who, describe(call), trouble.error});
    return &trouble;
  }
  return nullptr;
}

void FileWatch::refuse(pid_t thread, const PendingSyscall& pending, int error) {
  if (pending.planned) {
    failed_writes_.on_refused(thread, pending.call, *pending.planned);
    const FileOperation& operation = pending.planned->operation;
    if (operation.call.op == FileOp::sync && operation.node != no_node)
      journal_recorder_.note_failed_sync(operation.node, operation.synced_range.value_or(FileRange()));
  }
  if (std::optional<Registers> registers = Registers::of(thread)) {
    registers->skip_call(-error);
    registers->store(thread);
  }
  pending_.erase(thread);
}

void FileWatch::unlock(pid_t thread) {
  if (in_kernel_ != thread) return;
  in_kernel_ = 0;
  if (queue_.empty()) return;
  queue_timer_ = loop_.after(Duration::zero(), [this] {
    for (const pid_t waiting : std::exchange(queue_, {})) go_on(waiting);
  });
}

void FileWatch::on_result(pid_t thread) {
  if (traps_.is_loading(thread)) {
    has_lost_a_descriptor_ = !traps_.finish_loading(thread) || has_lost_a_descriptor_;
    return;
  }
  std::optional<Registers> registers = Registers::of(thread);
  const auto found = pending_.find(thread);
  if (found == pending_.end() || !registers) return;
  PendingSyscall& pending = found->second;
  const int64_t result = registers->system_call().result;
  if (!pending.due_afterwards.empty()) {
    registers->set_arguments(pending.call);
    registers->store(thread);
    if (const auto word = std::exchange(pending.patched_word, std::nullopt))
      write_memory(thread, word->first, &word->second, sizeof(word->second));
  }
  const RawCall raw =
      pending.planned ? pending.planned->raw : decode_call(thread, pending.call).value_or(RawCall{});
  finish(thread, pending, raw, result);
  if (result > -first_restart_code) pending_.erase(thread);
  if (result >= 0 && (raw.kind == Kind::open || raw.kind == Kind::duplicate || raw.kind == Kind::map))
    follow_descriptor(thread, raw, raw.kind == Kind::map ? raw.fd : static_cast<int>(result));
}

void FileWatch::finish(pid_t thread, PendingSyscall& pending, const RawCall& raw, int64_t result) {
  unlock(thread);
  if (raw.kind == Kind::chmod && result == 0) journal_recorder_.note_mode(thread, raw);
  if (result == -EXDEV && raw.kind != Kind::write && raw.kind != Kind::reshape && pending.planned &&
      !std::exchange(has_crossed_mounts_, true))
    recorder_.record(MountsCrossed{describe(pending.planned->operation.call)});
  if (raw.kind == Kind::async_setup) uses_async_calls_ = uses_async_calls_ || result >= 0;
  if (raw.kind == Kind::bind || raw.kind == Kind::listen || raw.kind == Kind::connect)
    outside_.on_result(thread, tracer_.process_of(thread), raw, result);
  if (!std::exchange(pending.is_in_kernel, false) || !pending.planned || result <= -first_restart_code)
    return;
  if (result < 0 || (raw.kind == Kind::write && result == 0)) return schedule_.discount(pending.counted_by);
  journal_recorder_.complete(thread, *pending.planned, result);
  const FileCall call = pending.planned->operation.call;
  const bool is_torn =
      std::any_of(pending.due_afterwards.begin(), pending.due_afterwards.end(), [&](const Firing& firing) {
        return schedule_.fault(firing.fault).when.file.value_or(FileTrigger{}).bytes.has_value();
      });
  record(thread, std::move(pending.planned->operation), is_torn);
  fire(thread, call, pending.due_afterwards);
}

void FileWatch::record(pid_t thread, FileOperation operation, bool is_torn) {
  const FileCall& call = operation.call;
  if (call.op == FileOp::create || call.is_open) own_files_.insert(operation.node);
  if (call.op == FileOp::read && operation.is_on_checkpoints && !options_.is_learning &&
      !own_files_.contains(operation.node)) {
    const Attempt& who = hooks_.task_of(tracer_.tree_of(thread)).who;
    if (readers_.insert(who).second) recorder_.record(CheckpointRead{who, call.path});
  }
  if (call.op == FileOp::truncate) failed_writes_.on_truncated(operation.node);
  if (operation.is_on_checkpoints) last_write_ = {call.op == FileOp::write ? thread : 0, operation.node};
  operation.events = recorder_.events();
  operation.thread = thread;
  operation.is_in_background = tracer_.process_of(thread) != thread;
  mapped_.settle(operation);
  const bool is_logged = calls_.add(operation, is_torn);
  if (call.op != FileOp::read || (options_.is_learning ? is_logged : operation.is_on_checkpoints))
    journal_recorder_.add(std::move(operation));
}

void FileWatch::follow_descriptor(pid_t thread, const RawCall& raw, int fd) {
  const Path link = descriptor_link(thread, fd);
  const NodeId node = journal_recorder_.node_behind(link);
  const uint64_t access = node == no_node ? O_RDONLY : descriptor_state(thread, fd).flags & O_ACCMODE;
  if (access == O_RDONLY) return;
  const pid_t process = tracer_.process_of(thread);
  if (raw.kind == Kind::open) calls_.note_opened(node);
  if (raw.kind != Kind::map) return traps_.add(thread, process, {fd});
  if (!journal_recorder_.is_keeping() &&
      !any_fault(job_, [](const Fault& fault) { return fault.when.file.has_value(); }))
    return;
  mapped_.add(node, link, process, tracer_.tree_of(thread));
  // A job that never flushes its map still prints.
  traps_.add(thread, process, {STDOUT_FILENO, STDERR_FILENO});
}

void FileWatch::note_mapped_stores(pid_t thread) {
  const ProcessTreeId tree = tracer_.tree_of(thread);
  for (MappedFiles::Stores& stores : mapped_.look(tree)) {
    hooks_.catch_up(tree);
    FileOperation operation =
        journal_recorder_.operation_on(FileOp::write, workspace_.uncovered(stores.path));
    operation.call.task = hooks_.task_of(tree).info;
    operation.call.own_rank = tracer_.own_rank(thread);
    operation.node = stores.node;
    operation.is_mapped = true;
    std::vector<size_t> counted_by;
    const std::vector<Firing> due = schedule_.on_file_call(operation.call, counted_by);
    bool is_torn = false;
    // The stores have been made. To die before or amid them, the job has to have them taken back.
    if (!due.empty() && schedule_.kind(due[0].fault).effect == Effect::fatal) {
      const FileTrigger trigger = schedule_.fault(due[0].fault).when.file.value_or(FileTrigger{});
      is_torn = trigger.bytes || !trigger.is_after;
      if (is_torn) mapped_.undo(stores, trigger.bytes.value_or(0));
    }
    for (const MappedFiles::Stretch& stretch : stores.stretches)
      operation.data.push_back(journal_recorder_.store(mapped_.descriptor_of(stores.node), stores.node,
                                                       stretch.offset, stretch.size));
    const FileCall call = operation.call;
    record(thread, std::move(operation), is_torn);
    fire(thread, call, due);
  }
}

// A call that was under way when the thread was killed may have taken effect all the same.
void FileWatch::on_thread_gone(pid_t thread) {
  traps_.forget_thread(thread);
  sequencer_.forget(thread);
  std::erase(queue_, thread);
  unlock(thread);
  if (auto ended = pending_.extract(thread); ended && ended.mapped().is_in_kernel) {
    PendingSyscall& pending = ended.mapped();
    const auto registers = Registers::of(thread);
    pending.due_afterwards.clear();
    finish(thread, pending, pending.planned->raw, registers ? registers->system_call().result : -ESRCH);
  }
}

void FileWatch::on_thread_ending(pid_t thread) {
  on_thread_gone(thread);
  if (tracer_.process_of(thread) == thread && tracer_.tree_of(thread) != Tracer::no_tree &&
      !mapped_.empty() && in_kernel_ == 0)
    note_mapped_stores(thread);
}

void FileWatch::between_attempts() {
  own_files_.clear();
  if (std::optional<LeftUnwritten> left = failed_writes_.take_account(journal_recorder_, calls_))
    recorder_.record(std::move(*left));
  calls_.end_attempt();
  const std::optional<Fault> cut = hooks_.take_power_loss();
  if (!cut) return;
  report_blind_spots();
  const Journal& journal = journal_recorder_.journal();
  const size_t count = journal.operations.size();
  rebuild(journal, state_at(journal, {count}),
          state_at(journal, {count, std::nullopt, cut->lose, cut->path}));
  journal_recorder_.start_afresh();
  mapped_.clear();
}

void FileWatch::report_blind_spots() {
  std::string file = journal_recorder_.unfollowed();
  if (file.empty() && options_.verify_journal) {
    const Journal& journal = journal_recorder_.journal();
    const std::vector<Path> places = journal_recorder_.owned_entries();
    if (const auto odd = first_unexplained(journal, state_at(journal, {journal.operations.size()}), places))
      file = journal.name_of(*odd);
  }
  if (file.empty() || std::exchange(has_reported_blind_spot_, true)) return;
  const char* cause = uses_async_calls_        ? "the job uses io_uring or Linux AIO"
                      : has_lost_a_descriptor_ ? "the job's own seccomp filter is in the way"
                                               : "a process outside the job may write it, or one that got "
                                                 "the descriptor through a socket";
  recorder_.record(
      Limitation{fmt::format("{} changed in a way that derail cannot follow: {}", file, cause), true, true});
}

void FileWatch::wrap_up() {
  between_attempts();
  // The scribe does not see what derail itself does to a file.
  const bool is_damaged = std::any_of(job_.faults.begin(), job_.faults.end(), [](const Fault& fault) {
    return find_fault_kind(fault.kind)->effect == Effect::damage;
  });
  if (!is_damaged || !options_.journal.empty() || uses_async_calls_) report_blind_spots();
  if (options_.journal.empty()) return;
  recorder_.record(outside_.summary(journal_recorder_.written_elsewhere()));
  write_journal(journal_recorder_.journal(), options_.journal);
}

}  // namespace derail
