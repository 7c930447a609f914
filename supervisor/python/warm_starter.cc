#include "derail/supervisor/python/warm_starter.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "derail/core/error.h"
#include "derail/core/local_socket.h"
#include "derail/core/state_watch.h"
#include "derail/core/text.h"
#include "derail/supervisor/process/proc.h"
#include "derail/supervisor/process/tracee.h"
#include "derail/supervisor/python/hooks.h"

namespace derail {
namespace {

constexpr timeval longest_wait = {10, 0};

// Containers often deny the first way. The second gives a new offset, which only a file would mind.
ScopedFd copy_descriptor(pid_t process, int fd) {
  if (ScopedFd copy = proc::borrow_descriptor(process, fd)) return copy;
  const Path link = descriptor_link(process, fd);
  const int flags = static_cast<int>(descriptor_state(process, fd).flags);
  struct stat status {};
  checked(stat(link.c_str(), &status), "inspect", link.native());
  if (!S_ISFIFO(status.st_mode) && !S_ISCHR(status.st_mode) && (flags & O_APPEND) == 0)
    throw Error("a descriptor cannot be shared");
  ScopedFd copy = open_file(link, (flags & O_ACCMODE) | O_NONBLOCK);
  fcntl(copy.get(), F_SETFL, flags);
  return copy;
}

std::string in_hexadecimal(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) text += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  return text;
}

// As hooks/derail_become.py reads it.
void describe_process(int socket, pid_t process, const ProcessStart& start, size_t own_words,
                      const std::vector<const Filter*>& filters) {
  const auto tell = [&](char letter, const auto& value, int descriptor = -1) {
    if (!send_message(socket, fmt::format("{}{}{}", letter, value, '\0'), descriptor)) throw_errno("send");
  };
  const std::optional<proc::Status> status = proc::status(process);
  const std::vector<int> descriptors = proc::descriptors(process);
  if (!status || std::ranges::count_if(descriptors, [](int fd) { return fd <= STDERR_FILENO; }) < 3)
    throw Error("a standard stream is closed");
  for (const char* kind : {"mnt", "net"})
    tell('n', kind, open_file(proc::path(process, "ns") / kind, O_RDONLY).get());
  for (const int fd : descriptors) tell('f', fd, copy_descriptor(process, fd).get());
  for (const std::string& word : std::span(start.command).subspan(own_words)) tell('a', word);
  for (const auto& [name, value] : start.environment) tell('e', fmt::format("{}={}", name, value));
  for (const Filter* filter : filters) tell('c', in_hexadecimal(filter->code()));
  tell('d', start.folder.native());
  tell('b', status->blocked_signals);
  tell('i', status->ignored_signals);
  tell('u', status->umask);
  tell('p', getpid());
  tell('s', SYS_seccomp);
  send_message(socket, ".");
}

// A sandbox within the job is one that a fork would not be in.
bool has_surroundings_of_its_own(pid_t process) {
  const auto differs = [&](const char* entry) {
    return path_behind(proc::path(process, entry)) != path_behind(proc::path(getpid(), entry));
  };
  const auto entries = {"ns/cgroup", "ns/ipc", "ns/mnt", "ns/pid", "ns/user", "ns/uts", "root"};
  struct stat owner {};
  return std::ranges::any_of(entries, differs) || stat(proc::path(process, "").c_str(), &owner) < 0 ||
         owner.st_uid != geteuid();
}

void copy_limits(pid_t from, pid_t to) {
  for (int number = 0; number < RLIMIT_NLIMITS; ++number) {
    const auto resource = static_cast<__rlimit_resource>(number);
    if (rlimit limit{}; prlimit(from, resource, nullptr, &limit) == 0) prlimit(to, resource, &limit, nullptr);
  }
  if (cpu_set_t cores; sched_getaffinity(from, sizeof(cores), &cores) == 0)
    sched_setaffinity(to, sizeof(cores), &cores);
}

}  // namespace

bool WarmStarter::on_exec(pid_t process, int attempt, const std::vector<const Filter*>& filters) {
  const ProcessStart start = start_of(process);
  ProcessStart usual = start;
  if (!hook_for_faults_.empty() && usual.environment.erase(state_variable) > 0) {
    if (!usual.environment["PYTHONPATH"].starts_with(hook_for_faults_.native())) return false;
    remove_hook(hook_for_faults_, usual.environment);
  }
  const auto offer = std::ranges::find_if(plan_.offers, [&](const WarmPlan::Offer& one) {
    return one.attempt == attempt && one.program->is_started_by(usual);
  });
  if (offer == plan_.offers.end() || has_surroundings_of_its_own(process)) return false;
  auto& served = served_[&*offer];
  if (!served.emplace(tracer_.tree_of(process), tracer_.own_rank(process)).second) return false;
  try {
    const ScopedFd socket =
        connect_to(offer->sockets.at((served.size() - 1) % offer->sockets.size()), SOCK_SEQPACKET);
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
      setsockopt(socket.get(), SOL_SOCKET, option, &longest_wait, sizeof(longest_wait));
    describe_process(socket.get(), process, start, offer->program->own_words, filters);
    std::array<char, 16> answer{};
    const size_t size = checked(receive_message(socket.get(), answer), "receive");
    const auto fork = static_cast<pid_t>(parse_integer({answer.data(), size}).value_or(0));
    if (fork <= 0 || !tracer_.substitute(process, fork)) return false;
    copy_limits(process, fork);
    send_message(socket.get(), "go");
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace derail
