#include "derail/supervisor/process/tracer.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "derail/core/error.h"
#include "derail/supervisor/process/proc.h"

namespace derail {
namespace {

constexpr long trace_options = PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
                               PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT |
                               PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD;
constexpr uint64_t lineage_base = 1000003;
constexpr int call_result_stop = SIGTRAP | 0x80;
constexpr int trapped_call_stop = SIGTRAP | PTRACE_EVENT_SECCOMP << 8;

// A thread that waits for a disk, or for its vfork child, does not stop when asked.
constexpr Duration longest_pause_wait = std::chrono::seconds(1);

bool can_wait_for(idtype_t type, pid_t pid) {
  siginfo_t info{};
  return waitid(type, pid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) == 0;
}

pid_t event_message(pid_t thread) {
  unsigned long message = 0;
  ptrace(PTRACE_GETEVENTMSG, thread, nullptr, &message);
  return static_cast<pid_t>(message);
}

// A thread that is killed leaves its stop, and stops again on its way out.
bool is_still_at(pid_t thread, int stop_code) {
  siginfo_t stop{};
  return ptrace(PTRACE_GETSIGINFO, thread, nullptr, &stop) == 0 && stop.si_code == stop_code;
}

}  // namespace

Tracer::Tracer(EventLoop& loop, bool trace, Listener listener)
    : tracing_(trace), why_not_tracing_("it was switched off"), listener_(std::move(listener)), loop_(loop) {
  checked(prctl(PR_SET_CHILD_SUBREAPER, 1), "become a subreaper");
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  child_signals_.reset(checked(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "watch for SIGCHLD"));
  watch_ = loop.on_readable(child_signals_.get(), [this] {
    collect_events();
    handle_events();
  });
}

Tracer::~Tracer() { shut_down(); }

void Tracer::shut_down() {
  const auto ignore = [](auto...) {};
  listener_ = {ignore, ignore, [](pid_t) { return Next::proceed; }, ignore, ignore, ignore, ignore};
  for (pollfd signals{child_signals_.get(), POLLIN, 0}; has_children();) {
    kill_all();
    collect_events();
    if (events_.empty() && poll(&signals, 1, 10000) == 0) break;
    handle_events();
  }
}

bool Tracer::seize(pid_t process) { return ptrace(PTRACE_SEIZE, process, nullptr, trace_options) == 0; }
bool Tracer::is_ours(pid_t process) { return can_wait_for(P_PID, process); }

void Tracer::adopt(pid_t child, ProcessTreeId tree) {
  if (tracing_ && !seize(child)) {
    const int code = errno;
    if (births_ > 0) {
      ::kill(child, SIGKILL);
      throw SystemError("trace a task", "", code);
    }
    tracing_ = false;
    why_not_tracing_ = SystemError("use ptrace", "", code).what();
  }
  groups_[child] = tree;
  add_process(child, getpid(), tree);
}

void Tracer::add_process(pid_t pid, pid_t parent, ProcessTreeId tree) {
  const auto creator = processes_.find(parent);
  // /proc shows no rank for a substitute, or for its forks.
  const auto rank = creator != processes_.end() ? creator->second.own_rank : std::nullopt;
  const uint64_t lineage =
      creator != processes_.end() ? creator->second.lineage * lineage_base + ++creator->second.children : 1;
  processes_[pid] = {tree, parent, births_, {pid}, std::nullopt, rank, false, lineage};
  processes_[pid].has_added_filter = creator != processes_.end() && creator->second.has_added_filter;
  threads_[pid].process = pid;
  trees_[tree][births_++] = pid;
  if (all_killed_ || killed_.contains(tree)) ::kill(pid, SIGKILL);
}

void Tracer::remove_process(pid_t pid) {
  const Process& process = processes_.at(pid);
  trees_[process.tree].erase(process.birth);
  processes_.erase(pid);
  ++other_changes_;
}

pid_t Tracer::process_of(pid_t thread) const {
  const auto found = threads_.find(thread);
  return found == threads_.end() ? 0 : found->second.process;
}

ProcessTreeId Tracer::tree_of(pid_t thread) const {
  const auto found = processes_.find(process_of(thread));
  return found == processes_.end() ? no_tree : found->second.tree;
}

pid_t Tracer::parent_of(pid_t process) const {
  const auto found = processes_.find(process);
  return found == processes_.end() ? 0 : found->second.parent;
}

int64_t Tracer::birth_of(pid_t thread) const {
  const auto found = processes_.find(process_of(thread));
  return found == processes_.end() ? 0 : static_cast<int64_t>(found->second.birth);
}

uint64_t Tracer::lineage_of(pid_t thread) const {
  const auto found = processes_.find(process_of(thread));
  return found == processes_.end() ? 0 : found->second.lineage;
}

std::vector<std::pair<pid_t, pid_t>> Tracer::threads() const {
  std::vector<std::pair<pid_t, pid_t>> all;
  for (const auto& [id, thread] : threads_) all.emplace_back(id, thread.process);
  return all;
}

void Tracer::resume(pid_t thread, Next next) {
  if (!is_still_at(thread, trapped_call_stop)) return;
  Thread& state = threads_.at(thread);
  state.stopped = false;
  if (state.on_interrupt || state.filter_to_load != nullptr)
    ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr);
  ptrace(next == Next::await_result ? PTRACE_SYSCALL : PTRACE_CONT, thread, nullptr, 0);
}

