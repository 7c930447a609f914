#include "derail/testing/cluster.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/inject/schedule.h"
#include "derail/scenarios/host/host.h"
#include "derail/scenarios/spec/programs.h"
#include "derail/testing/calls.h"

namespace derail::testing {
namespace {

std::pair<std::string, int> parse_name(const std::string& name) {
  static const Pattern form(R"(^(?P<role>[A-Za-z][A-Za-z0-9_-]{0,47})-(?P<index>0|[1-9]\d{0,5})$)");
  std::string_view rest = name;
  auto parts = form.take_match(rest);
  if (!parts) throw InputError(fmt::format("'{}' is no name for a task; write one such as worker-0", name));
  return {(*parts)["role"], std::stoi((*parts)["index"])};
}

std::vector<std::string> visible_gpus(const Environment& environment) {
  const char* const name = "CUDA_VISIBLE_DEVICES";
  const char* list = environment.contains(name) ? environment.at(name).c_str() : std::getenv(name);
  std::vector<std::string> gpus;
  if (list != nullptr) {
    for (const std::string_view gpu : split(list, ',')) gpus.emplace_back(trim(gpu));
  } else {
    gpus.resize(expand_glob("/dev", "nvidia[0-9]*").size());
    for (size_t index = 0; index < gpus.size(); ++index) gpus[index] = std::to_string(index);
  }
  return gpus;
}

// For requests that are moot once the job has ended.
void unless_ended(const std::function<void()>& request) {
  try {
    request();
  } catch (const NoSupervisor&) {
    return;
  }
}

}  // namespace

Cluster::Cluster(ClusterSpec spec, Task task, Options options)
    : task_(std::move(task)), options_(std::move(options)) {
  if (spec.chief > 1) throw InputError("a cluster has at most one chief");
  int tasks = 0;
  for (const auto& [role, count] : {std::pair("chief", spec.chief),
                                    {"worker", spec.workers},
                                    {"ps", spec.ps},
                                    {"evaluator", spec.evaluator}}) {
    if (count < 0 || count > max_tasks - tasks)
      throw InputError(fmt::format("a cluster has 1 to {} tasks", max_tasks));
    if (count > 0) roles_.emplace_back(role, count);
    tasks += count;
  }
  if (tasks == 0) throw InputError("a cluster needs at least one task");
}

Cluster::~Cluster() {
  if (!has_begun_ || is_joined_) return;
  try {
    terminate_all();
    const Result result = wait();
    const auto& findings = result.run().judgement.findings;
    if (std::any_of(findings.begin(), findings.end(),
                    [](const Finding& finding) { return finding.kind == FindingKind::crash; })) {
      ADD_FAILURE() << "a task crashed, and nobody joined its cluster\n" << result.describe();
    }
  } catch (const std::exception& error) {
    ADD_FAILURE() << "the cluster could not be shut down: " << error.what();
  }
}

HostedRun& Cluster::host() {
  if (!host_) host_ = std::make_unique<HostedRun>(internal::derail_program(), internal::shared_descriptor());
  return *host_;
}

void Cluster::require_open() const {
  if (is_joined_) throw InputError("the cluster has been joined, and cannot be started or joined twice");
}

void Cluster::assign(const std::string& role, Task task) {
  if (has_begun_) throw InputError("the cluster is already started");
  assigned_.insert_or_assign(role, std::move(task));
}

const Task& Cluster::task_of(const std::string& role) const {
  return assigned_.contains(role) ? assigned_.at(role) : task_;
}

std::set<std::string> Cluster::names() const {
  std::set<std::string> all;
  for (const auto& [role, count] : roles_) {
    for (int index = 0; index < count; ++index) all.insert(fmt::format("{}-{}", role, index));
  }
  return all;
}

Role Cluster::make_role(const std::string& name, int count, const Task& task) {
  Role role{.name = name, .count = count, .command = task.words(), .chief = name == "chief"};
  // Clusters within a task then leave nothing behind either, even when they are killed with it.
  role.environment["TMPDIR"] = host().folder() / "tmp";
  if (task.call().empty()) {
    check_program(role.command, {.environment = options_.environment, .source = options_.source}, role);
    return role;
  }
  const Path file = host().folder() / fmt::format("call-{}", calls_++);
  write_file(file, task.call());
  role.command = internal::own_command();
  role.environment[internal::call_variable] = file;
  return role;
}

void Cluster::begin(const std::set<std::string>& initial_tasks) {
  require_open();
  if (has_begun_) throw InputError("the cluster is already started");
  HostRequest request{.same_as_baseline = options_.baseline || !options_.same_as_baseline.empty(),
                      .tolerance = options_.tolerance,
                      .initial_tasks = initial_tasks,
                      .echo = options_.stream_output};
  Job& job = request.job;
  job = {.environment = options_.environment,
         .checkpoints = options_.checkpoints,
         .outputs = options_.same_as_baseline,
         .progress = options_.progress,
         .restart = options_.restart,
         .max_restarts = options_.max_restarts,
         .timeout = options_.timeout,
         .hang_timeout = options_.hang_timeout,
         .start_timeout = options_.start_timeout,
         .grace = options_.grace,
         .faults = options_.faults};
  if (!options_.source.empty()) {
    job.source = std::filesystem::canonical(options_.source);
  } else if (!job.checkpoints.empty() || request.same_as_baseline) {
    job.source = host().folder() / "empty";
  }
  if (!options_.share_gpus) job.gpus = visible_gpus(job.environment);
  job.environment.erase(job.gpus.empty() ? "" : "CUDA_VISIBLE_DEVICES");
  for (const auto& [role, count] : roles_) job.roles.push_back(make_role(role, count, task_of(role)));
  for (Fault& fault : job.faults) fault.kind = lowercase(fault.kind);
  const FaultSchedule refuses_unknown_faults(job.faults, {}, {});
  try {
    host().begin(request);
  } catch (const InputError&) {
    host_.reset();
    throw;
  }
  has_begun_ = true;
  // Once the supervisor answers, the first tasks have been started.
  unless_ended([&] { host().control().status(); });
}

void Cluster::start() { begin(names()); }

void Cluster::start(const std::string& name, std::optional<Task> task) {
  require_open();
  const auto [role, index] = parse_name(name);
  if (!has_begun_) begin({});
  if (task && task->call().empty()) commands_.insert(name);
  host().control().ask(requests::Start{make_role(role, 1, task ? *task : task_of(role)), index});
}

void Cluster::start_in_process_as(const std::string& name) {
  std::set<std::string> others = names();
  const std::string& call = task_of(parse_name(name).first).call();
  if (others.erase(name) == 0) throw InputError(name + " does not exist");
  if (call.empty()) throw InputError("only a function can run in the test's process");
  begin(others);
  const Environment variables = host().control().ask(requests::StartExternal{name});
  internal::CallReport report;
  {
    const internal::ScopedIdentity identity(variables);
    report = internal::run_call(call);
    internal::save_report(host().folder(), report);
  }
  unless_ended([&] { host().control().ask(requests::EndExternal{name, report.exception ? 1 : 0}); });
}

void Cluster::terminate(const std::string& name) {
  if (!pid(name)) throw InputError(name + " does not exist");
  unless_ended([&] { host().control().ask(requests::Terminate{name, true}); });
}

void Cluster::terminate_all() {
  if (has_begun_) unless_ended([&] { host().control().ask(requests::Terminate{"all", false}); });
}

void Cluster::inject(const Fault& fault) {
  require_open();
  has_begun_ ? host().control().inject(fault) : options_.faults.push_back(fault);
}

void Cluster::heal(const std::string& target) {
  if (host().control().heal(target).empty())
    throw InputError("nothing that can be healed holds " + target + " back");
}

std::optional<TaskStatus> Cluster::status_of(const std::string& name) {
  std::optional<TaskStatus> found;
  if (has_begun_ && !is_joined_) {
    for (const TaskStatus& task : host().control().status()) {
      if (task.info.name == name && task.attempt >= 0) found = task;
    }
  } else if (is_joined_) {
    const ExitAttribution exits(host().result().history(), options_.grace);
    for (const AttemptRecord& ending : exits.all()) {
      if (ending.who.task == name && ending.exit)
        found = TaskStatus{.pid = ending.pid, .exit = (*ending.exit)->status};
    }
  }
  return found;
}

std::optional<int> Cluster::pid(const std::string& name) {
  const auto status = status_of(name);
  return status ? std::optional(status->pid) : std::nullopt;
}

std::optional<ExitStatus> Cluster::exit_status(const std::string& name) {
  const auto status = status_of(name);
  if (!status) throw InputError(name + " does not exist");
  return status->exit;
}

bool Cluster::is_running(const std::string& name) { return !exit_status(name); }

Stalled Cluster::stacks() { return host().control().stacks(); }

Result Cluster::wait(Timeout timeout) {
  require_open();
  if (!has_begun_) start();
  is_joined_ = true;
  unless_ended([&] { host().control().ask(requests::Close{}); });
  if (timeout && !host().await_end(Clock::now() + *timeout))
    unless_ended([&] { host().control().ask(requests::TimeOut{*timeout}); });
  host().await_end({});
  return collect();
}

Result Cluster::collect() {
  ScenarioResult run = host().result();
  const auto report_of = [&](Stage stage, const Attempt& who) {
    const auto bytes = try_read_file(internal::report_file(results_folder(host().folder(), stage), who));
    return bytes ? std::optional(internal::CallReport::decode(*bytes)) : std::nullopt;
  };
  for (const std::string& name : names()) {
    if (const auto report = report_of(Stage::baseline, {name, 0}))
      report->pass_failures_on(name + " in the baseline");
  }
  std::map<std::string, internal::ReturnValue> values;
  std::vector<Thrown> exceptions;
  const ExitAttribution exits(run.history(), run.grace);
  for (const AttemptRecord& ending : exits.all()) {
    const Attempt& who = ending.who;
    values.erase(who.task);
    const auto report = report_of(Stage::trial, who);
    const bool is_function =
        !task_of(parse_name(who.task).first).call().empty() && !commands_.contains(who.task);
    if (is_function && ending.cause == Cause::own && !ending.has_failed() &&
        !(report && report->is_finished)) {
      run.judgement.doubt(
          FindingKind::not_checked,
          who.task + (report ? " exited with 0 before its function had returned"
                             : " never ran its function; main() has to call RUN_ALL_TESTS()"));
    }
    for (const Path& file : expand_glob(results_folder(host().folder(), Stage::trial),
                                        internal::report_file({}, who).native() + ".fork-*")) {
      internal::CallReport::decode(read_file(file)).pass_failures_on("a fork of " + who.task);
    }
    if (!report) continue;
    report->pass_failures_on(who.task);
    if (report->value) values[who.task] = *report->value;
    if (report->exception) exceptions.push_back({who, report->exception->first, report->exception->second});
  }
  return {run, host().output(), std::move(values), std::move(exceptions)};
}

Result Cluster::join(Timeout timeout) {
  Result result = wait(timeout);
  require_success(result);
  return result;
}

Result run(ClusterSpec spec, Task task, Options options) {
  return Cluster(spec, std::move(task), std::move(options)).join();
}

}  // namespace derail::testing
