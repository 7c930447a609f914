#include "derail/supervisor/sandbox/cleanup_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "derail/core/error.h"

namespace derail {
namespace {

// If the supervisor was killed too, its tasks are dying only now, and may still add a file or two.
bool try_clean_up(const std::function<void()>& clean_up) {
  for (int tries = 0; tries < 10; ++tries) {
    try {
      clean_up();
      return true;
    } catch (const std::exception&) {
      usleep(20000);
    }
  }
  return false;
}

Path real_folder(const Path& folder) {
  std::error_code error;
  const Path real = std::filesystem::weakly_canonical(std::filesystem::absolute(folder), error);
  return normalized(error ? std::filesystem::absolute(folder) : real);
}

Path unused_name(const Path& within) {
  constexpr std::string_view letters = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  const Path home = within.empty() ? folder_for_private_folders() : real_folder(within);
  while (true) {
    std::array<unsigned char, 6> noise{};
    checked(TEMP_FAILURE_RETRY(getrandom(noise.data(), noise.size(), 0)), "draw a name");
    std::string name = within.empty() ? "derail-" : ".derail-";
    for (const unsigned char byte : noise) name += letters[byte % letters.size()];
    if (!is_present(home / name)) return home / name;
  }
}

}  // namespace

Path folder_for_private_folders() {
  const char* base = std::getenv("TMPDIR");
  return real_folder(base != nullptr && *base != '\0' ? base : "/tmp");
}

PrivateFolder::PrivateFolder(const Path& within, const CleanUp& clean_up)
    : path_(unused_name(within)), cleanup_([path = path_, clean_up] { clean_up(path); }) {
  checked(mkdir(path_.c_str(), S_IRWXU), "make a working folder in", path_.parent_path().native());
}

void detach_helper(const char* name, std::span<const int> keep) {
  setsid();
  prctl(PR_SET_NAME, name);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE}) std::signal(signal, SIG_IGN);
  const int null = open("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null, stream);
  close_other_descriptors(keep);
}

CleanupProcess::CleanupProcess(std::function<void()> clean_up) : clean_up_(std::move(clean_up)) {
  Pipe pipe = make_pipe();
  Pipe detached = make_pipe();
  pid_ = checked(fork(), "start a process");
  if (pid_ == 0) {
    detach_helper("keeper", std::array{pipe.reader.get()});
    char nothing = 0;
    TEMP_FAILURE_RETRY(read(pipe.reader.get(), &nothing, 1));
    _exit(try_clean_up(clean_up_) ? 0 : 1);
  }
  lifeline_ = std::move(pipe.writer);
  detached.writer.reset();
  char nothing = 0;
  TEMP_FAILURE_RETRY(read(detached.reader.get(), &nothing, 1));
}

CleanupProcess::~CleanupProcess() {
  lifeline_.reset();
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0)) < 0 || !WIFEXITED(status)) try_clean_up(clean_up_);
}

}  // namespace derail