void Tracer::collect_events() {
  signalfd_siginfo ignored{};
  while (read(child_signals_.get(), &ignored, sizeof(ignored)) > 0) continue;
  int status = 0;
  for (pid_t thread = 0; (thread = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
    events_.push_back({thread, status});
    if (WIFSTOPPED(status)) {
      discover(thread);
      threads_[thread].stopped = true;
    } else if (const auto found = processes_.find(thread); found != processes_.end()) {
      trees_[found->second.tree].erase(found->second.birth);  // Its pid is free again.
    }
  }
}

void Tracer::handle_events() {
  while (!events_.empty()) {
    const WaitEvent waited = events_.front();
    events_.pop_front();
    WIFSTOPPED(waited.status) ? handle_stop(waited.thread, waited.status)
                              : handle_end(waited.thread, waited.status);
  }
}

// A new thread's first stop can overtake its creator's report of it.
void Tracer::discover(pid_t thread) {
  if (threads_.contains(thread)) return;
  const proc::Status status = proc::status(thread).value_or(proc::Status{.process = thread});
  if (status.process == thread) {
    add_process(thread, status.parent, tree_of(status.parent));
    return;
  }
  discover(status.process);
  threads_[thread].process = status.process;
  processes_[status.process].threads.insert(thread);
}

void Tracer::handle_new_child(pid_t creator, pid_t child) {
  if (child <= 0 || !can_wait_for(P_PID, child)) return;  // It has come and gone already.
  discover(child);
  if (process_of(child) != child || tree_of(child) != no_tree) return;
  remove_process(child);
  add_process(child, process_of(creator), tree_of(creator));
}

void Tracer::handle_end(pid_t thread, int status) {
  listener_.on_thread_gone(thread);
  const auto process = processes_.find(process_of(thread));
  threads_.erase(thread);
  if (process == processes_.end()) return;
  process->second.threads.erase(thread);
  if (process->first != thread) return;
  const ProcessTreeId tree = process->second.tree;
  const Clock::time_point ending_since = process->second.ending_since.value_or(Clock::now());
  remove_process(thread);
  const ExitStatus exit =
      WIFSIGNALED(status) ? ExitStatus{0, WTERMSIG(status)} : ExitStatus{WEXITSTATUS(status), 0};
  end_partner_of(thread, exit);
  listener_.on_exit(tree, thread, exit, ending_since);
}

void Tracer::handle_stop(pid_t thread, int status) {
  const int event = status >> 16;
  const int signal = WSTOPSIG(status);
  const bool group_stop = event == PTRACE_EVENT_STOP && signal != SIGTRAP;
  if (!processes_.contains(process_of(thread))) return;
  Process& process = processes_.at(process_of(thread));
  if (event == PTRACE_EVENT_STOP) ++other_changes_;
  bool is_signal = event == 0 && signal != call_result_stop;
  __ptrace_request resumption = group_stop ? PTRACE_LISTEN : PTRACE_CONT;
  switch (event) {
    case 0:
      if (!is_signal) {
        listener_.on_call_result(thread);
        // If it was killed before its result could be read, its last stop has that, and must not be skipped.
        if (!is_still_at(thread, call_result_stop)) return;
      } else if (pass_signal_on(thread, signal)) {
        is_signal = false;
      } else if (!placeholders_.contains(thread)) {
        listener_.on_signal(thread, signal);
      }
      break;
    case PTRACE_EVENT_SECCOMP:
      switch (listener_.on_trapped_call(thread)) {
        case Next::stay:
          return;
        case Next::await_result:
          resumption = PTRACE_SYSCALL;
          break;
        case Next::proceed:
          break;
      }
      break;
    case PTRACE_EVENT_CLONE:
    case PTRACE_EVENT_FORK:
    case PTRACE_EVENT_VFORK:
      handle_new_child(thread, event_message(thread));
      break;
    case PTRACE_EVENT_EXEC:
      // Whichever thread called exec has taken over the main thread's id.
      if (const pid_t former = event_message(thread); former != thread) threads_.erase(former);
      process.threads = {thread};
      process.ending_since.reset();
      process.has_run_a_program = true;
      find_ranks_at_exec(thread);
      listener_.on_exec(process.tree, thread);
      break;
    case PTRACE_EVENT_EXIT:
      // The last of these comes before the process's descriptors close.
      process.ending_since = Clock::now();
      listener_.on_thread_ending(thread);
      process.threads.erase(thread);
      threads_.at(thread).on_interrupt = nullptr;
      threads_.at(thread).filter_to_load = nullptr;
      break;
    default:
      break;
  }
  Thread& state = threads_.at(thread);
  if (state.filter_to_load != nullptr && event == PTRACE_EVENT_STOP && !group_stop) {
    if (!load_filter(thread, *std::exchange(state.filter_to_load, nullptr))) return;
  } else if (state.on_interrupt && event == PTRACE_EVENT_STOP) {
    state.held = !std::exchange(state.on_interrupt, nullptr)(thread);
    if (state.held) return;
  } else if (state.on_interrupt || (state.filter_to_load != nullptr && !group_stop)) {
    ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr);  // Any other stop uses the request up.
  }
  state.stopped = state.held = false;
  state.in_group_stop = group_stop;
  ptrace(resumption, thread, nullptr, is_signal ? signal : 0);
}

