// derail-unpack LIMIT FORMAT [ARGUMENT...] turns the file on its standard input into a tree of values.
//
// It is a program of its own because its libraries are slow to load, and can crash or loop on a damaged file.
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <map>
#include <memory>

#include "derail/checkpoint/unpack/unpackers.h"
#include "derail/core/text.h"

namespace derail::formats {
namespace {

constexpr rlim_t most_memory = rlim_t{1} << 30;
constexpr rlim_t least_seconds = 20;
constexpr uint64_t limit_bytes_per_second = uint64_t{1} << 30;  // About a second for each MiB of input.

// A sanitizer reserves terabytes, which count against any limit on memory.
#ifdef DERAIL_SANITIZE
constexpr bool has_shadow_memory = true;
#else
constexpr bool has_shadow_memory = false;
#endif

void set_limit(int resource, rlim_t value) {
  const rlimit limit{value, value};
  setrlimit(resource, &limit);
}

// A version manager's shim is a shell script, which could not run confined. Empty if it is no Python.
std::string real_interpreter(const std::string& python) {
  const std::string command = shell_quoted(python) + " -S -c 'import sys; print(sys.executable)'";
  const std::unique_ptr<FILE, int (*)(FILE*)> answer(popen(command.c_str(), "r"), pclose);
  std::string path(PATH_MAX, '\0');
  path.resize(answer ? fread(path.data(), 1, path.size(), answer.get()) : 0);
  return std::string(trim(path));
}

// The arguments are the interpreter, the script, and the script's argument.
void run_python(const std::vector<std::string>& arguments, Output& output) {
  const std::string python = real_interpreter(arguments.at(0));
  // With -c the working folder would come first among the places to import from.
  checked(chdir("/"), "enter", "/");
  confine();
  execl(python.c_str(), python.c_str(), "-B", "-c", arguments.at(1).c_str(), arguments.at(2).c_str(),
        nullptr);
  output.finish(Tree().none(), 0);
}

void unpack(const std::vector<std::string>& words) {
  const std::map<std::string, void (*)(Output&)> unpackers = {{"decompress", unpack_compressed},
                                                              {"hdf5", unpack_hdf5},
                                                              {"sqlite", unpack_sqlite},
                                                              {"table", unpack_table},
                                                              {"tar", unpack_tar}};
  const int64_t limit = words.size() < 2 ? 0 : parse_integer(words[0]).value_or(0);
  if (limit <= 0 || (words[1] != "python" && !unpackers.contains(words[1])))
    throw Error("derail-unpack is run by derail, to compare files\n");
  const std::vector<std::string> arguments(words.begin() + 2, words.end());
  set_limit(RLIMIT_CORE, 0);
  set_limit(RLIMIT_FSIZE, limit);
  const rlim_t seconds = least_seconds + limit / limit_bytes_per_second;
  set_limit(RLIMIT_CPU, seconds);
  alarm(10 * seconds);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  Output output(limit);
  if (words[1] == "python") return run_python(arguments, output);
  if (!has_shadow_memory) set_limit(RLIMIT_DATA, most_memory);
  if (words[1] == "sqlite" && !arguments.empty()) recover_sqlite(arguments);
  confine();
  unpackers.at(words[1])(output);
}

[[noreturn]] void fail(const std::exception& error, UnpackerStatus status) {
  std::fputs(error.what(), stderr);
  _exit(static_cast<int>(status));
}

}  // namespace

uint64_t input_size() {
  struct stat status {};
  checked(fstat(STDIN_FILENO, &status), "read", "the standard input");
  return status.st_size;
}

}  // namespace derail::formats

int main(int count, char** words) {
  using namespace derail::formats;
  try {
    unpack({words + 1, words + count});
  } catch (const Damaged& error) {
    fail(error, UnpackerStatus::damaged);
  } catch (const TooLarge& error) {
    fail(error, UnpackerStatus::too_large);
  } catch (const std::exception& error) {
    fail(error, UnpackerStatus::unsupported);
  }
  _exit(0);
}
