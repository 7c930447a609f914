#include "derail/supervisor/intercept/file_watch.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "derail/checkpoint/storage/rebuild.h"
#include "derail/core/ranges.h"
#include "derail/supervisor/intercept/output_relay.h"

namespace derail {
namespace {

using Next = Tracer::Next;

constexpr Duration wait_for_output = std::chrono::microseconds(500);
constexpr int most_waits_for_output = 200;
constexpr int first_restart_code = 512;  // The kernel makes such a call again.

bool any_fault(const Job& job, const std::function<bool(const Fault&)>& test) {
  return std::ranges::any_of(job.faults, test);
}

std::vector<TrapRule> file_watch_rules(const Job& job, const RunOptions& options) {
  const bool needs_reads =
      options.watch_reads || options.record_file_calls || any_fault(job, [](const Fault& fault) {
        return fault.when.file && fault.when.file->op == FileOp::read;
      });
  const bool stores_at_close =
      storage_model(job.storage.kind).rules().publishing != MountRules::Publishing::at_once;
  const bool needs_closes = stores_at_close || any_fault(job, [](const Fault& fault) {
                              return (fault.when.file && fault.when.file->op == FileOp::close) ||
                                     contains(fault.calls, FileOp::close);
                            });
  return trap_rules(for_files | (options.journal.empty() && options.bucket_server < 0 ? 0U : for_sockets) |
                        (needs_closes ? for_closes : 0U),
                    needs_reads ? std::vector<uint64_t>() : flags_that_change_files);
}

Path file_for_bytes(const Job& job, const Workspace& workspace, const RunOptions& options) {
  if (!options.journal.empty()) return bytes_file_of(options.journal);
  const bool loses_power =
      any_fault(job, [](const Fault& fault) { return type_of(fault.kind) == FaultType::power_loss; });
  return loses_power ? workspace.root() / "journal.bytes" : Path();
}

}  // namespace

bool FileWatch::is_needed(const Job& job, const RunOptions& options) {
  return options.watch_reads || options.record_file_calls || (options.state && options.state->records) ||
         !options.journal.empty() || options.bucket_server >= 0 || !job.storage.is_local() ||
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
      hooks_(std::move(hooks)),
      filter_(file_watch_rules(job, options)),
      triggers_(tracer, recorder, schedule, hooks_, options.name_call_sites),
      journal_recorder_(job, workspace, file_for_bytes(job, workspace, options), options),
      mapped_(workspace.root()),
      sequencer_(loop, tracer,
                 [this](pid_t key) {
                   PendingSyscall& released = pending_.at(key);
                   released.was_held = true;
                   if (released.request) note_others_in_flight(released);
                   resume(key);
                 }),
      calls_(recorder, journal_recorder_.journal(), options) {
  if (options.verify_journal) journal_recorder_.adopt_owned_paths();
  if (options.bucket_server >= 0)
    endpoint_ = std::make_unique<BucketEndpoint>(workspace, options.bucket_server, loop,
                                                 std::bind_front(&FileWatch::on_request, this));
}

Next FileWatch::on_call(DecodedCall call) {
  const pid_t thread = call.thread;
  if (traps_.is_loading(thread)) return Next::await_result;
  if (endpoint_ && (call.kind == CallKind::send || call.kind == CallKind::write))
    endpoint_->note_send(call, tracer_.process_of(thread));
  if (call.kind == CallKind::make_pipe) journal_recorder_.note_special_file();
  if (call.kind == CallKind::close && tracer_.tree_of(thread) != Tracer::no_tree) return on_close(call);
  if (call.kind >= CallKind::look || tracer_.tree_of(thread) == Tracer::no_tree) {
    pending_.erase(thread);
    return Next::proceed;
  }
  // A call that is made again, as after a signal, skips the stages that it has passed.
  PendingSyscall& pending = pending_[thread];
  if (pending.call.raw.number != call.raw.number || pending.call.raw.arguments != call.raw.arguments)
    pending = {};
  pending.call = std::move(call);
  return advance(pending);
}

// A stage may leave the thread stopped. It then starts from the top, for the disk may have changed.
Next FileWatch::advance(PendingSyscall& pending) {
  const DecodedCall& call = pending.call;
  if (lock_holder_ != 0 && needs_change_lock(call)) {
    lock_queue_.push_back(call.thread);
    return Next::stay;
  }
  if (lock_holder_ == 0 && may_publish_stores(call)) record_mapped_stores(call.thread);
  pending.planned = plan(call);
  if (!pending.planned) return let_through_unplanned(call);
  if (waits_for_its_turn(pending)) return Next::stay;

  if (fires_before(pending)) {
    call.start_again();
    return Next::proceed;
  }
  if (is_slowed(pending)) return Next::stay;
  if (const DiskFault* failure = meet_disk_fault(pending, DiskFault::Action::fail)) {
    refuse(pending, *failure);
    return Next::proceed;
  }
  if (const DiskFault* lost =
          call.is_on_names() ? meet_disk_fault(pending, DiskFault::Action::lose_reply) : nullptr)
    forced_errors_[call.thread] = lost->error;
  let_through(pending);
  return Next::await_result;
}

// Counts the call, once. True if that has set off a fault for a process, which has to land first.
bool FileWatch::fires_before(PendingSyscall& pending) {
  if (pending.due) return false;
  const FileCall& call = pending.planned->operation.call;
  pending.due = task_of(pending.call.thread).is_abandoned ? FileTriggers::Due() : triggers_.count(call);
  return triggers_.fire(pending.call.thread, call, pending.due->before);
}

bool FileWatch::is_slowed(PendingSyscall& pending) {
  const DiskFault* slow = pending.was_delayed ? nullptr : meet_disk_fault(pending, DiskFault::Action::delay);
  if (slow == nullptr) return false;
  pending.was_delayed = true;
  resume_after(slow->fault.by, pending);
  return true;
}

void FileWatch::resume(pid_t key) {
  hooks_.on_loop_stall();
  PendingSyscall& pending = pending_.at(key);
  if (pending.request) return advance_request(pending);
  const std::optional<SystemCall> original = pending.call.original;
  pending.call = decode_call(key, pending.call.raw);  // Its paths may lead elsewhere by now.
  pending.call.original = original;
  if (const Next next = advance(pending); next != Next::stay) tracer_.resume(key, next);
}

void FileWatch::resume_after(Duration delay, PendingSyscall& pending) {
  pending.timer = loop_.after(delay, [this, key = pending.key()] { resume(key); });
}

// Not even a look at the disk is reliable while another call is changing it.
bool FileWatch::needs_change_lock(const DecodedCall& call) const {
  if (call.kind == CallKind::write)
    return journal_recorder_.node_behind(descriptor_link(call.thread, call.fd)) != no_node;
  return call.is_on_names() || (call.is_on_content() && !call.is_plain_read());
}

// Looking for stores takes a pass over each mapped file, which a read or a write to a log is not worth.
bool FileWatch::may_publish_stores(const DecodedCall& call) const {
  if (mapped_.empty() || call.is_plain_read()) return false;
  if (call.kind != CallKind::write || call.fd <= STDERR_FILENO) return true;
  const Path link = descriptor_link(call.thread, call.fd);
  const Path path = workspace_.path_in_copy(path_behind(link));
  return !calls_.is_log(journal_recorder_.node_behind(link)) &&
         journal_recorder_.operation_on(FileOp::write, path).is_on_checkpoints;
}

void FileWatch::record_mapped_stores(pid_t thread) {
  const ProcessTreeId tree = tracer_.tree_of(thread);
  for (MappedFiles::Stores& stores : mapped_.find_stores(tree)) {
    hooks_.catch_up(tree);
    FileOperation operation =
        journal_recorder_.operation_on(FileOp::write, workspace_.path_in_copy(stores.path));
    name_caller(thread, operation.call);
    operation.node = stores.node;
    operation.is_mapped = true;
    const FileTriggers::Due due = triggers_.count_stores(operation.call);
    if (due.torn_at) mapped_.undo(stores, *due.torn_at);
    for (const auto& [offset, size] : stores.extents)
      operation.data.push_back(
          journal_recorder_.store(mapped_.descriptor_of(stores.node), stores.node, offset, size));
    const FileCall call = operation.call;
    record(thread, std::move(operation), due.torn_at.has_value());
    triggers_.fire(thread, call, due.after);
  }
}

void FileWatch::name_caller(pid_t thread, FileCall& call) const {
  call.task = task_of(thread).info;
  call.own_rank = tracer_.own_rank(thread);
  if (mount_rules_.is_node_local && call.is_on_checkpoints && call.request.empty())
    call.node = job_.storage.node_of(call.rank());
}

std::optional<PlannedCall> FileWatch::plan(const DecodedCall& call) {
  std::optional<PlannedCall> planned;
  if (call.kind != CallKind::sync_maps) {
    planned = journal_recorder_.plan(call);
  } else if (const auto place = mapped_.place_at(call.thread, call.address);
             place && (call.flags & MS_SYNC) != 0 && call.length > 0) {
    planned = journal_recorder_.plan({getpid(), CallKind::sync, place->first});
    if (planned) planned->operation.synced_range = pages_of(place->second, call.length);
  }
  if (planned) name_caller(call.thread, planned->operation.call);
  return planned;
}

Next FileWatch::let_through_unplanned(const DecodedCall& call) {
  // It looks bound to fail, and would not be if another call got in first.
  if (call.is_on_names()) lock_holder_ = call.thread;
  const bool is_result_needed = call.original || call.is_on_names() || call.kind == CallKind::chmod ||
                                call.kind == CallKind::set_times || call.kind >= CallKind::duplicate ||
                                (call.kind == CallKind::open && !call.is_plain_read());
  if (is_result_needed) return Next::await_result;
  pending_.erase(pid_t{call.thread});
  return Next::proceed;
}

// It comes after what the job has printed, after a death that is on its way, and under a hold after the
// others.
bool FileWatch::waits_for_its_turn(PendingSyscall& pending) {
  const pid_t thread = pending.call.thread;
  const FileOperation& operation = pending.planned->operation;
  const FileCall& call = operation.call;
  const bool goes_on_writing = call.op == FileOp::write && last_write_ == std::pair(thread, operation.node);
  const bool may_be_saving = operation.is_on_checkpoints && call.op != FileOp::read && !goes_on_writing &&
                             !calls_.is_log(operation.node);
  if (may_be_saving && (job_.progress || options_.is_learning) &&
      pending.waits_for_output++ < most_waits_for_output && is_output_being_relayed(thread, tracer_)) {
    resume_after(wait_for_output, pending);
    return true;
  }
  hooks_.catch_up(tracer_.tree_of(thread));
  if (const Duration left = triggers_.time_left_to_die(thread); left > Duration::zero()) {
    resume_after(left, pending);
    return true;
  }
  const CallingTask task = task_of(thread);
  if (!may_be_saving || pending.was_held || task.is_being_stopped) return false;
  const DiskFault* hold = find_disk_fault(task.disk_faults, DiskFault::Action::hold, call, false);
  if (hold != nullptr)
    sequencer_.hold(pending.key(), hold_order(hold->fault, call, tracer_.birth_of(thread)),
                    hold->fault.patience);
  return hold != nullptr;
}

void FileWatch::let_through(PendingSyscall& pending) {
  FileOperation& operation = pending.planned->operation;
  if (pending.due->torn_at) pending.torn.emplace(pending.call, *pending.due->torn_at);
  if (operation.call.op == FileOp::sync) {
    operation.synced_until = journal_recorder_.journal().operations.size();
  } else if (operation.call.op != FileOp::read && !pending.call.may_block) {
    lock_holder_ = pending.call.thread;
  }
  failed_writes_.on_let_through(pending.call, *pending.planned);
  pending.is_in_kernel = true;
}

void FileWatch::release_change_lock(pid_t thread) {
  if (lock_holder_ != thread) return;
  lock_holder_ = 0;
  if (lock_queue_.empty()) return;
  lock_timer_ = loop_.after(Duration::zero(), [this] {
    for (const pid_t waiting : std::exchange(lock_queue_, {})) resume(waiting);
  });
}

void FileWatch::on_result(pid_t thread, std::optional<int64_t> result) {
  if (traps_.is_loading(thread)) {
    has_lost_a_descriptor_ = has_lost_a_descriptor_ || result.value_or(0) != 0;
    return traps_.finish_loading(thread);
  }
  force_error(thread);
  const auto found = pending_.find(thread);
  if (found == pending_.end() || !result) return;
  PendingSyscall& pending = found->second;
  if (const auto torn = std::exchange(pending.torn, std::nullopt)) torn->restore(pending.call);
  const CallKind kind = pending.call.kind;
  const int fd = kind == CallKind::map ? pending.call.fd : static_cast<int>(*result);
  finish(pending, *result);
  if (*result > -first_restart_code) pending_.erase(thread);
  if (*result >= 0 && (kind == CallKind::open || kind == CallKind::duplicate || kind == CallKind::map))
    follow_descriptor(thread, kind, fd);
}

void FileWatch::finish(PendingSyscall& pending, int64_t result) {
  const DecodedCall& call = pending.call;
  release_change_lock(call.thread);
  if (call.kind == CallKind::chmod && result == 0) journal_recorder_.note_mode(call);
  if (call.kind == CallKind::set_times && result == 0) journal_recorder_.note_times(call);
  if (result == -EXDEV && call.kind != CallKind::write && call.kind != CallKind::reshape && pending.planned &&
      !std::exchange(has_crossed_mounts_, true))
    recorder_.record(MountsCrossed{describe(pending.planned->operation.call)});
  if (call.kind == CallKind::async_setup) uses_async_calls_ = uses_async_calls_ || result >= 0;
  // Libraries keep sockets with random names in $TMPDIR.
  if (const Path socket = call.kind == CallKind::bind && result == 0 ? socket_file_of(call) : Path();
      !socket.empty() && !is_within(socket, journal_recorder_.journal().temporary))
    journal_recorder_.note_special_file();
  if (call.kind == CallKind::bind || call.kind == CallKind::listen || call.kind == CallKind::connect) {
    const pid_t process = tracer_.process_of(call.thread);
    const bool has_connected = call.kind == CallKind::connect && (result == 0 || result == -EINPROGRESS);
    if (has_connected && endpoint_ && endpoint_->note_connect(call, process)) {
      traps_.add(call.thread, process, {call.fd}, true);
    } else {
      outside_.on_result(call, process, result);
    }
  }
  if (!std::exchange(pending.is_in_kernel, false) || !pending.planned || result <= -first_restart_code)
    return;
  if (result < 0 || (call.kind == CallKind::write && result == 0)) return triggers_.discount(*pending.due);
  journal_recorder_.complete(call, *pending.planned, result);
  if (!job_.storage.is_local())
    note_closed_files(call, call.kind == CallKind::open ? static_cast<int>(result) : call.fd,
                      pending.planned->operation);
  const FileCall file_call = pending.planned->operation.call;
  record(call.thread, std::move(pending.planned->operation), pending.due->torn_at.has_value());
  if (call.kind == CallKind::open && (call.flags & (O_ACCMODE | O_TMPFILE)) == O_RDWR)
    calls_.note_readable(file_call);
  triggers_.fire(call.thread, file_call, pending.due->after);
}

void FileWatch::record(pid_t thread, FileOperation operation, bool is_torn, const std::string& source) {
  const FileCall& call = operation.call;
  if (task_of(thread).is_abandoned)
    return record_stale_call(task_of(thread).who.number, std::move(operation));
  if (call.request.empty()) note_unflushed(thread, operation);
  if (call.op == FileOp::create || call.is_open) own_files_.insert(operation.node);
  if (call.op == FileOp::read && operation.is_on_checkpoints && !options_.is_learning &&
      !own_files_.contains(operation.node)) {
    const Attempt& who = task_of(thread).who;
    if (readers_.insert(who).second) recorder_.record(CheckpointRead{who, call.path});
  }
  if (call.op == FileOp::truncate) failed_writes_.on_truncated(operation.node);
  if (operation.is_on_checkpoints) last_write_ = {call.op == FileOp::write ? thread : 0, operation.node};
  operation.events = recorder_.events();
  operation.thread = thread;
  operation.is_in_background = tracer_.process_of(thread) != thread;
  const bool may_begin_a_save = !operation.is_in_background && !calls_.is_log(operation.node);
  notifier_.on_call(call, task_of(thread), may_begin_a_save ? thread : 0);
  mapped_.update_copy(operation);
  const bool is_logged = calls_.add(operation, is_torn, source);
  if (call.op != FileOp::read || (options_.is_learning ? is_logged : operation.is_on_checkpoints))
    journal_recorder_.add(std::move(operation));
}

void FileWatch::record_stale_call(int attempt, FileOperation operation) {
  const FileCall& call = operation.call;
  if (call.op == FileOp::read) return;
  if (operation.is_on_checkpoints && call.op != FileOp::write && call.op != FileOp::sync)
    recorder_.record(StaleCall{attempt,
                               {.op = call.op,
                                .path = call.path,
                                .destination = call.destination,
                                .caller = call.caller(),
                                .is_at_open = call.is_open}});
  mapped_.update_copy(operation);
  journal_recorder_.add(std::move(operation));
}

void FileWatch::follow_descriptor(pid_t thread, CallKind kind, int fd) {
  const Path link = descriptor_link(thread, fd);
  const NodeId node = journal_recorder_.node_behind(link);
  const uint64_t access = node == no_node ? O_RDONLY : descriptor_state(thread, fd).flags & O_ACCMODE;
  if (access == O_RDONLY) return;
  const pid_t process = tracer_.process_of(thread);
  if (kind == CallKind::open) calls_.note_opened(node);
  if (kind != CallKind::map) return traps_.add(thread, process, {fd});
  if (!journal_recorder_.keeps_operations() && !options_.digest_writes &&
      !any_fault(job_, [](const Fault& fault) { return fault.when.file.has_value(); }))
    return;
  mapped_.add(node, link, process, tracer_.tree_of(thread));
  // A job that never flushes its map still prints.
  traps_.add(thread, process, {STDOUT_FILENO, STDERR_FILENO});
}

// A call that was under way when the thread was killed may have taken effect all the same.
void FileWatch::on_thread_gone(pid_t thread) {
  traps_.forget_thread(thread);
  forced_errors_.erase(thread);
  sequencer_.forget(thread);
  std::erase(lock_queue_, thread);
  release_change_lock(thread);
  if (auto ended = pending_.extract(thread); ended && ended.mapped().is_in_kernel) {
    PendingSyscall& pending = ended.mapped();
    const auto registers = Registers::of(thread);
    pending.due->after.clear();
    pending.due->torn_at.reset();
    finish(pending, registers ? registers->system_call().result : -ESRCH);
  }
}

void FileWatch::on_thread_ending(pid_t thread) {
  on_thread_gone(thread);
  if (tracer_.process_of(thread) == thread && tracer_.tree_of(thread) != Tracer::no_tree && lock_holder_ == 0)
    record_mapped_stores(thread);
}

void FileWatch::between_attempts() {
  own_files_.clear();
  unflushed_.clear();
  look_for_closed_files();
  open_on_mount_.clear();
  if (std::optional<LeftUnwritten> left = failed_writes_.take_summary(journal_recorder_, calls_))
    recorder_.record(std::move(*left));
  calls_.end_attempt();
  if (const std::optional<Fault> power_loss = hooks_.take_power_loss()) carry_out_power_loss(*power_loss);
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
  report_missing_requests();
  // The journal does not have what derail itself does to a file.
  const bool is_damaged = any_fault(
      job_, [](const Fault& fault) { return find_fault_kind(fault.kind)->effect == Effect::damage; });
  if (!is_damaged || !options_.journal.empty() || uses_async_calls_) report_blind_spots();
  if (options_.is_learning) journal_recorder_.inputs().add_to_list();
  if (options_.journal.empty()) return;
  recorder_.record(outside_.summary(journal_recorder_.written_elsewhere()));
  write_journal(journal_recorder_.journal(), options_.journal);
}

}  // namespace derail
