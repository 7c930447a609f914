#include "derail/cli/control_commands.h"

#include <fmt/core.h>
#include <google/protobuf/util/json_util.h>
#include <sys/stat.h>
#include <unistd.h>

#include "derail/cli/terminal.h"
#include "derail/core/history_format.h"
#include "derail/core/text.h"
#include "derail/diagnosis/hangs.h"
#include "derail/diagnosis/stack_text.h"
#include "derail/scenarios/spec/fault_message.h"
#include "derail/supervisor/control/client.h"
#include "derail/supervisor/job/sockets.h"
#include "derail/supervisor/rpc/channel.h"
#include "derail/supervisor/rpc/health.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail::cli {
namespace {

// The user's own runs that answer, with their tasks' names.
std::map<Path, std::string> find_runs() {
  std::map<Path, std::string> runs;
  for (const Path& root : expand_glob(folder_for_private_folders(), "derail-??????")) {
    struct stat status {};
    if (lstat(root.c_str(), &status) < 0 || status.st_uid != geteuid()) continue;
    try {
      std::vector<std::string> names;
      for (const TaskStatus& task : ControlClient(supervisor_socket(root)).status())
        names.push_back(task.info.name);
      runs[control_socket(root)] = join_ranges(names);
    } catch (const NoSupervisor&) {
      continue;
    }
  }
  return runs;
}

Path socket_or_default(const Path& socket) {
  if (!socket.empty()) return socket;
  if (const char* own = std::getenv(control_variable)) return own;
  const auto runs = find_runs();
  if (runs.size() == 1) return runs.begin()->first;
  throw InputError(runs.empty() ? "you have no job running under derail"
                                : "you have several runs; choose one from `derail ctl list` with --socket");
}

void require(const grpc::Status& status) {
  if (status.error_code() == grpc::StatusCode::INVALID_ARGUMENT) throw InputError(status.error_message());
  if (!status.ok()) throw Error(status.error_message());
}

template <typename Request, typename Reply>
Reply call(const Path& socket,
           grpc::Status (v1::Control::Stub::*method)(grpc::ClientContext*, const Request&, Reply*),
           const Request& request = {}) {
  grpc::ClientContext context;
  Reply reply;
  require(
      (*v1::Control::NewStub(rpc::connect(socket_or_default(socket))).*method)(&context, request, &reply));
  return reply;
}

}  // namespace

ExitCode list_runs() {
  for (const auto& [socket, tasks] : find_runs())
    print(printable(fmt::format("{}  {}", socket.native(), tasks)) + '\n');
  return passed;
}

ExitCode show_status(const Path& socket) {
  using Task = v1::StatusReply::Task;
  print(fmt::format("{:<16} {:>7} {:>8} {:>8}  {}\n", "TASK", "ATTEMPT", "PID", "STEP", "STATE"));
  const v1::StatusReply reply = call(socket, &v1::Control::Stub::Status);
  for (const Task& task : reply.tasks()) {
    const std::string state = task.state() == Task::ENDED
                                  ? describe(ExitStatus{task.exit_code(), task.exit_signal()})
                                  : lowercase(Task::State_Name(task.state()));
    print(fmt::format("{:<16} {:>7} {:>8} {:>8}  {}\n", printable(task.name()), task.attempt(), task.pid(),
                      task.has_last_step() ? std::to_string(task.last_step()) : "-", state));
  }
  return passed;
}

ExitCode follow_events(const Path& socket) {
  const auto stub = v1::Control::NewStub(rpc::connect(socket_or_default(socket)));
  grpc::ClientContext context;
  const auto stream = stub->Events(&context, {});
  for (v1::Event event; stream->Read(&event);) print(printable(event.json()) + '\n');
  require(stream->Finish());
  return passed;
}

ExitCode show_stacks(const Path& socket, bool as_json) {
  const std::string json = call(socket, &v1::Control::Stub::Stacks).json();
  const Stalled stacks = std::get<Stalled>(decode_event(json).data);
  print(as_json ? printable(json) + '\n'
                : fmt::format("{}If the job is stuck: {}\n", format_stacks(stacks),
                              printable(diagnose(stacks).summary)));
  return passed;
}

ExitCode inject(const Path& socket, const std::vector<std::string>& words) {
  const Job job = rpc::job_of(call(socket, &v1::Control::Stub::Status));
  const bool is_yaml = words[0].find(':') != std::string::npos;
  if (is_yaml == (words.size() == 2)) throw InputError("give a kind and a target, or one argument of YAML");
  const Fault fault =
      read_fault_text(is_yaml ? words[0] : fmt::format("{{do: {}, target: {}}}", words[0], words[1]), job);
  google::protobuf::util::JsonParseOptions options;
  options.case_insensitive_enum_parsing = true;
  v1::Fault message;
  const auto parsed =
      google::protobuf::util::JsonStringToMessage(write_fault_message(fault, job), &message, options);
  if (!parsed.ok()) throw InputError("the fault cannot be sent: " + parsed.ToString());
  call(socket, &v1::Control::Stub::Inject, message);
  print(printable("added " + describe(fault)) + '\n');
  return passed;
}

ExitCode heal(const Path& socket, const std::string& target) {
  v1::HealRequest request;
  request.set_target(target);
  const v1::HealReply reply = call(socket, &v1::Control::Stub::Heal, request);
  print(reply.healed().empty()
            ? "there was nothing that could be healed\n"
            : fmt::format("healed {}\n", join_ranges({reply.healed().begin(), reply.healed().end()})));
  return reply.healed().empty() ? failed : passed;
}

ExitCode check_health(const Path& socket, const std::string& task, const std::string& timeout) {
  const auto limit = parse_duration(timeout);
  if (!limit && lowercase(timeout) != "none")
    throw InputError("--timeout: expected a duration such as 5s, or none");
  const Health health = PeerHealth(socket_or_default(socket)).check(task, limit);
  print(fmt::format("{}\n", name_of(health)));
  return health == Health::up ? passed : health == Health::invalid_name ? bad_input : failed;
}

}  // namespace derail::cli
