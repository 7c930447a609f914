#include "derail/scenarios/host/host.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "derail/core/history_format.h"
#include "derail/core/local_socket.h"
#include "derail/core/system.h"
#include "derail/scenarios/spec/scenario_file.h"
#include "derail/supervisor/job/sockets.h"
#include "derail/supervisor/loop/interruption.h"

namespace derail {
namespace {

constexpr int channel_descriptor = 3;
constexpr off_t max_output_bytes = off_t{64} << 20;

// What the host tells its caller, in this order.
struct HostReady {
  Path folder;
};
struct HostedTrialBegan {
  Path supervisor_socket;
};
struct HostedRunEnded {
  std::string name;
  Judgement judgement;
  Duration grace{};
  Duration elapsed{};
};
struct HostRefused {
  std::string reason;
};
using HostMessage = std::variant<HostReady, HostedTrialBegan, HostedRunEnded, HostRefused>;

void tell_caller(const HostMessage& message) { send_all(channel_descriptor, message_frame(message)); }

bool has_caller_gone() { return is_readable_by(channel_descriptor, Clock::now()); }

// From now on the kernel sends SIGTERM when the caller closes the channel or dies.
void stop_with_the_caller() {
  fcntl(channel_descriptor, F_SETOWN, getpid());
  fcntl(channel_descriptor, F_SETSIG, SIGTERM);
  fcntl(channel_descriptor, F_SETFL, O_ASYNC);
  if (has_caller_gone()) raise(SIGTERM);
}

HostedRunEnded run_request(const HostRequest& request, const Path& folder) {
  const Scenario scenario =
      !request.file.empty()
          ? (request.variant ? read_scenarios(request.file).at(*request.variant)
                             : read_scenario(request.file))
          : Scenario{"cluster",
                     request.job,
                     {.same_as_baseline = request.same_as_baseline, .tolerance = request.tolerance}};
  check_workspace(scenario.job);
  const ScopedFd output = open_file(folder / "output", O_WRONLY | O_CREAT);
  const auto observe = [&](Stage stage, const Path& root) -> Observer {
    remove_tree(folder / "results");
    std::filesystem::create_directory(results_folder(folder, stage));
    std::filesystem::create_directory_symlink(results_folder(folder, stage), folder / "results");
    if (stage != Stage::trial) return {};
    return {[root](const Event& event) {
              if (std::holds_alternative<JobStarted>(event.data))
                tell_caller(HostedTrialBegan{supervisor_socket(root)});
            },
            [&](std::string_view lines) {
              write_all(output.get(), lines, "the tasks' output");
              if (request.echo) write_all(STDOUT_FILENO, lines, "standard output");
            }};
  };
  RunnerOptions options{
      .folder = folder / "report", .observe = observe, .inherited_descriptor = hosted_descriptor};
  if (request.file.empty()) options.initial_tasks = request.initial_tasks;
  const ScenarioResult result = run_scenario(scenario, options);
  return {result.name, result.judgement, result.grace, result.elapsed};
}

std::optional<History> history_in(const Path& folder) {
  const Path file = folder / "history.jsonl";
  return is_present(file) ? std::optional(read_history(file)) : std::nullopt;
}

}  // namespace

Path results_folder(const Path& folder, Stage stage) {
  return folder / ("results-" + std::to_string(static_cast<int>(stage)));
}

void serve_as_host() {
  catch_interruptions();
  const PrivateFolder place;
  const Path& folder = place.path();
  for (const char* name : {"empty", "tmp"}) std::filesystem::create_directory(folder / name);
  FrameReader channel{ScopedFd(channel_descriptor)};
  tell_caller(HostReady{folder});
  const auto request = channel.next_message<HostRequest>();
  if (!request) return;
  stop_with_the_caller();
  try {
    const HostedRunEnded result = run_request(*request, folder);
    if (!has_caller_gone()) tell_caller(result);
  } catch (const InputError& error) {
    tell_caller(HostRefused{error.what()});
  }
  channel.next();
}

HostedRun::HostedRun(const Path& program, int descriptor) {
  {
    auto ends = make_socket_pair();
    channel_.emplace(std::move(ends.first));
    process_ = ChildProcess::spawn(
        {program, "host"}, {{channel_descriptor, ends.second.get()}, {hosted_descriptor, descriptor}});
  }
  read_message({});
}

HostedRun::~HostedRun() {
  shutdown(channel_->descriptor(), SHUT_RDWR);  // Also for the copies that forks of this process hold.
}

bool HostedRun::read_message(std::optional<Clock::time_point> deadline) {
  const auto message = channel_->next_message<HostMessage>(deadline);
  if (channel_->has_ended()) throw Error("derail's host process has died");
  if (!message) return false;
  if (const auto* refused = std::get_if<HostRefused>(&*message)) throw InputError(refused->reason);
  if (const auto* ready = std::get_if<HostReady>(&*message)) folder_ = ready->folder;
  if (const auto* began = std::get_if<HostedTrialBegan>(&*message)) control_ = began->supervisor_socket;
  if (const auto* ended = std::get_if<HostedRunEnded>(&*message)) {
    const Path report = folder_ / "report";
    result_ = {
        .name = ended->name,
        .runs = {history_in(report / "baseline"), history_in(report), history_in(report / "second-baseline")},
        .judgement = ended->judgement,
        .grace = ended->grace,
        .elapsed = ended->elapsed};
  }
  return true;
}

void HostedRun::begin(const HostRequest& request) {
  send_all(channel_->descriptor(), message_frame(request));
  read_message({});
}

bool HostedRun::await_end(std::optional<Clock::time_point> deadline) {
  while (!result_ && read_message(deadline)) continue;
  return result_.has_value();
}

std::string HostedRun::output() const {
  const ScopedFd file = open_file(folder_ / "output", O_RDONLY);
  const off_t size = lseek(file.get(), 0, SEEK_END);
  std::string text(std::min(size, max_output_bytes), '\0');
  text.resize(read_at(file.get(), text, size - std::ssize(text), "the tasks' output"));
  return text;
}

}  // namespace derail