bool Tracer::is_halted(pid_t process) const {
  if (!tracing_) return std::toupper(proc::status(process).value_or(proc::Status{}).state) == 'T';
  const auto found = processes_.find(process);
  return found != processes_.end() && std::ranges::any_of(found->second.threads, [&](pid_t id) {
           const auto thread = threads_.find(id);
           return thread != threads_.end() && (thread->second.held || thread->second.in_group_stop);
         });
}

bool Tracer::release(ProcessTreeId tree) {
  bool any = false;
  for (auto& [id, thread] : threads_) {
    if (tree_of(id) != tree || (!thread.held && !thread.on_interrupt)) continue;
    any = true;
    ++other_changes_;
    thread.on_interrupt = nullptr;
    if (!std::exchange(thread.held, false)) continue;
    thread.stopped = false;
    ptrace(PTRACE_CONT, id, nullptr, 0);
  }
  return any;
}

// Without tracing, descendants are found by their parents. Orphans are our children, and are told apart by
// their process group, or else by the parent that they had when we last looked.
void Tracer::find_untraced() {
  std::multimap<pid_t, pid_t> children;
  for (const pid_t pid : proc::all_processes()) {
    if (const auto status = proc::status(pid)) children.emplace(status->parent, pid);
  }
  std::set<pid_t> alive;
  for (const WaitEvent& waited : events_) alive.insert(waited.thread);  // Their ends are still to be handled.
  for (std::deque<pid_t> parents = {getpid()}; !parents.empty(); parents.pop_front()) {
    const auto [first, last] = children.equal_range(parents.front());
    for (auto child = first; child != last; ++child) {
      const auto [parent, pid] = *child;
      alive.insert(pid);
      parents.push_back(pid);
      if (processes_.contains(pid)) continue;
      const auto group = groups_.find(getpgid(pid));
      add_process(pid, parent, group != groups_.end() ? group->second : tree_of(parent));
    }
  }
  std::vector<pid_t> gone;
  for (const auto& [pid, process] : processes_) {
    if (!alive.contains(pid)) gone.push_back(pid);
  }
  for (const pid_t pid : gone) {
    remove_process(pid);
    threads_.erase(pid);
  }
}

