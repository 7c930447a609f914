// forbid [ptrace|namespaces|landlock]... -- COMMAND: runs a command as a strict container would.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  const std::map<std::string, unsigned> calls = {
      {"ptrace", SYS_ptrace}, {"namespaces", SYS_unshare}, {"landlock", SYS_landlock_create_ruleset}};
  std::vector<sock_filter> filter = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)};
  int index = 1;
  for (; index < argc && std::string(argv[index]) != "--"; ++index) {
    filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls.at(argv[index]), 0, 1));
    filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM));
  }
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
  if (index + 1 >= argc || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
    return 125;
  execvp(argv[index + 1], argv + index + 1);
  return 127;
}
