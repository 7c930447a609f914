#include "derail/supervisor/intercept/syscall_interceptor.h"

#include "derail/core/error.h"
#include "derail/core/storage_paths.h"
#include "derail/supervisor/intercept/file_access_watch.h"
#include "derail/supervisor/intercept/file_watch.h"
#include "derail/supervisor/intercept/recorded_entropy.h"
#include "derail/supervisor/intercept/user_file_guard.h"
#include "derail/supervisor/mounts/mount_watch.h"

namespace derail {
namespace {

std::vector<Path> files_meant_to_stay(const Job& job, const Workspace& workspace, const RunOptions& options) {
  std::vector<Path> paths;
  for (const auto* list :
       {&job.checkpoints, &job.outputs, &job.state_outputs, &job.records, &options.watched_files}) {
    for (const std::string& path : *list) paths.push_back(workspace.resolve(path));
  }
  return paths;
}

std::vector<Path> compared_files(const Job& job, const Workspace& workspace) {
  std::vector<Path> paths;
  for (const auto* list : {&job.outputs, &job.state_outputs, &job.records}) {
    for (const std::string& path : *list) paths.push_back(workspace.output(path));
    for (const int node : nodes_with_files(workspace.folder())) {
      for (const std::string& path : *list) {
        for (Path& own : workspace.matches(path, path_on_node("/", node, workspace.folder())))
          paths.push_back(std::move(own));
      }
    }
  }
  return paths;
}

}  // namespace

SyscallInterceptor::SyscallInterceptor(const Job& job, const Workspace& workspace, const RunOptions& options,
                                       Tracer& tracer, Recorder& recorder)
    : job_(job),
      workspace_(workspace),
      options_(options),
      tracer_(tracer),
      recorder_(recorder),
      shared_memory_(tracer, workspace, files_meant_to_stay(job, workspace, options)) {
  if (!options.trace && simulates_storage())
    throw Error("buckets and `storage` need tracing, so they do not go with --no-trace");
}

SyscallInterceptor::~SyscallInterceptor() = default;

void SyscallInterceptor::start(EventLoop& loop, FaultSchedule& schedule, TaskHooks hooks) {
  filters_ = {&shared_memory_.filter()};
  if (!job_.source.empty()) {
    guard_ = std::make_unique<UserFileGuard>(job_, workspace_, recorder_, options_.accepts_commands);
    filters_.push_back(&guard_->filter());
  }
  if (job_.entropy && options_.first_attempt == 0) {
    entropy_ = std::make_unique<RecordedEntropy>(*job_.entropy, workspace_.root(), tracer_, hooks);
    filters_.push_back(&entropy_->filter());
  }
  if (!job_.storage.is_local()) {
    mounts_ = std::make_unique<MountWatch>(job_, workspace_, tracer_, recorder_, hooks);
    filters_.push_back(&mounts_->filter());
  }
  if (FileWatch::is_needed(job_, options_)) {
    files_ = std::make_unique<FileWatch>(job_, workspace_, options_, loop, tracer_, recorder_, schedule,
                                         std::move(hooks));
    filters_.push_back(&files_->filter());
  }
  if (options_.files_in_question) {
    access_watch_ = std::make_unique<FileAccessWatch>(*options_.files_in_question, workspace_);
    filters_.push_back(&access_watch_->filter());
  }
}

// Without a bucket, what the scenario says of the job's own endpoint and keys stands.
void SyscallInterceptor::add_bucket_variables(const Role& role, Environment& environment) const {
  if (!files_ || files_->endpoint() == nullptr) return;
  const Environment before = environment;
  files_->endpoint()->add_variables(environment);
  for (const Environment* chosen : {&job_.environment, &role.environment}) {
    for (const auto& [name, value] : workspace_.has_buckets() ? Environment() : *chosen)
      environment[name] = before.at(name);
  }
}

Tracer::Next SyscallInterceptor::on_trapped_call(pid_t thread) {
  const auto registers = Registers::of(thread);
  if (!registers) return Tracer::Next::proceed;
  DecodedCall call = decode_call(thread, registers->system_call());
  if (const auto next = entropy_ ? entropy_->on_call(call) : std::nullopt) return *next;
  const bool is_answered = mounts_ && mounts_->answers(call);
  if (!is_answered && guard_ && guard_->refuses(call)) return Tracer::Next::proceed;
  if (access_watch_) access_watch_->on_call(call);
  if (is_answered) return Tracer::Next::proceed;
  // The file watch waits for the results of the calls that concern it.
  const bool is_awaited = mounts_ && call.kind >= CallKind::look && mounts_->awaits_result(thread);
  const Tracer::Next next =
      std::max(shared_memory_.on_call(call), is_awaited ? Tracer::Next::await_result : Tracer::Next::proceed);
  return files_ ? std::max(next, files_->on_call(std::move(call))) : next;
}

void SyscallInterceptor::on_call_result(pid_t thread) {
  if (entropy_) entropy_->on_result(thread);
  const auto registers = Registers::of(thread);
  const auto result = registers ? std::optional(registers->system_call().result) : std::nullopt;
  if (mounts_) mounts_->on_result(thread);
  shared_memory_.on_result(thread, result.value_or(-ESRCH));
  if (files_) files_->on_result(thread, result);
}

void SyscallInterceptor::on_thread_ending(pid_t thread) {
  if (files_) files_->on_thread_ending(thread);
}

void SyscallInterceptor::on_thread_gone(pid_t thread) {
  if (files_) files_->on_thread_gone(thread);
}

void SyscallInterceptor::on_exit(pid_t process, ExitStatus status) {
  shared_memory_.on_exit(process, status);
  if (files_) files_->on_exit(process);
}

void SyscallInterceptor::on_step() {
  if (files_) files_->on_step();
}

void SyscallInterceptor::before_power_loss() {
  if (files_) files_->before_power_loss();
}

size_t SyscallInterceptor::most_changes_in_an_attempt() const {
  return files_ ? files_->most_changes_in_an_attempt() : 0;
}

void SyscallInterceptor::between_attempts() {
  if (files_) files_->between_attempts();
  if (mounts_) mounts_->between_attempts();
}

void SyscallInterceptor::wrap_up() {
  if (!tracer_.is_tracing() && simulates_storage())
    recorder_.record(Limitation{.text = "buckets and `storage` need tracing, which this system denies",
                                .spoils_verdict = true,
                                .cause = Limitation::Cause::protected_file});
  if (files_ && tracer_.is_tracing()) files_->wrap_up();
  if (guard_ && (options_.is_learning || !guard_->made().paths.empty())) recorder_.record(guard_->made());
  if (access_watch_ && tracer_.is_tracing())
    recorder_.record(access_watch_->summary(compared_files(job_, workspace_)));
}

std::vector<SharedMemoryWatch::Leftover> SyscallInterceptor::remove_leaked_memory() {
  std::vector<SharedMemoryWatch::Leftover> leftovers = shared_memory_.remove_leftovers();
  // LLVM's OpenMP leaves this file in every process that does not exit in good order.
  std::erase_if(leftovers, [](const auto& leftover) {
    return leftover.what.find("/__KMP_REGISTERED_LIB_") != std::string::npos;
  });
  return leftovers;
}

}  // namespace derail