std::vector<pid_t> Tracer::members(ProcessTreeId tree) {
  if (!tracing_) find_untraced();
  std::vector<pid_t> pids;
  for (const auto& [birth, pid] : trees_[tree]) pids.push_back(pid);
  return pids;
}

std::vector<pid_t> Tracer::processes() const {
  std::vector<pid_t> pids;
  for (const auto& [pid, process] : processes_) pids.push_back(pid);
  return pids;
}

bool Tracer::has_children() { return !events_.empty() || can_wait_for(P_ALL, 0); }

void Tracer::signal(ProcessTreeId tree, int signal) {
  for (const pid_t pid : members(tree)) ::kill(pid, signal);
}

void Tracer::kill(ProcessTreeId tree) {
  killed_.insert(tree);
  signal(tree, SIGKILL);
}

void Tracer::kill_all() {
  all_killed_ = true;
  // A traced job can make an untraced child too, with CLONE_UNTRACED.
  if (!tracing_ || processes_.empty()) find_untraced();
  for (const auto& [tree, members] : trees_) {
    for (const auto& [birth, pid] : members) ::kill(pid, SIGKILL);
  }
}

std::map<pid_t, std::vector<PausedThread>> Tracer::pause(const std::vector<pid_t>& processes) {
  std::map<pid_t, std::vector<PausedThread>> paused;
  if (!tracing_) return paused;
  std::vector<pid_t> running;
  for (const pid_t pid : processes) {
    if (!processes_.contains(pid)) continue;
    for (const pid_t thread : processes_.at(pid).threads) {
      paused[pid].push_back({thread});
      if (!threads_[thread].stopped && ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr) == 0)
        running.push_back(thread);
    }
  }
  const Clock::time_point deadline = Clock::now() + longest_pause_wait;
  pollfd signals{child_signals_.get(), POLLIN, 0};
  while (!running.empty() && Clock::now() < deadline) {
    const timespec wait = to_timespec(deadline - Clock::now());
    ppoll(&signals, 1, &wait, nullptr);
    collect_events();
    std::erase_if(running,
                  [&](pid_t thread) { return threads_[thread].stopped || !can_wait_for(P_PID, thread); });
  }
  for (auto& [pid, threads] : paused) {
    for (PausedThread& thread : threads) thread.registers = Registers::of(thread.id);
  }
  backlog_ = loop_.after(Duration::zero(), [this] { handle_events(); });
  return paused;
}

void Tracer::interrupt(pid_t process, std::function<bool(pid_t)> action) {
  const auto found = processes_.find(process);
  if (found == processes_.end() || found->second.threads.empty()) return;
  const std::set<pid_t>& threads = found->second.threads;
  const pid_t thread = threads.contains(process) ? process : *threads.begin();
  threads_[thread].on_interrupt = std::move(action);
  ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr);
}

}  // namespace derail
