#include "derail/supervisor/local/process_survey.h"

#include <sys/syscall.h>

#include <csignal>

#include "derail/core/signals.h"
#include "derail/supervisor/process/proc.h"
#include "derail/supervisor/process/tracee.h"
#include "derail/supervisor/process/workload.h"

namespace derail {
namespace {

constexpr size_t most_handlers = 4096;
constexpr uint64_t ignoring_handler = 1;  // SIG_IGN. The default one is 0.

std::vector<TrapRule> handler_rules() {
  std::vector<TrapRule> rules;
  for (const int signal : warning_signals())
    rules.push_back({SYS_rt_sigaction, 0, UINT32_MAX, static_cast<uint64_t>(signal)});
  return rules;
}

}  // namespace

ProcessSurvey::ProcessSurvey(Tracer& tracer, Recorder& recorder)
    : tracer_(tracer), recorder_(recorder), filter_(handler_rules()) {}

void ProcessSurvey::on_trapped_call(const TaskRun& run, pid_t thread) {
  using By = HandlerInstalled::By;
  const auto registers = Registers::of(thread);
  const SystemCall call = registers ? registers->system_call() : SystemCall();
  uint64_t handler = 0;
  if (call.number != SYS_rt_sigaction || call.arguments[1] == 0 ||
      !read_memory(thread, call.arguments[1], &handler, sizeof(handler)) || handler <= ignoring_handler)
    return;
  const auto signal = static_cast<int>(call.arguments[0]);
  const pid_t process = tracer_.process_of(thread);
  if (tracer_.is_a_loader(process)) return;
  const std::string program = proc::program(process);
  const By by = signal == SIGINT && program.starts_with("python") && pythons_.insert(process).second
                    ? By::python_itself
                : is_a_shell(program)       ? By::shell
                : process == run.workload() ? By::workload
                                            : By::other;
  const std::optional<int> rank = tracer_.own_rank(process);
  const bool may_be_a_rank = by == By::workload || tracer_.may_become_a_rank(process);
  if (handlers_.size() < most_handlers &&
      handlers_.emplace(signal, rank, by, may_be_a_rank ? process : 0).second)
    recorder_.record(HandlerInstalled{signal, process, rank, by});
}

void ProcessSurvey::on_process_ending(const TaskRun& run, pid_t process) {
  if (tracer_.is_a_loader(process) && loaders_.emplace(run.who, tracer_.own_rank(process)).second)
    recorder_.record(LoaderSeen{run.who, tracer_.own_rank(process)});
}

}  // namespace derail
