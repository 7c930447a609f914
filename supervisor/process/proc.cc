#include "derail/supervisor/process/proc.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "derail/core/text.h"

namespace derail::proc {
namespace {

// Reads a number, and skips it and the character after it.
uint64_t take_number(std::string_view& text, int base) {
  uint64_t value = 0;
  const char* end = std::from_chars(text.begin(), text.end(), value, base).ptr;
  text.remove_prefix(std::min<size_t>(end - text.begin() + 1, text.size()));
  return value;
}

std::string_view take_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find(' '));
  text.remove_prefix(std::min(word.size() + 1, text.size()));
  return word;
}

std::string content(pid_t pid, std::string_view entry) {
  return try_read_file(path(pid, entry)).value_or("");
}

}  // namespace

Path path(pid_t pid, std::string_view entry) { return fmt::format("/proc/{}/{}", pid, entry); }

std::optional<Status> status(pid_t thread) {
  const std::string text = content(thread, "status");
  if (text.empty()) return std::nullopt;
  Status status;
  for (const std::string_view line : split(text, '\n')) {
    const std::string_view key = line.substr(0, line.find(':'));
    std::string_view value = trim(line.substr(std::min(key.size() + 1, line.size())));
    if (key == "Name") status.name = value;
    if (key == "State" && !value.empty()) status.state = value[0];
    if (key == "Tgid") status.process = static_cast<pid_t>(take_number(value, 10));
    if (key == "PPid") status.parent = static_cast<pid_t>(take_number(value, 10));
    if (key == "TracerPid") status.is_traced = take_number(value, 10) != 0;
    if (key == "SigCgt") status.caught_signals = take_number(value, 16);
    if (key == "SigIgn") status.ignored_signals = take_number(value, 16);
    if (key == "SigBlk") status.blocked_signals = take_number(value, 16);
    if (key == "Umask") status.umask = take_number(value, 8);
    if (key.ends_with("ctxt_switches")) status.switches += take_number(value, 10);
    if (key == "VmSize") status.mapped_bytes = take_number(value, 10) * 1024;
  }
  return status;
}

std::optional<SystemCall> blocking_call(pid_t thread) {
  const std::string text = content(thread, "syscall");
  if (text.empty() || text[0] < '0' || text[0] > '9') return std::nullopt;
  std::string_view rest = text;
  SystemCall call{static_cast<int64_t>(take_number(rest, 10))};
  for (uint64_t& argument : call.arguments) {
    if (rest.starts_with("0x")) rest.remove_prefix(2);
    argument = take_number(rest, 16);
  }
  return call;
}

std::vector<Mapping> mappings(pid_t thread) {
  const std::string text = content(thread, "maps");
  std::vector<Mapping> found;
  for (std::string_view line : split(text, '\n')) {
    Mapping& mapping = found.emplace_back();
    mapping.start = take_number(line, 16);
    mapping.end = take_number(line, 16);
    mapping.executable = take_word(line).find('x') != std::string_view::npos;
    mapping.offset = take_number(line, 16);
    take_word(line);  // The device.
    mapping.inode = take_number(line, 10);
    mapping.name = trim(line);
  }
  return found;
}

namespace {

std::vector<pid_t> numbers_in(const Path& folder) {
  std::vector<pid_t> pids;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (const auto pid = parse_integer(entry->path().filename().native()))
      pids.push_back(static_cast<pid_t>(*pid));
  }
  return pids;
}

}  // namespace

std::vector<pid_t> all_processes() { return numbers_in("/proc"); }

std::vector<int> descriptors(pid_t process) { return numbers_in(path(process, "fd")); }

ScopedFd borrow_descriptor(pid_t process, int fd) {
  const ScopedFd handle(static_cast<int>(syscall(SYS_pidfd_open, process, 0)));
  return ScopedFd(static_cast<int>(syscall(SYS_pidfd_getfd, handle.get(), fd, 0)));
}

std::set<uint64_t> inodes_open_for_writing(pid_t process) {
  std::set<uint64_t> inodes;
  for (const int fd : descriptors(process)) {
    const Path link = path(process, fmt::format("fd/{}", fd));
    struct stat status {};
    // The link's own permissions are the descriptor's mode.
    if (lstat(link.c_str(), &status) < 0 || (status.st_mode & S_IWUSR) == 0) continue;
    if (stat(link.c_str(), &status) == 0 && S_ISREG(status.st_mode)) inodes.insert(status.st_ino);
  }
  return inodes;
}

std::optional<std::string> variable(pid_t thread, std::string_view name) {
  const std::string text = content(thread, "environ");
  const std::string prefix = fmt::format("{}=", name);
  for (const std::string_view entry : split(text, '\0')) {
    if (entry.starts_with(prefix)) return std::string(entry.substr(prefix.size()));
  }
  return std::nullopt;
}

std::optional<int> own_rank(pid_t thread) {
  const auto number = [&](const char* name) { return parse_integer(variable(thread, name).value_or("")); };
  std::optional<int64_t> rank = number("OMPI_COMM_WORLD_RANK");
  if (!rank && number("WORLD_SIZE") && number("WORLD_SIZE") != number("DERAIL_WORLD_SIZE"))
    rank = number("RANK") ? number("RANK") : number("LOCAL_RANK");
  if (!rank && number("PADDLE_TRAINERS_NUM") && number("PADDLE_TRAINERS_NUM") != number("DERAIL_WORLD_SIZE"))
    rank = number("PADDLE_TRAINER_ID");
  for (const char* name : {"PMI_RANK", "PMIX_RANK"}) rank = rank ? rank : number(name);
  if (!rank && number("SLURM_STEP_NUM_TASKS") > 1) rank = number("SLURM_PROCID");
  return rank && *rank >= 0 && *rank <= INT32_MAX ? std::optional(static_cast<int>(*rank)) : std::nullopt;
}

int64_t own_world_size(pid_t thread) {
  for (const char* name :
       {"OMPI_COMM_WORLD_SIZE", "WORLD_SIZE", "PADDLE_TRAINERS_NUM", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const std::optional<std::string> size = variable(thread, name);
    if (size && size != variable(thread, "DERAIL_WORLD_SIZE")) return parse_integer(*size).value_or(0);
  }
  return 0;
}

std::string program(pid_t thread) {
  std::error_code error;
  const Path target = std::filesystem::read_symlink(path(thread, "exe"), error);
  return error ? status(thread).value_or(Status{}).name : target.filename().native();
}

std::string command_line(pid_t pid) {
  std::string text = content(pid, "cmdline").substr(0, 200);
  std::replace(text.begin(), text.end(), '\0', ' ');
  return text.empty() ? program(pid) : std::string(trim(text));
}

}  // namespace derail::proc
