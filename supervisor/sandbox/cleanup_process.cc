#include "derail/supervisor/sandbox/cleanup_process.h"

#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "derail/core/error.h"

namespace derail {
namespace {

// If the supervisor was killed too, its tasks are dying only now, and may still add a file or two.
void try_clean_up(const std::function<void()>& clean_up) {
  for (int tries = 0; tries < 10; ++tries) {
    try {
      return clean_up();
    } catch (const std::exception&) {
      usleep(20000);
    }
  }
}

Path unused_name(const Path& within) {
  constexpr std::string_view letters = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  const Path home = within.empty() ? folder_for_private_folders() : real_path(within);
  while (true) {
    std::array<unsigned char, 6> noise{};
    checked(TEMP_FAILURE_RETRY(getrandom(noise.data(), noise.size(), 0)), "draw a name");
    std::string name = within.empty() ? "derail-" : ".derail-";
    for (const unsigned char byte : noise) name += letters[byte % letters.size()];
    if (!is_present(home / name)) return home / name;
  }
}

}  // namespace

Path real_path(const Path& path) {
  std::error_code error;
  const Path real = std::filesystem::weakly_canonical(std::filesystem::absolute(path), error);
  return normalized(error ? std::filesystem::absolute(path) : real);
}

Path folder_for_private_folders() {
  const char* base = std::getenv("TMPDIR");
  return real_path(base != nullptr && *base != '\0' ? base : "/tmp");
}

PrivateFolder::PrivateFolder(const Path& within, const CleanUp& clean_up)
    : path_(unused_name(within)), cleanup_([path = path_, clean_up] { clean_up(path); }) {
  checked(mkdir(path_.c_str(), S_IRWXU), "make a working folder in", path_.parent_path().native());
}

CleanupProcess::CleanupProcess(std::function<void()> clean_up) : clean_up_(std::move(clean_up)) {
  Pipe pipe = make_pipe();
  Pipe detached = make_pipe();  // Detaching closes the child's copy.
  process_ = ChildProcess({"cleanup", {pipe.reader.get()}}, [&] {
    wait_until_closed(pipe.reader.get());
    try_clean_up(clean_up_);
  });
  lifeline_ = std::move(pipe.writer);
  detached.writer.reset();
  wait_until_closed(detached.reader.get());
}

CleanupProcess::~CleanupProcess() {
  lifeline_.reset();
  if (const auto status = process_.wait(); !status || status->signal != 0) try_clean_up(clean_up_);
}

}  // namespace derail
