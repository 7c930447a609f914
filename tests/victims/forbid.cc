// forbid [ptrace|namespaces|landlock|container|new-calls]... -- COMMAND: runs a command as a strict container
// or an old kernel would.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace {

using Filter = std::vector<sock_filter>;

void deny(Filter& filter, unsigned call, unsigned error) {
  filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1));
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error));
}

void deny_clones_with_namespaces(Filter& filter) {
  constexpr unsigned flags = CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID |
                             CLONE_NEWUSER | CLONE_NEWUTS;
  deny(filter, SYS_clone3, ENOSYS);
  filter.insert(filter.end(), {BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 4),
                               BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
                               BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, flags, 0, 1),
                               BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                               BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)});
}

void deny_calls_after_linux_4_18(Filter& filter) {
  filter.push_back(BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, SYS_rseq, 0, 1));
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS));
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, std::vector<unsigned>> calls = {
      {"ptrace", {SYS_ptrace}},
      {"namespaces", {SYS_unshare}},
      {"landlock", {SYS_landlock_create_ruleset}},
      {"new-calls", {}},
      // What Docker's default profile denies, of the calls that a tool like derail could want.
      {"container",
       {SYS_bpf,         SYS_fanotify_init,   SYS_fsopen,        SYS_io_uring_setup, SYS_kcmp,
        SYS_keyctl,      SYS_mount,           SYS_mount_setattr, SYS_move_mount,     SYS_open_by_handle_at,
        SYS_open_tree,   SYS_perf_event_open, SYS_pidfd_getfd,   SYS_pivot_root,     SYS_process_madvise,
        SYS_sethostname, SYS_setns,           SYS_umount2,       SYS_unshare,        SYS_userfaultfd}}};
  Filter filter = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)};
  int index = 1;
  for (; index < argc && std::string(argv[index]) != "--"; ++index) {
    for (const unsigned call : calls.at(argv[index])) deny(filter, call, EPERM);
    if (std::string(argv[index]) == "container") deny_clones_with_namespaces(filter);
    if (std::string(argv[index]) == "new-calls") deny_calls_after_linux_4_18(filter);
  }
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
  if (index + 1 >= argc || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
    return 125;
  execvp(argv[index + 1], argv + index + 1);
  return 127;
}
