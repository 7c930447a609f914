// The sanitizers' settings. They are linked into each program, because a task may not inherit the
// environment.
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string_view>

// Helpers of the supervisor have no standard error, and a task's is the subject of tests.
#define REPORTS "log_path='" REPORT_FOLDER "/report':log_exe_name=1"

// A crash that a test plants has to stay a crash.
#ifdef IS_CRASHED_ON_PURPOSE
#define SIGNALS ":handle_segv=0:handle_sigbus=0:handle_sigfpe=0"
#else
#define SIGNALS ":handle_abort=1"
#endif

extern "C" {

const char* __asan_default_options() { return REPORTS SIGNALS; }
const char* __ubsan_default_options() { return REPORTS SIGNALS ":print_stacktrace=1"; }
// The child that takes stacks starts threads, and the supervisor that forks it may have one for packets.
const char* __tsan_default_options() { return REPORTS SIGNALS ":atexit_sleep_ms=0:die_after_fork=0"; }

// Debian's gRPC is not instrumented, so its locks are invisible and all that it hands over looks like a race.
const char* __tsan_default_suppressions() {
  return "race:libgrpc\nrace:libgpr\nrace:libabsl\nrace:libprotobuf\nrace:libssl\nrace:libcrypto\n"
         "thread:libgpr\n";
}

// LeakSanitizer stops the threads with ptrace, which a test may forbid. And a process has one tracer.
int __lsan_is_turned_off() {
  if (syscall(SYS_ptrace, PTRACE_CONT, -1, 0, 0) < 0 && errno == EPERM) return 1;
  std::array<char, 4096> status{};
  const int file = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
  const bool is_known = read(file, status.data(), status.size() - 1) > 0;
  close(file);
  return !is_known || std::string_view(status.data()).find("TracerPid:\t0\n") == std::string_view::npos;
}
}
