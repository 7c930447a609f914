#include "derail/supervisor/control/client.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "derail/core/local_socket.h"
#include "derail/core/system.h"
#include "derail/supervisor/control/wire.h"

namespace derail {
namespace {

LineReader send(const Path& control, const char* order, Json arguments = Json::object()) {
  arguments["order"] = order;
  try {
    ScopedFd socket = connect_to(control, SOCK_STREAM);
    send_all(socket.get(), dump_json(arguments) + '\n');
    return LineReader(std::move(socket));
  } catch (const SystemError& error) {
    throw NoSupervisor(std::string("the job is not running: ") + error.what());
  }
}

Json ask(const Path& control, const char* order, Json arguments = Json::object()) {
  const auto line = send(control, order, std::move(arguments)).next();
  if (!line) throw NoSupervisor("the job has ended");
  Json answer = parse_json(*line);
  if (answer.contains("refusal")) throw InputError(answer["refusal"].get<std::string>());
  return answer["answer"];
}

}  // namespace

std::optional<std::string> LineReader::next(std::optional<Clock::time_point> deadline) {
  std::array<char, 65536> bytes;
  size_t end = 0;
  for (size_t searched = 0; (end = buffer_.find('\n', searched)) == std::string::npos;) {
    if (!is_readable_by(socket_.get(), deadline.value_or(Clock::now() + forever))) return std::nullopt;
    const ssize_t count = TEMP_FAILURE_RETRY(read(socket_.get(), bytes.data(), bytes.size()));
    has_ended_ = count <= 0;
    if (has_ended_) return std::nullopt;
    searched = buffer_.size();
    buffer_.append(bytes.data(), count);
  }
  std::string line = buffer_.substr(0, end);
  buffer_.erase(0, end + 1);
  return line;
}

std::vector<TaskStatus> ControlClient::status() const {
  return ask(socket_, "status").get<std::vector<TaskStatus>>();
}
Stalled ControlClient::stacks() const { return event_in<Stalled>(ask(socket_, "stacks")); }
void ControlClient::inject(const Fault& fault) const { ask(socket_, "inject", {{"fault", fault}}); }

std::vector<std::string> ControlClient::heal(const std::string& target) const {
  return ask(socket_, "heal", {{"target", target}}).get<std::vector<std::string>>();
}

LineReader ControlClient::events() const { return send(socket_, "events"); }
LineReader ControlClient::changes() const { return send(socket_, "changes"); }
LineReader ControlClient::when_thawed(const std::string& task) const {
  return send(socket_, "when-thawed", {{"task", task}});
}
LineReader ControlClient::when_any_ends() const { return send(socket_, "when-any-ends"); }
void ControlClient::start(const Role& role, int index) const {
  ask(socket_, "start", {{"role", role}, {"index", index}});
}
Environment ControlClient::lend(const std::string& task) const {
  return ask(socket_, "lend", {{"task", task}}).get<Environment>();
}
void ControlClient::take_back(const std::string& task, int code) const {
  ask(socket_, "take-back", {{"task", task}, {"code", code}});
}

void ControlClient::terminate(const std::string& target, bool may_restart) const {
  ask(socket_, "terminate", {{"target", target}, {"may_restart", may_restart}});
}

void ControlClient::close() const { ask(socket_, "close"); }
void ControlClient::time_out(Duration limit) const { ask(socket_, "time-out", {{"limit", limit}}); }

std::optional<Crashed> ControlClient::take_crash(int pid) const {
  const Json answer = ask(socket_, "take-crash", {{"pid", pid}});
  return answer.is_null() ? std::nullopt : std::optional(event_in<Crashed>(answer));
}

std::vector<ProcessStacks> ControlClient::stacks_of(const std::vector<int>& pids) const {
  std::vector<ProcessStacks> stacks;
  for (const Json& process : ask(socket_, "stacks-of", {{"pids", pids}}))
    stacks.push_back(decode_stacks(process.get<std::string>()));
  return stacks;
}

}  // namespace derail
