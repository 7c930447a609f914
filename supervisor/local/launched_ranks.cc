#include "derail/supervisor/local/launched_ranks.h"

#include <fmt/core.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

#include "derail/supervisor/job/job.h"
#include "derail/supervisor/process/proc.h"
#include "derail/supervisor/process/tracee.h"

namespace derail {
namespace {

constexpr uint64_t most_copied_at_once = uint64_t{16} << 20;

std::vector<TrapRule> output_rules() {
  std::vector<TrapRule> rules;
  for (const int number : {SYS_write, SYS_writev}) {
    for (const uint64_t fd : {STDOUT_FILENO, STDERR_FILENO}) rules.push_back({number, 0, UINT32_MAX, fd});
  }
  return rules;
}

bool is_output(const SystemCall& call) {
  const auto fd = static_cast<int>(call.arguments[0]);
  return (call.number == SYS_write || call.number == SYS_writev) &&
         (fd == STDOUT_FILENO || fd == STDERR_FILENO);
}

std::string bytes_written(pid_t thread, const SystemCall& call) {
  std::vector<std::array<uint64_t, 2>> pieces = {{call.arguments[1], call.arguments[2]}};
  if (call.number == SYS_writev) {
    pieces.resize(std::min<uint64_t>(call.arguments[2], UIO_MAXIOV));
    if (!read_memory(thread, call.arguments[1], pieces.data(), pieces.size() * sizeof(iovec))) return "";
  }
  std::string bytes(std::min<uint64_t>(call.result, most_copied_at_once), '\0');
  size_t done = 0;
  for (const auto& [address, length] : pieces) {
    const size_t size = std::min<uint64_t>(length, bytes.size() - done);
    if (size > 0 && !read_memory(thread, address, &bytes[done], size)) return "";
    done += size;
  }
  return bytes;
}

}  // namespace

LaunchedRanks::LaunchedRanks(const TaskRun::Tools& tools, const LogFolder& logs, OnLine on_line)
    : tools_(tools), logs_(logs), on_line_(std::move(on_line)) {}

bool LaunchedRanks::is_concerned(const TaskRun& run, pid_t process) {
  Tracer& tracer = tools_.tracer;
  if (process == 0) return undecided_.contains(run.tree);
  return tracer.is_tracing() && (tracer.may_become_a_rank(process) || tracer.own_rank(process));
}

std::vector<int> LaunchedRanks::update(TaskRun& run) {
  Tracer& tracer = tools_.tracer;
  std::map<int, Rank>& known = ranks_[run.tree];
  // What looked like a rank may have turned out to be a launcher.
  std::erase_if(known, [&](const auto& one) {
    return one.second.output && tracer.own_rank(one.second.pid) != one.first;
  });
  std::vector<int> added;
  undecided_.erase(run.tree);
  for (const pid_t pid : tracer.members(run.tree)) {
    const std::optional<int> number = tracer.own_rank(pid);
    if (!number && !tracer.may_become_a_rank(pid)) continue;
    if (!number) undecided_.insert(run.tree);
    if (!filter_) filter_.emplace(output_rules());
    tracer.add_filter(pid, *filter_);
    if (!number || !tracer.is_first_of_its_rank(pid) || (known.contains(*number) && known[*number].output))
      continue;
    // What a rank leaves behind is no new start of it.
    if (tracer.tree_of(tracer.parent_of(pid)) == Tracer::no_tree && pid != run.pid) continue;
    add(run, *number, pid);
    added.push_back(*number);
  }
  return added;
}

void LaunchedRanks::add(TaskRun& run, int number, pid_t process) {
  std::map<int, Rank>& known = ranks_[run.tree];
  // A launcher that starts all its ranks again gets a new barrier.
  if (known.contains(number) &&
      std::ranges::none_of(known, [](const auto& one) { return one.second.output != nullptr; }))
    segment_.reset();
  Rank& rank = known[number] = {process, std::make_unique<TaskOutput>(tools_.loop, tools_.recorder, "")};
  rank.output->open_copy(
      logs_.open(run.who, number),
      {[] {}, [this, &run, number, output = rank.output.get()](
                  std::string_view line) { on_line_(run, number, line, output->is_redrawn()); }});
  const int64_t said = proc::own_world_size(process);
  int64_t& size = world_sizes_[run.tree];
  size = said > number ? said : std::max<int64_t>(size, number + 1);
  tools_.recorder.record(RankStarted{run.who, number, process});
}

bool LaunchedRanks::is_printing(pid_t thread) const {
  const auto registers =
      ranks_.contains(tools_.tracer.tree_of(thread)) ? Registers::of(thread) : std::nullopt;
  return registers && is_output(registers->system_call());
}

void LaunchedRanks::copy_output(TaskRun& run, pid_t thread) {
  const auto registers = ranks_.contains(run.tree) ? Registers::of(thread) : std::nullopt;
  if (!registers || !is_output(registers->system_call()) || registers->system_call().result <= 0) return;
  const auto rank = ranks_[run.tree].find(tools_.tracer.own_rank(thread).value_or(-1));
  if (rank == ranks_[run.tree].end() || !rank->second.output) return;
  // In `train | tee log`, tee would say it all again.
  const pid_t process = tools_.tracer.process_of(thread);
  if (process != rank->second.pid &&
      path_behind(descriptor_link(thread, STDIN_FILENO)).native().starts_with("pipe:") &&
      path_behind(descriptor_link(thread, STDIN_FILENO)) !=
          path_behind(descriptor_link(rank->second.pid, STDIN_FILENO)))
    return;
  run.output.catch_up();
  rank->second.output->add(bytes_written(thread, registers->system_call()));
  rank->second.output->catch_up();
}

void LaunchedRanks::on_exit(TaskRun& run, pid_t process, ExitStatus status) {
  if (!ranks_.contains(run.tree)) return;
  for (auto& [number, rank] : ranks_[run.tree]) {
    if (rank.pid != process || !rank.output) continue;
    rank.output->drain();
    RankExited exited{run.who, number, status};
    if (auto traceback = rank.output->traceback().behind(status))
      exited.exception = std::move(traceback->exception);
    tools_.recorder.record(std::move(exited));
    rank.output.reset();
    rank.has_failed = !status.succeeded();
    if (segment_ && run.is_running() && at_the_barrier_.contains(run.tree))
      segment_->declare_gone(number, describe(status));
  }
}

bool LaunchedRanks::has_lost_a_rank(const TaskRun& run) const {
  return ranks_.contains(run.tree) &&
         std::ranges::any_of(ranks_.at(run.tree), [](const auto& one) { return one.second.has_failed; });
}

bool LaunchedRanks::has_a_living_rank(const TaskRun& run) const {
  return ranks_.contains(run.tree) && std::ranges::any_of(ranks_.at(run.tree), [](const auto& one) {
           return one.second.output != nullptr;
         });
}

std::shared_ptr<const Segment> LaunchedRanks::join_barrier(const TaskRun& run, int rank) {
  const int64_t world_size = world_sizes_[run.tree];
  if (world_size < 2 || world_size > max_tasks || rank >= world_size) return nullptr;
  if (!segment_ || std::cmp_not_equal(segment_->members(), world_size)) {
    std::vector<std::string> names;
    for (int64_t number = 0; number < world_size; ++number) names.push_back(fmt::format("rank-{}", number));
    segment_ = std::make_shared<const Segment>(Segment::create(names, names.size()));
  }
  at_the_barrier_.insert(run.tree);
  segment_->declare_back(rank);
  return segment_;
}

}  // namespace derail
