#include "derail/supervisor/python/interpreters.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <array>

#include "derail/core/error.h"
#include "derail/core/system.h"
#include "derail/core/text.h"
#include "derail/supervisor/loop/interruption.h"
#include "derail/supervisor/process/namespaces.h"
#include "derail/supervisor/process/spawn.h"
#include "derail/supervisor/process/tracer.h"
#include "derail/supervisor/python/hooks.h"

namespace derail {
namespace {

constexpr const char* socket_name = "socket";

Path folder_of(const Path& all, size_t index) { return all / std::to_string(index); }

// As hooks/serve.py reads it.
std::string plan_for(const PythonProgram& program, const std::vector<Path>& places,
                     const std::set<std::string>& left_out) {
  std::string plan;
  const auto add = [&](std::string_view letter, const auto& texts) {
    for (const auto& text : texts) plan.append(letter).append(text).push_back('\0');
  };
  add("p", places);
  add("o", program.own_modules);
  add("b", left_out);
  add("v", program.varying);
  add("", program.steps);
  return plan;
}

pid_t start(const PythonProgram& program, const Workspace& workspace, const Path& folder, int answers) {
  Launch launch{program.start.command, program.start.environment, program.start.folder};
  // A library that reads one of these natively then finds none, rather than another rank's.
  for (const std::string& name : program.varying) launch.environment.erase(name);
  add_hook(folder, launch.environment);
  launch.environment["DERAIL_INTERPRETER"] = fmt::format("{} {}", answers, socket_name);
  const ScopedFd log = open_file(folder / "log", O_WRONLY | O_CREAT | O_APPEND);
  launch.output = log.get();
  getrlimit(RLIMIT_NOFILE, &launch.descriptor_limit);
  launch.confine = [&](bool) {
    fcntl(answers, F_SETFD, 0);
    workspace.confine_task();
    keep_right_to_join_namespaces();
  };
  return spawn(launch, [](pid_t) { return false; });
}

void hold_interpreters(Workspace& workspace, const std::vector<Interpreter>& all, const Path& folder,
                       std::vector<Pipe>& pipes, int lifeline) {
  std::vector<pid_t> started;
  try {
    forget_interruptions();
    workspace.confine_supervisor();
    EventLoop loop;
    const Tracer reaper(loop, false, {});
    for (size_t index = 0; index < all.size(); ++index) {
      started.push_back(
          start(*all[index].program, workspace, folder_of(folder, index), pipes[index].writer.get()));
      pipes[index].writer.reset();
    }
    wait_until_closed(lifeline);
  } catch (const std::exception&) {
    // The pipes close, which says enough.
  }
  // LLVM's OpenMP leaves this when it is killed.
  for (const pid_t pid : started)
    unlink(fmt::format("/dev/shm/__KMP_REGISTERED_LIB_{}_{}", pid, getuid()).c_str());
}

void take_answer(std::string_view text, const Path& folder, Interpreter& interpreter) {
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    if (words.size() < 2) continue;
    const auto from = [&](size_t word) { return std::string(words.at(word).begin(), line.end()); };
    if (words[0] == "fail") interpreter.failure = from(1);
    if (words[0] == "unfit" && words.size() > 2) interpreter.unfit.emplace(words[1], from(2));
    if (words[0] != "ready") continue;
    interpreter.modules = parse_integer(words[1]).value_or(0);
    interpreter.socket = folder / socket_name;
  }
  if (!interpreter.socket.empty() || !interpreter.unfit.empty() || !interpreter.failure.empty()) return;
  const std::string log = try_read_file(folder / "log").value_or("");
  const std::vector<std::string_view> lines = split(log, '\n');
  interpreter.failure = "an interpreter did not get through the imports";
  if (!lines.empty()) interpreter.failure += fmt::format(" ({})", lines.back().substr(0, 200));
}

}  // namespace

Interpreters::Interpreters(Workspace& workspace, std::vector<Interpreter> wanted,
                           const std::set<Path>& changing, const std::set<std::string>& left_out,
                           Duration patience)
    : workspace_(workspace), folder_(workspace.store() / "interpreters"), all_(std::move(wanted)) {
  workspace.reset();
  remove_tree(folder_);
  std::vector<Pipe> pipes;
  for (size_t index = 0; index < all_.size(); ++index) {
    write_hook(Hook::serve, folder_of(folder_, index), changing);
    write_file(folder_of(folder_, index) / "plan",
               plan_for(*all_[index].program, workspace.places(), left_out));
    pipes.push_back(make_pipe());
  }
  Pipe lifeline = make_pipe();
  Detached detached{"interpreters", {lifeline.reader.get(), workspace.lifeline()}};
  for (const Pipe& pipe : pipes) detached.kept_descriptors.push_back(pipe.writer.get());
  holder_ = ChildProcess(detached,
                         [&] { hold_interpreters(workspace, all_, folder_, pipes, lifeline.reader.get()); });
  lifeline_ = std::move(lifeline.writer);
  for (Pipe& pipe : pipes) pipe.writer.reset();
  await_answers(pipes, patience);
  workspace.share_user_namespace_of(holder_.pid());
}

void Interpreters::await_answers(const std::vector<Pipe>& pipes, Duration patience) {
  const Clock::time_point deadline = Clock::now() + patience;
  for (size_t index = 0; index < all_.size(); ++index) {
    std::string answer;
    std::array<pollfd, 2> watched = {
        {{pipes[index].reader.get(), POLLIN, 0}, {interruption_descriptor(), POLLIN, 0}}};
    while (!answer.ends_with('\0') && !was_interrupted()) {
      if (!poll_until(watched, deadline) || watched[0].revents == 0) break;
      std::array<char, 4096> buffer;
      const ssize_t count = read(watched[0].fd, buffer.data(), buffer.size());
      if (count <= 0) break;
      answer.append(buffer.data(), count);
    }
    take_answer(answer.ends_with('\0') ? answer : "", folder_of(folder_, index), all_[index]);
  }
}

}  // namespace derail
